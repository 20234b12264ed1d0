# Completion of stokerctl and stokerd for bash. Verbs and flags are read from --help, where each
# has a line that begins with two spaces, its name, and the name of its value if it takes one.
# shellcheck shell=bash

# Fills the caller's `verbs` and `flags`, each from a name to that of its value.
_stoker_read_help() {
    local line entry='^  (--[a-z-]+|[a-z]+)( ([^ ]+))?( {2,}|$)'
    while IFS= read -r line; do
        [[ $line =~ $entry ]] || continue
        if [[ ${BASH_REMATCH[1]} == -* ]]; then
            flags[${BASH_REMATCH[1]}]=${BASH_REMATCH[3]}
        elif (($# == 1)); then
            verbs[${BASH_REMATCH[1]}]=${BASH_REMATCH[3]}
        fi
    done < <("$@" --help 2>/dev/null)
}

_stoker_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2")
}

# _stoker_value KIND WORD. The shell itself completes paths, and so quotes them properly.
_stoker_value() {
    case $1 in
    *[\|,]*) _stoker_offer "${1//[\{\}|,]/ }" "$2" ;;
    PATH | FILE | DATASET) compopt -o default ;;
    DIR | FOLDER) compopt -o dirnames ;;
    esac
}

_stoker() {
    local -A verbs=() flags=()
    local program=${1/#\~\//$HOME/} word=$2 verb='' wanted='' each
    COMPREPLY=()
    _stoker_read_help "$program"
    for each in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ -z $each || $each == = ]]; then
            continue # bash splits --flag=value into three words
        elif [[ $wanted ]]; then
            wanted=
        elif [[ $each == -* ]]; then
            wanted=${flags[$each]-}
        elif [[ -z $verb && ${verbs[$each]+known} ]]; then
            verb=$each
            _stoker_read_help "$program" "$verb"
        fi
    done
    if [[ $wanted ]]; then
        _stoker_value "$wanted" "$word"
    elif [[ $word != -* && -z $verb && ${#verbs[@]} -gt 0 ]]; then
        _stoker_offer "${!verbs[*]}" "$word"
    elif [[ $word != -* && $verb && ${verbs[$verb]} ]]; then
        _stoker_value "${verbs[$verb]}" "$word"
    else
        _stoker_offer "${!flags[*]}" "$word"
    fi
}

complete -F _stoker stokerctl stokerd
