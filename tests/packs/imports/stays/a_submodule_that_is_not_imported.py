import matplotlib
import PIL

print(hasattr(matplotlib, "pyplot"), hasattr(PIL, "ImageDraw"))
import matplotlib.pyplot

print(hasattr(matplotlib, "pyplot"), hasattr(matplotlib.backends, "backend_agg"))
