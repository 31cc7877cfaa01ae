# {"options": "--timeout 1s", "status": "timeout", "stdout": "asleep\n"}
import time

print("asleep")
time.sleep(10_000)
