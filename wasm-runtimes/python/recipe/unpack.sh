#!/bin/sh
# Unpacks the Debian source package $1 into the folder $1, with Debian's fixes applied, so that the
# wasm tier runs the same code as the guest image.
set -eu
mkdir "$1"
tar -xf "sources/$1"_*.orig.tar.?z -C "$1" --strip-components=1 --no-same-owner
tar -xf "sources/$1"_*.debian.tar.* -C "$1" --no-same-owner
cd "$1"
[ -f debian/patches/series ] || exit 0
grep -v '^#' debian/patches/series | while read -r name _; do
    patch=debian/patches/$name
    # Changes to a build system adapt it to Debian's own build, and need autoconf.
    [ -f "$patch" ] && ! grep -qE '^\+\+\+ .*(configure\.ac|Makefile|Modules/Setup)' "$patch" || continue
    patch --silent --force --strip=1 --input="$patch"
done
