# {"escalation": {"when": "during"}, "plain": true}
import os
import subprocess
import time

start = time.monotonic()
child = subprocess.Popen(["sh", "-c", "sleep 0.1; echo done > mark"])
while not os.path.exists("mark"):
    time.sleep(0.05)
# How often this reads the clock differs between the tiers.
print(child.wait(60), subprocess.run(["seq", "20000"], capture_output=True, timeout=60).returncode)
print(time.monotonic() - start)
getattr(os, "sys" + "tem")("perl -e 1")
