import hashlib
import pickle
from pathlib import Path

import numpy as np

a = np.arange(12).reshape(3, 4)
np.save("a.npy", a)
np.savez_compressed("b.npz", a=a, where=a.nonzero()[0])
a.T.tofile("a.bin")
print(Path("a.npy").read_bytes(), np.load("a.npy"), np.load("b.npz")["where"].dtype)
print(np.fromfile("a.bin", int, 3, offset=16), memoryview(a).format, memoryview(a).tolist())
with open("two.npy", "w+b") as file:
    np.save(file, a)
    np.save(file, a / 2)
    file.seek(0)
    print(np.load(file).sum(), np.load(file).sum())
for value in (a, a.argmax(), np.add, np.random.default_rng(1), np.random.RandomState(1)):
    print([hashlib.sha1(pickle.dumps(value, protocol)).digest() for protocol in (2, 5)])
