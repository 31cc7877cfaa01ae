# What bash reads in wasm after a cell. It writes the sections that `state.rs` parses to standard
# error, each before a NUL, between two copies of the mark.
{
    set +e
    printf '%s\0' "$__rung_mark" "$__rung_status"
    declare -p
    printf '\0%s\0' "$PWD"
    hash -l
    umask -p
    printf '\0%s' "${!-}$*"
    [[ . -ef $PWD && $# == 0 && ${#DIRSTACK[@]} == 1 ]] || echo moved
    declare -F
    trap -p
    alias -p
    printf '\0%s\0' "$__rung_mark"
} >&2
