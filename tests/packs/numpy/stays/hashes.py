import numpy as np

for kind in np.int8, np.int32, np.uint32, np.int64, np.uint64:
    limits = np.iinfo(kind)
    print([hash(kind(it)) == hash(it) for it in (limits.min, limits.max)], hash(kind(limits.max)))
scalars = np.float32(0.1), np.float16(1.5), np.complex64(1 + 2j), np.str_("a"), np.bytes_(b"a")
print([hash(it) for it in (*scalars, np.datetime64("2024-02-29"), np.timedelta64(3, "s"))])
print([int(it) for it in set(np.arange(0, 2**40, 2**35))])
print(np.frombuffer(bytes(64)).flags.aligned)
