#!/bin/busybox sh
# The lab's first process: loads KVM and moves to the disk. If it fails, the kernel panics and QEMU ends.
set -eu
/bin/busybox mkdir -p /proc /disk
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*.ko; do insmod "$module"; done

mount -t ext4 -o noatime,noinit_itable /dev/vda /disk
mkdir -p /disk/home/user
chown -hR 1000:1000 /disk
mkdir -p /disk/dev /disk/proc
mount --move /dev /disk/dev
mount --move /proc /disk/proc
# Under chroot the kernel would refuse new user namespaces.
exec switch_root /disk /bin/busybox sh /.lab/system.sh
