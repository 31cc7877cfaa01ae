from pathlib import Path

import numpy as np

np.savetxt("t.csv", np.arange(6).reshape(3, 2) * 2**33, fmt="%d", delimiter=",", header="a,b")
print(Path("t.csv").read_text(), repr(np.loadtxt("t.csv", int, delimiter=",", usecols=[-1])))
rows = ["name,score,n", "ada,1.5,3", "bo,,9000000000"]
print(repr(np.genfromtxt(rows, delimiter=",", names=True, dtype=None, encoding="utf-8")))
print(np.fromstring("1 9000000000", int, sep=" "), np.fromfile("t.csv", "S4", 1))
