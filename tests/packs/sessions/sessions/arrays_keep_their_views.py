import numpy as np

a = np.arange(24).reshape(2, 3, 4)
row, flipped, raw = a[1, 2], a.T[::-1], a.view("u1")
shuffled = a.transpose(1, 0, 2) * 2
corner = shuffled[1:, :, 2]
masked = np.ma.masked_array(row, [0, 1, 0, 0], fill_value=-5)
frozen, empty, point = np.ones(2), np.zeros((0, 3)), np.array(np.datetime64("2020"))
frozen.flags.writeable = False
things, records = np.array([None, [1]], object), np.rec.array([(1, "a")], "i8,U2")
words = np.array(["x" * 40], np.dtypes.StringDType())
windows, last_thing = np.lib.stride_tricks.sliding_window_view(row, 2), things[::-1][:1]
buffer, limits = bytearray(4), np.finfo(float)
on_buffer = np.frombuffer(buffer, "u1", offset=1)
np.random.seed(5)
rng, draw, mean = np.random.default_rng(6), np.random.randn, a.mean()
print(draw(), rng.random(), np.iinfo("i2"), np.finfo("f4"), np.unique(a % 3), masked, records)
with np.errstate(all="ignore"), np.printoptions(precision=2):
    print(np.polynomial.Polynomial([1, 2]) ** 2, np.fft.fft([1, 0]))
# %% by transfer
open("/proc/version").close()
row += 100
corner[:] = 0
last_thing[0], on_buffer[0] = 7, 9
print(windows, buffer, limits.max, things.strides, last_thing.base is things)
print(a, flipped[0], raw[1, 2, :9], shuffled, shuffled.strides, repr(masked), masked.fill_value)
print(frozen.flags, repr(empty), repr(point), things, records.f1, words, repr(mean))
print(draw(), np.random.rand(), rng.random())
