# {"options": "--tier wasm --memory 64M", "status": "out_of_memory", "stdout": "half fits\n"}
kept = [b"x" * (32 << 20)]
print("half fits")
while True:
    kept.append(b"x" * (1 << 20))
