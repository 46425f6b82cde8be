# Bash completion for rbloupe. Commands and flags come from --help, so that they cannot fall behind.

_rbloupe() {
    local program=$1 current=$2 previous=$3 help words i

    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        else
            compopt -o default -o bashdefault
        fi
        return
    done

    if ((COMP_CWORD == 1)); then
        help=$("$program" --help 2>/dev/null)
    else
        help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null)
    fi
    # Bash splits --flag=value in three.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $current == = ]] && current=

    local line value= choices='One of ([a-z, -]+)'
    local option='^ +((-.), )?(--[a-z-]+)( ([A-Z][^ ]*))?'
    while IFS= read -r line; do
        [[ $line =~ $option ]] || continue
        words+=" ${BASH_REMATCH[3]}"
        if [[ ${BASH_REMATCH[5]} && ($previous == "${BASH_REMATCH[2]}" || $previous == "${BASH_REMATCH[3]}") ]]; then
            value=${BASH_REMATCH[5]}
            words=
            [[ $line =~ $choices ]] && words=${BASH_REMATCH[1]//,/}
            break
        fi
    done <<<"$help"
    ((COMP_CWORD == 1)) && words+=" $(sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p' <<<"$help")"
    local subjects='^Usage: rbloupe [a-z]+ ([a-z|]+) '
    ((COMP_CWORD == 2)) && [[ $help =~ $subjects ]] && words+=" ${BASH_REMATCH[1]//|/ }"
    # Where the usage ends in files, they need no flag.
    [[ ! $value && $current != -* && ${help%%$'\n'*} == *FILE... ]] && value=FILE words=

    case $value in
    FILE | DIR) compopt -o default ;;
    PID) words=$(cd /proc && echo [0-9]*) ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -F _rbloupe rbloupe
