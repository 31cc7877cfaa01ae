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

# %% {"status": "timeout", "restarted": false}
kept = 2
child = subprocess.Popen("echo unread; exec sleep 60", shell=True, stdout=subprocess.PIPE)
child.wait()

# %% {"value": "(2, (b'unread\\n', None), -2)"}
kept, child.communicate(), child.returncode
