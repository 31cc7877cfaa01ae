import numpy as np

a = np.arange(12).reshape(3, 4).T[::-1]
for flag in ("c_index", "f_index"):
    it = np.nditer(a, flags=[flag])
    print([(int(x), it.index) for x in it])
it = np.nditer([a, a[0], None], ["external_loop", "buffered"], op_dtypes=["f8"] * 3, buffersize=5)
with it:
    for x, y, z in it:
        z[...] = x * y
    print(it.operands[2])
it = np.nditer(a, ["ranged", "multi_index"])
it.iterrange = (2, 6)
print([it.multi_index for _ in it], list(np.ndenumerate(a[:1])), list(np.ndindex(2, 2)))
