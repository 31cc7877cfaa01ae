import numpy as np

t = np.arange(1000) / 1000
signal = np.sin(2 * np.pi * 50 * t) + 0.5 * np.sin(2 * np.pi * 120 * t)
power = np.abs(np.fft.rfft(signal * np.hanning(1000)))
print(np.fft.rfftfreq(1000, 1e-3)[power > 100], power.max(), power.argmax())
