import numpy as np

x = np.array([np.nan, np.inf, -np.inf, 1e30, -1.9, 300.7, 3e9])
for kind in ("i8", "i4", "i2", "u1"):
    print(x.astype(kind))
print(np.array([1e19, -1.0]).astype("u8"), np.array([-1, 2**40]).astype("u4"))
print(np.array(["12", "-9000000000"]).astype(int), np.array([1.5, 1e20]).astype(str))
print(np.result_type("i4", "u4"), np.min_scalar_type(2**40), np.can_cast(int, "i4"), np.finfo("f4"))
