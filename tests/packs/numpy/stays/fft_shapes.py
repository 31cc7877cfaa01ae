import numpy as np

rng = np.random.default_rng(9)
for size in (1, 7, 16, 97, 210):
    x = rng.random(size) + 1j * rng.random(size)
    print(np.fft.fft(x)[:3], np.allclose(np.fft.ifft(np.fft.fft(x)), x))
image = rng.random((6, 10))
print(np.fft.fftshift(np.fft.fft2(image))[2], np.fft.irfftn(np.fft.rfftn(image))[0])
print(np.fft.rfft(image[0].astype("f4"), norm="ortho").round(3), np.fft.hfft(image[1], 8))
