import logging
import warnings

logging.basicConfig(level=logging.INFO, format="%(name)s %(message)s")
own = logging.getLogger("matplotlib.font_manager")
with warnings.catch_warnings():
    import numpy
print(warnings.filters)
warnings.simplefilter("ignore")
import matplotlib.font_manager

print(warnings.filters, own is matplotlib.font_manager._log, own.parent)
