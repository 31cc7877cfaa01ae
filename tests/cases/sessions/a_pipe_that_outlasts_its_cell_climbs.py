# {}
# %% {"tier": "wasm", "stdout": "restored\n"}
import os

kept = os.dup(1)
os.dup2(os.open("out.txt", os.O_WRONLY | os.O_CREAT), 1)
print("moved")
os.dup2(kept, 1)
os.close(kept)
print("restored")

# %% {"escalation": {"when": "during", "reason": "a pipe or a copied descriptor that outlasts its cell needs Linux"}}
reader, writer = os.pipe()
os.write(writer, b"held")

# %% {"value": "(b'held', 'moved\\n')"}
os.read(reader, 9), open("out.txt").read()
