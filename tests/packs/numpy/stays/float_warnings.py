import numpy as np

x = np.array([1.0, 0.0, -1.0])
print(x / 0, np.log(x), np.sqrt(x), np.exp(x * 1000), np.arccos(x * 2))
print(np.array([1e308]) * 10, np.float32(1e38) * 10, np.array([np.inf]) - np.inf)
print(np.array([1e308, 1e308]).sum(), np.array([1e40]).astype("f4"), np.float16(60000) * 2)
print(np.arange(3) // 0, np.arange(3) % 0, x % 0, np.int64(2**62) * 4, np.mean([]))
print(np.array([np.nan, np.inf]) + 1, np.nan * x, np.maximum(x, np.nan), x / np.inf)
x /= x
print(x, np.array([[1e200]]) @ np.array([[1e200]]))
print(np.maximum(-0.0 * x, 0), np.frexp([np.inf, 8]), np.array([1]) << 2**32, np.mod(1e308, 0.5))
