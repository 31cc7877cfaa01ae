# Byte-compiles the cell runner in $2/agent with the Python of the tree $1, and gives it to $3 if that is set.
set -eu
libraries=$1/usr/lib/x86_64-linux-gnu
"$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$1/usr/bin/python3" -I -S -B \
    -m compileall -q --invalidation-mode unchecked-hash -d /usr/lib/rung "$2/agent/files/usr/lib/rung"
chmod -R u=rwX,go=rX "$2/agent"
chmod 755 "$2/agent/init"
[ -z "$3" ] || chown -hR "$3:$3" "$2/agent"
