# {"options": "--timeout 3s"}
# %% {}
import os
import subprocess

log = open("log.txt", "w", buffering=1)
kept = 1

# %% {"status": "timeout", "restarted": false}
subprocess.run("echo started; sleep 60; echo late", shell=True, stdout=log)

# %% {"value": "(1, 'started\\nafter\\n')"}
log.write("after\n")
kept, os.popen("cat log.txt").read()
