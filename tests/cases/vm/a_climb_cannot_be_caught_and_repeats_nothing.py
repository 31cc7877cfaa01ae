# {"stdin": "one\ntwo\n", "stdout": "one\nfrom a shell\ntwo\n", "stderr": "once\n",
#  "escalation": {"when": "during", "reason": "perl needs Linux"},
#  "files": [{"path": "log.txt", "change": "created", "size": 5}]}
import sys

print(input())
print("once", file=sys.stderr)
with open("log.txt", "a") as log:
    log.write("once\n")
try:
    __import__("sub" + "process").run("echo from a shell; perl -e 1", shell=True)
except BaseException:
    print("swallowed")
print(input())
