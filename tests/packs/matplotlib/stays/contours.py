import contourpy
import matplotlib.pyplot as plt
import numpy as np

x, y = np.meshgrid(np.arange(-10, 11) / 4, np.arange(-8, 9) / 4)
z = np.ma.masked_where((x > 1) & (y > 1), x * x - y * y * y + x * y)
for name in "mpl2005", "mpl2014", "serial":
    generator = contourpy.contour_generator(x, y, z, name=name, chunk_size=9)
    print(generator.chunk_count, generator.line_type, generator.fill_type)
    print(generator.lines(0.3), generator.filled(5, 6))
offsets = contourpy.contour_generator(z=z, fill_type="ChunkCombinedOffset").filled(5, 6)[1][0]
print(offsets, offsets.dtype.char)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4))
left.clabel(left.contour(x, y, z))
figure.colorbar(right.contourf(x, y, z, hatches=["", "x"]))
right.streamplot(x, y, -y, x, density=0.4)
figure.savefig("contours.png")
