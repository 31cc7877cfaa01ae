# Jobs that must print the same with a stack as without. Each title names, in brackets, the libraries
# that the job gets from the stack; it imports any others anew.
# ruff: noqa
# mypy: ignore-errors

# %% nothing is imported []
import sys

print(sorted(name for name in sys.modules if not name.startswith("rung_")))
print([getattr(it, "__name__", type(it).__name__) for it in sys.meta_path])
import logging, os, warnings

print(warnings.filters, logging.root.manager.loggerDict, sorted(os.environ))
print(os.listdir("/proc/self/fd"))

# %% each import brings what it would [numpy pandas matplotlib scipy sklearn]
import sys, warnings, logging, os, atexit

handlers = atexit._ncallbacks()
for name in (
    "numpy numpy.random matplotlib pandas matplotlib.pyplot scipy scipy.linalg scipy.stats sklearn"
    " sklearn.linear_model"
).split():
    before = set(sys.modules)
    __import__(name)
    print("after", name, atexit._ncallbacks() - handlers, len(sys.meta_path), sorted(os.environ))
    for new in sorted(sys.modules.keys() - before):
        if not new.startswith(("rung_", "_cython", "cython_")):
            package, _, member = new.rpartition(".")
            print(name, new, member in vars(sys.modules.get(package, sys)))
    print(*sorted(map(str, warnings.filters)), sep="\n")
    print(sorted(logging.root.manager.loggerDict))

# %% a library that is not the first [numpy scipy sklearn]
import sys, sklearn.metrics

# `sysconfig` imports its data once, and has done so for another library.
unseen = ("rung_", "_cython", "_sysconfigdata")
print(*sorted(it for it in sys.modules if not it.startswith(unseen)), sep="\n")
print(sys.modules["__mp_main__"] is sys.modules["__main__"])
import multiprocessing.process, os

print(multiprocessing.process.ORIGINAL_DIR == os.getcwd())

# %% other libraries that come first [numpy pandas matplotlib scipy]
import IPython, lxml.etree, requests, typing_extensions, yaml
import matplotlib.pyplot, pandas, scipy.stats

print(yaml.load("[1]", yaml.CLoader), pandas.Series([1, 2]).sum())

# %% a submodule that is not imported fails [numpy matplotlib]
import matplotlib

matplotlib.pyplot

# %% a chart [numpy pandas matplotlib]
import hashlib, io, pandas

image = io.BytesIO()
pandas.DataFrame({"a": [1, 3, 2]}).plot(title="t").figure.savefig(image)
print(hashlib.sha256(image.getvalue()).hexdigest())

# %% a backend that is chosen before pyplot [numpy matplotlib]
import matplotlib

matplotlib.use("svg")
import matplotlib.pyplot as plt

print(type(plt.figure().canvas), matplotlib.get_backend())

# %% settings that seaborn goes back to [numpy pandas matplotlib scipy seaborn]
import matplotlib

matplotlib.rcParams["lines.linewidth"] = 7
import seaborn

seaborn.set_theme()
seaborn.reset_orig()
print(matplotlib.rcParams["lines.linewidth"])

# %% a local numpy []
open("numpy.py", "w").write("print('mine')")
import numpy

print(numpy.__file__)

# %% a local module that shadows the standard library's fails [numpy]
open("secrets.py", "w").write("KEY = 1")
import pandas

# %% a local module that a library looks for [numpy]
open("pyarrow.py", "w").write("print('sought')\nraise ImportError")
import pandas

print(pandas.compat.pa_version_under10p1, pandas.Series([1, 2]).rolling(2).sum().tolist())

# %% a module that the job has blocked [numpy]
import sys

sys.modules["pyarrow"] = None
import pandas

print(pandas.compat.pa_version_under10p1)

# %% settings in the working directory [numpy pandas]
import hashlib, io, pandas

open("matplotlibrc", "w").write("lines.linewidth: 7")
image = io.BytesIO()
axes = pandas.Series([1, 3, 2]).plot(title="t")
axes.contour([[1, 2], [3, 4]])
axes.figure.savefig(image)
print(axes.lines[0].get_linewidth(), hashlib.sha256(image.getvalue()).hexdigest())

# %% a variable that Python code reads [numpy]
import os

os.environ["MPLCONFIGDIR"] = os.path.expanduser("~/.cache/matplotlib")
import matplotlib

print(matplotlib.get_configdir())

# %% a backend that a variable names [numpy matplotlib]
import os

os.environ["MPLBACKEND"] = "pdf"
import matplotlib.pyplot as plt

print(plt.get_backend(), plt.rcParamsOrig._get_backend_or_none())

