# {}
# %% {"tier": "wasm"}
import subprocess

subprocess.run("echo once >> log.txt", shell=True, check=True)

# %% {"escalation": {"when": "during"}}
child = subprocess.Popen("echo twice >> log.txt; exit 4", shell=True)

# %% {"value": "(4, 'once\\ntwice\\n')"}
child.wait(), open("log.txt").read()
