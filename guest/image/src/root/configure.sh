# Turns the freshly installed Debian tree $1 into the guest's root.
set -eu
inputs=$PWD/inputs
. "$inputs/settings"
cd "$1"

echo 'en_US.UTF-8 UTF-8' >>etc/locale.gen
chroot . locale-gen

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
echo "$USER_NAME:*:20000:0:99999:7:::" >>etc/shadow
echo "$USER_NAME:!::" >>etc/gshadow
install -m 440 "$inputs/sudoers" etc/sudoers.d/rung
mkdir -p ".$USER_HOME" ".$WORKSPACE" mnt/data usr/lib/rung

cp "$inputs/pip.conf" "$inputs/npmrc" "$inputs/gitconfig" etc/
install -D -m 644 "$inputs/uv.toml" etc/uv/uv.toml
cp "$inputs/guest-sources.list" etc/apt/sources.list
cp "$inputs/guest-apt.conf" etc/apt/apt.conf.d/50rung
# No package that is installed later may start a service.
printf '#!/bin/sh\nexit 101\n' >usr/sbin/policy-rc.d
chmod 755 usr/sbin/policy-rc.d
# node looks in each folder above a script, for `import` as for `require`.
ln -s usr/local/node_modules node_modules
# These exist only to test CPython, and the wasm tier has none of them.
rm usr/lib/python3.*/lib-dynload/*test*.so usr/lib/python3.*/lib-dynload/xx*.so
rm usr/lib/python3.*/EXTERNALLY-MANAGED
# npm brings a few of Debian's Python modules. pip could not remove them, so it is not to know of them.
rm -rf usr/lib/python3/dist-packages/*.dist-info usr/lib/python3/dist-packages/*.egg-info

install -D -m 644 "$inputs/matplotlibrc" ".$USER_HOME/.config/matplotlib/matplotlibrc"

# Every way of building gives the same owners and modes.
find . -path ".$SITE_PACKAGES" -prune -o -exec chown -h 0:0 {} +
find . -perm /6000 ! -type l -exec chmod ug-s {} +
