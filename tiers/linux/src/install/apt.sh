# Installs Debian packages, as root. $1 is the line for sources.list, and the rest are their names.
set -eu
export DEBIAN_FRONTEND=noninteractive
list=$(mktemp --suffix=.list)
echo "$1" >"$list"
shift
apt() {
    apt-get -qq -o "Dir::Etc::SourceList=$list" -o Dir::Etc::SourceParts=- \
        -o Acquire::Languages=none -o Acquire::PDiffs=false -o APT::Update::Error-Mode=any \
        -o Dpkg::Use-Pty=0 "$@"
}
# No package may start a service.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
apt update
apt install --no-install-recommends -- "$@"
rm -rf "$list" /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb
