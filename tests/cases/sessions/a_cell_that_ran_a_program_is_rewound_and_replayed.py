# {}
# %% {"tier": "wasm"}
import os
import subprocess

log = open("log.txt", "w", buffering=1)
log.write("python\n")
subprocess.run(["echo", "child"], stdout=log, check=True)
lines = (line for line in os.popen("seq 3").readlines())

# %% {"tier": "wasm", "value": "'1\\n'"}
log.write("again\n")
os.system("echo once >> other.txt")
next(lines)

# %% {"escalation": {"when": "during"}, "moved": {"by": "replay", "whole": true}, "stdout": "python\nchild\nagain\nlast\nonce\ntwice\n", "value": "'2\\n'"}
log.write("last\n")
os.system("echo twice >> other.txt")
getattr(os, "sys" + "tem")("perl -pe '' log.txt other.txt")
next(lines)
