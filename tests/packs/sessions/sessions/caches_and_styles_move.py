import matplotlib.pyplot as plt
import pandas as pd

pd.DataFrame.to_cache = lambda self: self.shape
pd.Series.cache = {"a": 1}


@pd.api.extensions.register_dataframe_accessor("cached")
class Cached:
    def __init__(self, frame):
        self.size = frame.size


plt.style.library["ggplot"]["axes.facecolor"] = "red"
plt.style.library["classic"]["font.serif"].insert(0, "Mine")
# The packages fill caches of their own here.
frame = pd.DataFrame({"a": pd.date_range("2020", periods=2, tz="Europe/Paris")})
plt.figure(dpi=20).text(0, 0, "$x^2$", color="teal").get_window_extent()
plt.close()
print(Cached.__init__.__code__.co_argcount)
# %% by transfer
open("/proc/version").close()
print(frame.to_cache(), frame.cached.size, frame["a"].cache)
plt.style.use("ggplot")
print(plt.rcParams["axes.facecolor"], plt.style.library["classic"]["font.serif"])
