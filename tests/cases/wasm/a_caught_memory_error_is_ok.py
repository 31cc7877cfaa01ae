# {"options": "--tier wasm --memory 32M", "stdout": "caught\n"}
try:
    bytearray(64 << 20)
except MemoryError:
    print("caught")
