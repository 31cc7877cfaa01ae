#!/bin/busybox sh
# The guest of the monitor's test. The kernel command line sets $echo_kib and $ending.
set -eu
/bin/busybox mkdir -p /proc /sys
/bin/busybox mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
for module in /modules/*.ko; do insmod "$module"; done

port=/sys/class/virtio-ports/vport0p1
until grep -qs . $port/name; do sleep 0.1; done
exec 3<>/dev/vport0p1
if [ "$ending" = shell ]; then
    dmesg -c >/dev/null
    exec sh <&3 >&3 2>&3
fi
{
    echo "ports $(ls /sys/class/virtio-ports) $(cat $port/name)"
    echo "cpus $(nproc), siblings $(cat /sys/devices/system/cpu/cpu0/topology/package_cpus_list)"
    echo "top of ram $(awk '/System RAM/ { top = $1 } END { sub(/.*-/, "", top); print top }' /proc/iomem)"
    echo "nested virtualisation $(grep -cwE 'svm|vmx' /proc/cpuinfo)"
    echo "read-only $(cat /sys/block/vda/ro) $(cat /sys/block/vdb/ro)"
    dd if=/dev/zero of=/dev/vda count=1 conv=fsync 2>/dev/null || echo "write refused"
    dd if=/dev/vda of=/dev/vdb bs=1M seek=1 conv=fsync 2>/dev/null && echo copied
    echo "entropy $(cat /sys/class/misc/hw_random/rng_current) $(head -c 64 /dev/hwrng | wc -c)"
    echo
} >&3
dd bs=64k count=$((echo_kib / 64)) iflag=fullblock <&3 >&3 2>/dev/null

echo "ending by $ending"
case $ending in
poweroff)
    # Linux resets its devices as it shuts down, which drops what the host has not yet taken.
    read -r _ <&3
    poweroff -nf
    ;;
panic) exit 1 ;;
spinning) while :; do :; done ;;
esac
