# Prints the mirror that mmdebstrap would use for the suite $1. The hook stops it before it
# downloads or installs anything.
TMPDIR=$PWD mmdebstrap --quiet --mode=chrootless --variant=extract --skip=check/chrootless \
    --setup-hook='cat "$1/etc/apt/sources.list"; exit 1' "$1" /dev/null 2>&1 | grep '^deb ' |
    grep -oE 'https?://[^ ]+' | head -n 1 | grep .
