import logging
import warnings

import matplotlib as mpl
import matplotlib.dates
import matplotlib.pyplot as plt
import matplotlib.units
import numpy as np
import pandas as pd
import PIL.Image
import yaml
from cycler import cycler

np.set_printoptions(precision=2)
np.seterr(divide="ignore")
pd.set_option("display.max_rows", 4, "mode.copy_on_write", True)
shown = pd.options.display
shown.float_format = lambda number: f"<{number:.1f}>"
frame = pd.DataFrame({"a": np.arange(9.0)})
column = frame["a"]
real_head = pd.DataFrame.head
pd.DataFrame.head = lambda self: real_head(self, 1)


@pd.api.extensions.register_dataframe_accessor("twice")
class Twice:
    def __init__(self, frame):
        self.values = frame.values * 2


class Metres(float):
    pass


class Converter(matplotlib.units.ConversionInterface):
    @staticmethod
    def convert(value, unit, axis):
        return np.multiply(value, 100)


matplotlib.units.registry[Metres] = Converter()
pd.plotting.register_matplotlib_converters()
plt.style.use("ggplot")
plt.rc("axes", prop_cycle=cycler(color="rg") * cycler(ls=["-", ":"]))
plt.rcParams["font.sans-serif"].insert(0, "SimHei")
mpl.colormaps.register(mpl.colors.ListedColormap(["r", "b"], "two"))
mpl.colors.get_named_colors_mapping()["mine"] = "#123456"
matplotlib.dates.set_epoch("2000-01-01")
mpl.use("svg")
logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
logging.getLogger("PIL").setLevel(logging.INFO)
warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
PIL.Image.MAX_IMAGE_PIXELS = None
yaml.add_representer(Metres, lambda dumper, it: dumper.represent_str(f"{it} m"))
# %% by transfer
open("/proc/version").close()
shown.max_rows = 6
column[0] = 5
print(np.array([1, 2]) / [3, 0], frame, frame.head(), frame.twice.values[1], sep="\n")
print(dict(plt.rcParams), plt.get_backend(), type(plt.gcf().canvas))
print(plt.plot([Metres(1)])[0].get_xydata(), plt.get_cmap("two")(0), mpl.colors.to_hex("mine"))
print([(kind.__name__, type(it).__name__) for kind, it in matplotlib.units.registry.items()])
print(matplotlib.dates.get_epoch(), PIL.Image.MAX_IMAGE_PIXELS, yaml.dump([Metres(2)]))
print(logging.getLogger("matplotlib.font_manager"), logging.getLogger("PIL.Image"))
print(warnings.filters[0])
plt.close()
pd.reset_option("display.float_format")
print(frame.head())
