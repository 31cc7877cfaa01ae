# {"options": "--timeout 10s --pids 20", "status": "timeout", "stdout": "started\n"}
perl -e 1
echo started
trap '' TERM
while true; do sleep 10000 & done 2>/dev/null
