# Builds root.img in the current folder, as root or as the root of a user namespace.
#
# $1 is `memory` in a private mount namespace, else `disk`. The current folder is used by relative
# paths only: a subordinate id cannot pass through the cache folders above it.
set -eu
umask 022
. ./inputs/settings

if [ "$1" = memory ]; then
    # The tree vanishes with the namespace, so even a killed build leaves no file of another id.
    scratch=/dev/shm
    mount -t tmpfs -o mode=0755,size=3g tmpfs "$scratch"
else
    scratch=$PWD/scratch
    mkdir "$scratch"
fi
cp -R inputs "$scratch/"
tree=$scratch/tree

(
    cd "$scratch"
    export TMPDIR="$scratch" HOME="$scratch"
    mmdebstrap --mode=root --variant=apt --architectures=amd64 --include="$PACKAGES" \
        --skip=chroot/mount --aptopt=inputs/apt.conf --dpkgopt=inputs/dpkg.cfg \
        --setup-hook='sh inputs/devices.sh "$1"' \
        "$SUITE" tree inputs/sources.list
)
sh inputs/environment.sh environment "$tree"
(cd "$scratch" && sh inputs/configure.sh "$tree")

blocks=$(du -s --block-size=4096 "$tree" | cut -f 1)
inodes=$(find "$tree" | wc -l)
mke2fs -q -F -t ext4 -b 4096 -I 256 -m 0 -N $((inodes + 256)) -E no_copy_xattrs,root_owner=0:0 \
    -O none,extent,filetype,flex_bg,large_file,sparse_super -d "$tree" \
    root.img $((blocks + inodes / 2 + 4096))

# A namespace with one id has no way to give a file away, so this is done in the image.
{
    echo "rmdir /lost+found"
    (cd "$tree" && find usr/local mnt/data ".$USER_HOME" \
        -printf "set_inode_field \"/%p\" uid $USER_ID\nset_inode_field \"/%p\" gid $USER_ID\n")
    echo "set_inode_field /usr/bin/sudo mode 0104755"
} | debugfs -w -f - root.img >/dev/null
e2fsck -f -n root.img
