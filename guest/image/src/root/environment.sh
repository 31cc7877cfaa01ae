# Puts the installed Python environment of the folder $1 in the tree $2, and makes what it caches.
set -eu
. ./inputs/settings

mkdir -p "$2$SITE_PACKAGES"
# The tree may be in memory, which a mount spares the packages' gigabyte.
if ! mount --no-canonicalize --bind "$1$SITE_PACKAGES" "$2$SITE_PACKAGES" 2>/dev/null; then
    cp -R --preserve=mode,timestamps "$1$SITE_PACKAGES/." "$2$SITE_PACKAGES"
fi
for folder in "$1"/usr/local/*; do
    if [ "${folder##*/}" != lib ]; then
        tar --create --directory="$1/usr/local" "${folder##*/}" |
            tar --extract --no-same-owner --keep-directory-symlink --directory="$2/usr/local"
    fi
done

# These are Debian's builds, which must find their libraries.
chroot "$2" python3 -B -c 'import lxml.objectify, PIL._imagingft'
chroot "$2" env HOME="$USER_HOME" python3 -B - <inputs/font_list.py
