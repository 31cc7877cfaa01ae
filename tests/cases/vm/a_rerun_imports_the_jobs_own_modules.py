# {"plain": true, "stdout": "False False\nmine mine\n"}
import sys
import time

print("random" in sys.modules, "datetime" in sys.modules)
time.time()
for name in "random", "datetime":
    with open(f"{name}.py", "w") as file:
        file.write("owner = 'mine'")
print(__import__("random").owner, __import__("datetime").owner)
open("/etc/passwd").close()
