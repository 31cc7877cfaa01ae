# {"options": "--file scores.csv -- argument", "stdin": "input\n",
#  "status": "error", "exit_code": 7, "stdout": "argument input user 13\nscores.csv\n",
#  "escalation": {"when": "before", "reason": "git needs Linux"}}
set -e
echo "$1" "$(cat)" "$(whoami)" "$(cut -d. -f1 /etc/debian_version)"
git init --quiet --initial-branch=main
git add scores.csv
git -c user.name=job -c user.email=job@localhost commit --quiet --message=first
git ls-files
sleep 10000 &
exit 7
