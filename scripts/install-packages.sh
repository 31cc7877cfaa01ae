#!/bin/sh
# Installs whichever system packages rung and its tests lack, on Debian or Ubuntu.
set -eu

# To build rung and the wasm tier; to build and emulate the VM; to find the package index and to test.
wanted="gcc libc6-dev make patch xz-utils bzip2 debian-archive-keyring ca-certificates
mmdebstrap uidmap util-linux mount qemu-system-x86
python3 python3-pip python3-venv git openssl e2fsprogs distro-info-data"
# The tests drive the server with E2B's JavaScript SDK. Any node will do, so Debian's is the fallback.
command -v npm >/dev/null || wanted="$wanted nodejs npm"

if ! command -v dpkg-query >/dev/null; then
    echo "This needs Debian or Ubuntu: rung builds its runtimes with apt." >&2
    exit 1
fi
missing=
for package in $wanted; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
        grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing system packages:$missing"
sudo=
if [ "$(id -u)" != 0 ]; then
    sudo=sudo
    if ! command -v sudo >/dev/null; then
        echo "That needs root. As root, run: apt-get install$missing" >&2
        exit 1
    fi
fi
# One unreachable source of the host's should not stop an install from the others.
$sudo apt-get update -qq || true
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
