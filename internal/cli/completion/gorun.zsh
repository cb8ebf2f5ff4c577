#compdef gorun
# zsh completion for gorun, which works out the candidates itself and runs nothing of the line.
_gorun() {
  local -a lines candidates
  local line command=${(Q)words[1]}
  lines=("${(@f)$("${command/#\~\//$HOME/}" __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
  for line in "${(@)lines[2,-1]}"; do
    candidates+=("${${line%%$'\t'*}//:/\\:}${${line#*$'\t'}:+:${line#*$'\t'}}")
  done
  _describe gorun candidates
  case $lines[1] in
  programs) _command_names -e; _files ;;
  files) compset -P '--*='; _files ;;
  esac
  (( compstate[nmatches] ))
}

if [[ $funcstack[1] == _gorun ]]; then _gorun "$@"; else compdef _gorun gorun; fi
