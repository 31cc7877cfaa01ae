# Says what kind of host this is.
set -eu
echo "user $(id -u), arguments [$1] [$2], variable [$GREETING]"
test -r /dev/kvm -a -w /dev/kvm && echo "kvm with nested paging $(cat /sys/module/kvm_amd/parameters/npt)"
echo "root in a user namespace $(unshare -r -m -n id -u)"
grep -o landlock /sys/kernel/security/lsm
grep -o kill_process /proc/sys/kernel/seccomp/actions_avail
mkdir /sys/fs/cgroup/user/job && echo 64M >/sys/fs/cgroup/user/job/memory.max && echo cgroup
ip -o link show lo | grep -o LOOPBACK,UP
test "$(df -m /tmp | awk 'END { print $4 }')" -gt 4096 && echo room
echo changed >>/data/link && cat /data/inner/file
sleep 1000 &
echo complaint >&2
exit 7
