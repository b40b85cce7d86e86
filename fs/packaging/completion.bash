# shellcheck shell=bash
# Completion for gsymfs. The program lists its own commands and flags; the rest are file names.

_gsymfs() {
    local program=$1 word=$2 choices=
    if ((COMP_CWORD == 1)); then
        choices="$("$program" --complete) --help --version"
    elif [[ $word == -* ]]; then
        choices=$("$program" --complete "${COMP_WORDS[1]}")
    elif ((COMP_CWORD == 2)) && [[ ${COMP_WORDS[1]} == cache ]]; then
        choices="add remove list stats prune check"
    fi 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _gsymfs gsymfs
