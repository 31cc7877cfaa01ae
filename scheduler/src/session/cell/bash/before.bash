# What bash reads in wasm before a context's state. `guest/python/shell.py` sets the same option.
shopt -s expand_aliases
__rung_start=$(declare -p)
