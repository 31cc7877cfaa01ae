# reason: 2 GiB
from matplotlib.backends.backend_agg import RendererAgg

# The size of the buffer for hatches is 0 in 32 bits. Linux hands it out, and never touches it.
try:
    print(RendererAgg(1, 1, 2**15).width)
except MemoryError as error:
    print(error)
