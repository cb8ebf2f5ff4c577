# bash completion for gorun, which works out the candidates itself and runs nothing of the line.
_gorun() {
  local words=() lines=() i line word
  # bash breaks words at = and :, which gorun needs whole.
  local rest=${COMP_LINE:0:COMP_POINT}
  for ((i = 0; i <= COMP_CWORD; i++)); do
    word=${COMP_WORDS[i]}
    ((i < COMP_CWORD)) || word=${rest#"${rest%%[![:space:]]*}"}
    if ((i > 0)) && [[ $rest != [[:space:]]* ]]; then words[-1]+=$word; else words+=("$word"); fi
    rest=${rest#*"$word"}
  done
  mapfile -t lines < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
  local kept=${words[-1]%"$2"}
  COMPREPLY=()
  for line in "${lines[@]:1}"; do
    line=${line%%$'\t'*}
    printf -v word %q "${line#"$kept"}"
    COMPREPLY+=("${word//\\,/,}")
  done
  case ${lines[0]-} in
  programs) mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -c -- "$2") ;;&
  programs | files) compopt -o default 2>/dev/null ;;
  esac
  return 0
}
complete -F _gorun gorun
