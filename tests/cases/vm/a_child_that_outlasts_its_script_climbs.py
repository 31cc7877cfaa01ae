# {"escalation": {"when": "during"}, "stdout": "started\n"}
import subprocess

subprocess.Popen(["sleep", "60"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print("started")
