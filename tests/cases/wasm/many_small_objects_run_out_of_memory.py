# {"options": "--tier wasm --memory 32M", "status": "out_of_memory"}
chain = None
while True:
    chain = (chain, object())
