# What bash reads in wasm before a context's state. `guest/python/shell.py` sets the same option. A
# new bash's variables go to standard error, after the mark and before a NUL.
shopt -s expand_aliases
{
    declare -p
    printf '\0'
} >&2
