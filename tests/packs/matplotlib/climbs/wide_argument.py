# reason: arguments
import contourpy

print(contourpy.contour_generator(z=[[0, 1], [2, 3]], chunk_size=2**40).chunk_size)
