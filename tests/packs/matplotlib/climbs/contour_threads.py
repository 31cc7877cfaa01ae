# reason: thread
import contourpy

generator = contourpy.contour_generator(z=[[0, 1], [2, 3]], name="threaded", thread_count=1)
print(generator.lines(1.5))
