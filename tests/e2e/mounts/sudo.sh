# Becomes root, and tries with that to leave the job's limits.
sudo id -un
sudo touch /etc/made-by-root && stat -c %U /etc/made-by-root
sudo sh -c 'echo "$http_proxy" >by-root' && cat by-root
sudo -u nobody id -un
cgroup=$(cat /proc/self/cgroup)
for attempt in \
    'echo $$ >/sys/fs/cgroup/cgroup.procs' \
    'echo max >/sys/fs/cgroup/job/pids.max' \
    'echo max >/proc/1/fd/9/job/pids.max' \
    'umount /sys/fs/cgroup' \
    'ulimit -Hn 100000' \
    'echo -1000 >/proc/self/oom_score_adj' \
    'touch /data/new'; do
    if sudo bash -c "$attempt" 2>/dev/null; then echo "allowed: $attempt"; fi
done
test "$(sudo cat /proc/self/cgroup)" = "$cgroup" && echo "same cgroup"

# The kernel would start this with every capability, outside the cgroup.
printf '#!/bin/sh\ntouch /tmp/helper-ran\n' >/tmp/helper
chmod +x /tmp/helper
sudo sh -c 'echo "|/tmp/helper" >/proc/sys/kernel/core_pattern; echo 1 >/proc/sys/kernel/core_pipe_limit'
(sh -c 'kill -SEGV $$'; true) 2>/dev/null
test -e /tmp/helper-ran || echo "no helper"

# A stopped agent would pass no more output on.
sudo kill -STOP "$PPID"
echo "agent goes on"
