# Lends the tree $1 the devices that package scripts use, where mmdebstrap could not create them.
# Its own mounts need more ids than a one-id user namespace has.
set -eu
mkdir -p "$1/dev"
for device in null zero random urandom; do
    if [ ! -c "$1/dev/$device" ]; then
        : >"$1/dev/$device"
        mount --bind "/dev/$device" "$1/dev/$device"
    fi
done
