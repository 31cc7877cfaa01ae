import sys

import matplotlib.pyplot as plt
import pandas
from matplotlib import font_manager, units
from PIL import Image

print(plt.get_backend(auto_select=False), plt.rcParamsOrig._get_backend_or_none())
print(plt.get_fignums(), Image._initialized, Image.ID, pandas.plotting._core._backends)
print(font_manager.fontManager._findfont_cached.cache_info(), font_manager._get_font.cache_info())
print(list(units.registry), list(font_manager.font_family_aliases))
pandas.Series([1, 2]).plot()
print(plt.get_fignums(), "pandas.plotting._matplotlib" in sys.modules)
plt.close()
