import pandas

print(__import__("ctypes").c_int(3))
