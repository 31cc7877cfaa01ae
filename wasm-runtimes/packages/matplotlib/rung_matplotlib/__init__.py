"""What matplotlib and seaborn need in wasm. The settings and fonts are files, as in the VM."""

from rung_matplotlib import density

__all__ = ["PRELOADED", "density"]

# What they import on first use, and the parts that jobs often ask for.
PRELOADED = """contourpy fontTools.subset fontTools.ttLib matplotlib._qhull matplotlib._tri
matplotlib.animation matplotlib.backends.backend_pdf matplotlib.backends.backend_svg
matplotlib.patheffects mpl_toolkits.axes_grid1""".split()
