#!/bin/sh
# Unpacks the Debian source package $1 into the folder $1, with all of Debian's patches applied.
set -eu
for archive in "sources/$1"_*.orig*.tar.*; do
    case $archive in
        *.asc) continue ;;
        *.orig-*)
            component=${archive##*.orig-}
            folder=$1/${component%%.tar.*} ;;
        *) folder=$1 ;;
    esac
    mkdir -p "$folder"
    tar -xf "$archive" -C "$folder" --strip-components=1 --no-same-owner
done
tar -xf "sources/$1"_*.debian.tar.* -C "$1" --no-same-owner
cd "$1"
[ -f debian/patches/series ] || exit 0
grep -vE '^\s*(#|$)' debian/patches/series | while read -r name _; do
    patch --silent --force --strip=1 --input="debian/patches/$name"
done
