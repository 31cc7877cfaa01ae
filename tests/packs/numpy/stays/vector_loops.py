import warnings
import zlib

import numpy as np

rng = np.random.default_rng(8)
COMPARISONS = [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]
EXTREMES = [np.minimum, np.maximum, np.fmin, np.fmax]
TESTS = [np.isnan, np.isinf, np.isfinite, np.signbit, np.logical_not, np.argmin, np.argmax]
ARITHMETIC = [np.add, np.subtract, np.multiply, np.divide]
COUNTS = (1, 3, 8, 19, 64, 131, 700)


def samples(kind):
    if kind == "?":
        return [[False, True], [False] * 99 + [True], [True] * 99 + [False]]
    if kind[0] == "f":
        info = np.finfo(kind)
        zeros = [[0.0, -0.0, 1], [0.0, -0.0, -1], [0.0, -0.0, np.nan]]
        return [*zeros, [info.max, -info.tiny, 0.0, 0.1, 3], [np.inf, -np.inf, 2, 7]]
    info = np.iinfo(kind)
    return [[info.min, info.max, info.max // 2 + 1, 0, 1], range(100)]


def forms(function, a, b):
    return [function(a, b), function(a, b[0]), function(a[0], b), function(a[::2], b[::2])]


def digest(results):
    """The sign of a NaN is left out, since x86 takes it from whichever operand comes first."""
    plain = [np.where(it == it, it, it.dtype.type(77)) for it in results]
    return zlib.crc32(b"".join(it.tobytes() for it in plain))


for kind in "? i1 u1 i2 u2 i4 u4 i8 u8 f4 f8".split():
    pairs = [rng.choice(np.array(it, kind), (2, count)) for it in samples(kind) for count in COUNTS]
    for function in [*COMPARISONS, *EXTREMES, np.logical_and, np.logical_or]:
        results = [it for a, b in pairs for it in forms(function, a, b)]
        print(kind, function.__name__, digest(results))
    for function in [*TESTS, np.all, np.any, *(it.reduce for it in EXTREMES)]:
        print(kind, digest([function(it) for a, b in pairs for it in (a, b[::2])]), end=" ")
    print()
    for function in ARITHMETIC if kind[0] == "f" else []:
        for a, b in pairs:
            with warnings.catch_warnings(record=True) as caught, np.errstate(all="warn"):
                warnings.simplefilter("always")
                results = [*forms(function, a, b), function.reduce(a)]
            print(kind, digest(results), [str(it.message) for it in caught])

for kind in ("c8", "c16"):
    for values in ([1 + 2j, -0.5j, 3], [1e38 + 1j, np.inf, 1e-30j, 0]):
        a, b = rng.choice(np.array(values, kind), (2, 19))
        for function in ARITHMETIC:
            print(*forms(function, a, b), a.conj(), np.square(a))

for count in COUNTS:
    print(rng.random(count).sum().hex(), rng.random((count, 3)).sum().hex())
