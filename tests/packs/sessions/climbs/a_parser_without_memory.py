# options: --memory 256M
# reason: more memory
import io

import pandas as pd

text = io.BytesIO(b"a,b,c,d\n" + b"1,2,3,4\n" * 500_000)
# They take no memory in Linux, and nearly all of it in wasm.
unwritten = [bytes(23 << 20) for _ in range(10)]
try:
    print(pd.read_csv(text, low_memory=False).sum())
except Exception as error:
    print(repr(error))
