# Installs the Debian packages that are its arguments, as root.
set -eu
export DEBIAN_FRONTEND=noninteractive
# The gateway shares the proxy's port.
archive=${http_proxy%/}/debian
list=/etc/apt/sources.list
# A VM or a template that an earlier rung made has no source.
if ! grep -qsF "$archive " "$list"; then
    . /etc/os-release
    list=$(mktemp --suffix=.list)
    trap 'rm -f "$list"' EXIT
    echo "deb $archive $VERSION_CODENAME main" >"$list"
fi
apt() {
    apt-get -qq -o "Dir::Etc::SourceList=$list" -o Dir::Etc::SourceParts=- \
        -o Acquire::Languages=none -o Acquire::PDiffs=false -o APT::Update::Error-Mode=any \
        -o APT::Get::List-Cleanup=false -o Dpkg::Use-Pty=0 "$@"
}
# No package may start a service.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
apt update
apt install --no-install-recommends -- "$@"
rm -f /var/cache/apt/archives/*.deb
