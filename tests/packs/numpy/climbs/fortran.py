import numpy.f2py

print(numpy.f2py.get_include())
