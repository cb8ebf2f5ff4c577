# fish completion for gorun, which works out the candidates itself and runs nothing of the line.
function __gorun_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l partial (commandline --current-token --cut-at-cursor)
    set -l gorun (string replace -r '^~/' "$HOME/" -- $words[1])
    set -e words[1]
    set -l lines (command $gorun __complete $words "$partial" 2>/dev/null)
    string join \n -- $lines[2..]
    switch "$lines[1]"
        case programs
            complete --do-complete "$partial"
            __fish_complete_path "$partial"
        case files
            __fish_complete_path (string replace -r -- '^--[^=]*=' '' "$partial")
    end
end
complete --command gorun --no-files --arguments '(__gorun_complete)'
