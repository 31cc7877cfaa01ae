# Makes the lab an ordinary host and runs the command: its output goes to ttyS1, its status to ttyS2.
set -eu
/bin/busybox mkdir -p /sbin /usr/bin /usr/sbin /etc /sys /tmp /dev/pts /dev/shm
/bin/busybox --install -s
export PATH=/usr/bin:/bin:/usr/sbin:/sbin

mount -t sysfs sys /sys
mount -t securityfs security /sys/kernel/security
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t devpts -o ptmxmode=666 pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
chmod 1777 /tmp
chown 1000 /dev/kvm
hostname lab
ip link set lo up
echo '127.0.0.1 localhost lab' >>/etc/hosts
printf '%s\n' root:x:0:0::/:/bin/sh user:x:1000:1000::/home/user:/bin/sh >>/etc/passwd
printf '%s\n' root:x:0: user:x:1000: >>/etc/group

group=/sys/fs/cgroup/user
mkdir -p $group/command
for parent in /sys/fs/cgroup $group; do echo '+cpu +memory +pids' >$parent/cgroup.subtree_control; done
chown -R 1000:1000 $group

# Through a pipe, so that the command sees no terminal.
mkfifo -m 666 /.lab/output
stty -F /dev/ttyS1 raw 115200
cat /.lab/output >/dev/ttyS1 &
status=0
(
    echo 0 >$group/command/cgroup.procs
    exec su user /.lab/command.sh
) </dev/null >/.lab/output 2>&1 || status=$?
# Whatever the command left running would hold the pipe open.
echo 1 >$group/cgroup.kill
wait
echo $status >/dev/ttyS2
reboot -nf
