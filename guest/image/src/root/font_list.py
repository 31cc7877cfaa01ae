"""Writes matplotlib's list of fonts, which each sandbox would otherwise make again.

matplotlib lists them in the order of a set, and takes the first of two that match equally well.
Here its own fonts come first, and then each by its path. The wasm tier has a copy of the result.
"""

from pathlib import Path

import matplotlib
from matplotlib import font_manager

manager = font_manager.fontManager
own = matplotlib.get_data_path()
for fonts in (manager.afmlist, manager.ttflist):
    fonts.sort(key=lambda font: (not font.fname.startswith(own), font.fname))
[cache] = Path(matplotlib.get_cachedir()).glob("fontlist-*.json")
font_manager.json_dump(manager, cache)
