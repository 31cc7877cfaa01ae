# {"options": "--max-output 8", "stdout": "xxxxxend", "stderr": "end\n", "truncated": true}
import sys

for _ in range(30):
    sys.stdout.write("x" * 100_000)
print("end", end="")
print("end", file=sys.stderr)