# %% a backend that needs a screen [numpy matplotlib]
import matplotlib

matplotlib.rcParams["backend"] = "TkAgg"
import matplotlib.pyplot as plt

print(plt.get_backend())

# %% entries that one library makes in another's tables [numpy pandas matplotlib scipy seaborn]
from PIL import Image

print(Image.ID, sorted(Image.EXTENSION))
import matplotlib

print(Image.ID, "rocket" in matplotlib.colormaps)
Image.preinit()
import seaborn

print(Image.ID, sorted(Image.EXTENSION), sorted(matplotlib.colormaps))

# %% an entry that the job has made first [numpy pandas matplotlib scipy]
import matplotlib, pandas, scipy

matplotlib.colormaps.register(matplotlib.colormaps["gray"], name="rocket")
import seaborn

print(matplotlib.colormaps["rocket"](0.5))

# %% a variable that native code reads []
import os

os.environ["OMP_NUM_THREADS"] = "1"
os.environ["NPY_DISABLE_CPU_FEATURES"] = "AVX2"
import numpy, pandas, sklearn.linear_model, threadpoolctl, pyarrow

print(numpy._core._multiarray_umath.__cpu_features__["AVX2"], numpy._core._multiarray_umath)
print([pool["num_threads"] for pool in threadpoolctl.threadpool_info()])
print(sklearn.linear_model.LinearRegression().fit([[1], [2]], [2, 4]).coef_.round(3))
print(pyarrow.table(pandas.DataFrame({"a": [1]})).to_pandas())

# %% a variable that nothing reads [numpy pandas]
import os

os.environ["GREETING"] = "hello"
import pandas

print(pandas.Series([1]).sum())

# %% warnings filters that are set first [numpy pandas]
import warnings

warnings.simplefilter("error")
with warnings.catch_warnings():
    import numpy
print(warnings.filters)
warnings.simplefilter("ignore")
import pandas

print(warnings.filters)

# %% logging that is set up first [numpy matplotlib]
import logging

logging.basicConfig(level=logging.INFO, format="%(name)s %(message)s")
own = logging.getLogger("matplotlib.font_manager")
import matplotlib.font_manager

print(own is matplotlib.font_manager._log, own.parent)

# %% logging that hears an import [numpy]
import logging

logging.basicConfig(level=logging.DEBUG, format="%(name)s %(message)s")
import matplotlib

# %% a function that is patched first [numpy]
import textwrap, numpy

calls = []
real = textwrap.dedent
textwrap.dedent = lambda text: calls.append(1) or real(text)
import pandas

print(len(calls) > 100)

# %% a clock that is patched first []
import time

time.monotonic = lambda: 7
import queue

print(queue.time())

# %% a hook that watches imports []
import importlib.machinery, sys


class Watcher:
    def find_spec(name, path, target=None):
        if name == "numpy.lib":
            Watcher.has_seen = True
            return importlib.machinery.PathFinder.find_spec(name, path)


sys.meta_path.insert(0, Watcher)
import numpy

print(Watcher.has_seen)

# %% seeds [numpy scipy]
import random

random.seed(1)
import numpy

numpy.random.seed(2)
import scipy.stats

print(random.random(), scipy.stats.norm.rvs())

# %% children [numpy]
import multiprocessing, os


def draw(_):
    import numpy

    return numpy.random.random()


children = [multiprocessing.Pool(1) for _ in range(2)]
print(len({pool.map(draw, [0])[0] for pool in children} | {draw(0)}))
for pool in children:
    pool.terminate()

# %% threads that import at once [numpy pandas matplotlib]
import importlib, threading

import numpy

threads = [
    threading.Thread(target=importlib.import_module, args=[name])
    for name in ("pandas", "matplotlib")
]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
import matplotlib, pandas

print(pandas.__version__, matplotlib.__version__, threading.active_count())

# %% the end [numpy pandas matplotlib]
import atexit, os, weakref, matplotlib.pyplot, pandas


class Last:
    def __del__(self):
        print("dropped")


last = Last()
atexit.register(print, "handled")
weakref.finalize(pandas.DataFrame, os.write, 1, b"")

# %% a package that is replaced first [numpy]
import importlib.util, os, shutil

import numpy

folder = os.path.dirname(importlib.util.find_spec("kiwisolver").origin)
shutil.copytree(folder, "old")
shutil.rmtree(folder)
shutil.copytree("old", folder, copy_function=shutil.copy)
with open(f"{folder}/__init__.py", "a") as file:
    file.write("\nIS_NEW = True\n")
import matplotlib.pyplot as plt, kiwisolver

plt.subplots(2, layout="constrained")[0].savefig("a.png")
print(kiwisolver.IS_NEW)
