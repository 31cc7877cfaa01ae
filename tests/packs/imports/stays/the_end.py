import atexit
import weakref

import matplotlib.pyplot
import pandas


class Last:
    def __del__(self):
        print("dropped")


last = Last()
atexit.register(print, "handled")
finaliser = weakref.finalize(pandas.DataFrame, print, "finalised")
