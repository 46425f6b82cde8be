#compdef rbloupe
# Commands and flags come from --help, so that they cannot fall behind.

local program=${(Q)words[1]} line flag short text value action MATCH MBEGIN MEND
local -a help commands options match mbegin mend

if (( CURRENT == 2 )); then
    help=(${(f)"$($program --help 2>/dev/null)"})
    for line in $help; do
        [[ $line =~ '^  ([a-z]+)  +(.*)' ]] && commands+=("$match[1]:$match[2]")
    done
else
    help=(${(f)"$($program $words[2] --help 2>/dev/null)"})
    shift words
    (( CURRENT-- ))
    local dashes=$words[(i)--]
    if (( dashes < CURRENT )); then
        shift $dashes words
        (( CURRENT -= dashes ))
        _normal
        return
    fi
fi

for line in $help; do
    [[ $line =~ '^ +((-.), )?(--[a-z-]+)( ([A-Z][^ ]*))? *(.*)' ]] || continue
    short=$match[2] flag=$match[3] value=$match[5] text=${match[6]//[][]/}
    case $value in
    FILE) action=_files ;;
    DIR) action=_directories ;;
    PID) action=_pids ;;
    *) [[ $text =~ 'One of ([a-z, -]+)' ]] && action="(${match[1]//,/})" || action=' ' ;;
    esac
    text="[$text]${value:+:${value//:/\\:}:$action}"
    options+=("*$flag${value:+=}$text" ${short:+"*$short$text"})
done

(( $#commands )) && options+=('1:command:{_describe command commands}')
[[ $help[1] =~ '^Usage: rbloupe [a-z]+ ([a-z|]+) ' ]] && options+=("1:subject:(${match[1]//|/ })")
[[ $help[1] == *FILE... ]] && options+=('*:file:_files')
_arguments $options
