#!/bin/busybox sh
# The guest of both monitors: says that it has started, brings its devices up, and then only ticks.
echo started
for module in /modules/*.ko; do /bin/busybox insmod "$module" || exit; done
while :; do
    echo tick
    read -r -t 2 _
done
