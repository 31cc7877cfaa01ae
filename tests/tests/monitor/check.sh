# Sourced by the guest's shell: shows $old and what the disks hold, and puts $word on the last disk.
wait
echo "$old"
for disk in vdp vda; do dd if=/dev/$disk count=1 iflag=direct status=none | head -n 1; done
echo "$word" | dd of=/dev/vdp conv=sync oflag=direct status=none
echo "entropy $(head -c 512 /dev/hwrng | wc -c)"
# What the kernel has said of its clocks and watchdogs since the last check. It skips a test of its
# clock when a busy host has held it up between two readings, which is no fault of the monitor's.
dmesg -c | grep -iE 'stall|lockup|unstable|skew|nobody cared' | grep -v 'test skipped' || true
