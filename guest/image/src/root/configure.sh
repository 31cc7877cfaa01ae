# Turns the freshly installed Debian tree $1 into the guest's root.
set -eu
inputs=$PWD/inputs
. "$inputs/settings"
cd "$1"

for device in dev/*; do
    if [ ! -L "$device" ] && mountpoint -q "$device"; then umount "$device"; fi
done
find dev -mindepth 1 -delete

# Nothing of the host stays: its resolver, name, mirror and proxies.
rm -f etc/resolv.conf etc/hostname etc/hosts etc/apt/sources.list etc/apt/sources.list.d/* \
    etc/apt/apt.conf.d/99mmdebstrap
: >etc/resolv.conf
echo "$GUEST_NAME" >etc/hostname
printf '%s\t%s\n' 127.0.0.1 localhost ::1 localhost 127.0.1.1 "$GUEST_NAME" >etc/hosts
ln -sf ../proc/self/mounts etc/mtab

echo "$USER_NAME:x:$USER_ID:$USER_ID::$USER_HOME:/bin/bash" >>etc/passwd
echo "$USER_NAME:x:$USER_ID:" >>etc/group
mkdir -p ".$USER_HOME" ".$WORKSPACE" usr/lib/rung

cp "$inputs/pip.conf" "$inputs/npmrc" etc/
# node looks in each folder above a script, for `import` as for `require`.
ln -s usr/local/node_modules node_modules
# These exist only to test CPython, and the wasm tier has none of them.
rm usr/lib/python3.*/lib-dynload/*test*.so usr/lib/python3.*/lib-dynload/xx*.so
rm usr/lib/python3.*/EXTERNALLY-MANAGED
# pip refuses to upgrade a package that has no RECORD. With an empty one, it leaves Debian's files
# alone and installs the new version in /usr/local, which comes first on the path.
for package in usr/lib/python3/dist-packages/*.dist-info; do
    : >"$package/RECORD"
done

install -D -m 644 "$inputs/matplotlibrc" ".$USER_HOME/.config/matplotlib/matplotlibrc"

# Every way of building gives the same owners and modes.
chown -hR 0:0 .
find . -perm /6000 ! -type l -exec chmod ug-s {} +
