import os

import matplotlib
import matplotlib.pyplot as plt
from matplotlib import font_manager

for font in font_manager.fontManager.ttflist + font_manager.fontManager.afmlist:
    print(font)
print(font_manager.findfont("monospace:bold"), font_manager.findfont("Arial"))
print(matplotlib.get_configdir(), matplotlib.get_cachedir(), matplotlib.matplotlib_fname())
print(os.access(matplotlib.get_cachedir(), os.W_OK), "MPLCONFIGDIR" in os.environ)
print(matplotlib.get_backend(), plt.style.available)
print(matplotlib.rcParams)
print(matplotlib._c_internal_utils.display_is_valid())
