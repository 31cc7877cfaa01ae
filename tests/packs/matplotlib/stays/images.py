import matplotlib.pyplot as plt
import numpy as np
from matplotlib.transforms import Affine2D

random = np.random.default_rng(2)
# Resampling must not clip the values that lie outside 0 to 1.
grid = random.normal(0, 50, (12, 12))
grid[3, 4] = np.nan
figure, axes = plt.subplots(3, 3, figsize=(8, 8))
for each, way in zip(axes.flat, ["nearest", "bilinear", "bicubic", "lanczos"], strict=False):
    image = each.imshow(grid, interpolation=way)
figure.colorbar(image)
axes[1, 1].imshow(random.integers(0, 256, (400, 400, 3), dtype=np.uint8))
turned = axes[1, 2].imshow(grid.astype(np.float32))
turned.set_transform(Affine2D().rotate_deg(20) + axes[1, 2].transData)
axes[2, 0].pcolormesh(grid, shading="gouraud")
axes[2, 1].pcolormesh(grid, edgecolors="white")
axes[2, 2].imshow(grid, extent=(1, 100, 1, 100))
axes[2, 2].set_yscale("log")
figure.savefig("images.png")
figure.savefig("images.jpg")
plt.imsave("grid.png", grid)
print(plt.imread("grid.png").sum(axis=(0, 1)))
pixels = np.asarray(figure.canvas.buffer_rgba())
print(pixels.shape, pixels.strides, pixels.dtype)
