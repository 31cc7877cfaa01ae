# Has the VM's bash enter __rung_folder. A bash that had stayed would have followed that folder if it
# was renamed below __rung_top, and would still be in it if it was removed.
if [[ ! -d $__rung_folder && $__rung_inode ]]; then
    __rung_found=$(find "$__rung_top" -type d -inum "$__rung_inode" -print -quit)
    __rung_folder=${__rung_found:-$__rung_folder}
fi
__rung_missing=()
__rung_found=$__rung_folder
while [[ $__rung_found && ! -e $__rung_found ]]; do
    __rung_missing+=("$__rung_found")
    __rung_found=${__rung_found%/*}
done
((${#__rung_missing[@]} == 0)) || mkdir -p -- "$__rung_folder"
cd -- "$__rung_folder"
__rung_entered=$?
((${#__rung_missing[@]} == 0)) || rmdir -- "${__rung_missing[@]}"
unset -v __rung_folder __rung_found __rung_inode __rung_missing __rung_top
hash -r
