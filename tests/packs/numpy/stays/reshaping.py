import numpy as np

a = np.arange(12.0).reshape(3, 4)
print(a.T.strides, np.vstack([a, a[:1]]), np.array_split(a, 3, axis=1), np.roll(a, 5), np.rot90(a))
print(np.pad(a, 1, mode="reflect"), np.tile(a[0], 2), np.repeat(a, [1, 0, 2], axis=0))
print(np.lib.stride_tricks.sliding_window_view(np.arange(6), 3).mean(1), np.kron(np.eye(2), a[:1]))
print(np.meshgrid([1, 2], [3, 4, 5]), np.block([[a, a]]).shape, np.broadcast_to(1, (2, 3)))
