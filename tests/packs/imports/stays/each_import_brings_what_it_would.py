import atexit
import logging
import sys
import warnings

PACKAGES = (
    "PIL bs4 contourpy cycler dateutil kiwisolver lxml matplotlib mpl_toolkits numpy openpyxl"
)
SHOWN = {*PACKAGES.split(), "packaging", "pandas", "pyparsing", "pytz", "six", "soupsieve", "yaml"}
# In wasm, pandas' native modules share Cython's helpers through one more.
seen = {*sys.modules, "pandas._libs._cyutility"}
handlers = atexit._ncallbacks()


def report(title):
    print("after", title, atexit._ncallbacks() - handlers)
    for name in sorted(sys.modules.keys() - seen):
        seen.add(name)
        package, _, member = name.rpartition(".")
        if name.partition(".")[0] in SHOWN:
            print(name, member in vars(sys.modules.get(package, sys)))
    print(sorted(it for it in logging.root.manager.loggerDict if it.partition(".")[0] in SHOWN))


import numpy

report("numpy")
print(*warnings.filters, sep="\n")
import numpy.random

report("numpy.random")
import PIL.Image

report("PIL.Image")
import matplotlib

report("matplotlib")
import pandas

report("pandas")
import matplotlib.pyplot

report("pyplot")
import yaml

report("yaml")
import openpyxl

report("openpyxl")
import bs4

report("bs4")
print(*warnings.filters, sep="\n")
