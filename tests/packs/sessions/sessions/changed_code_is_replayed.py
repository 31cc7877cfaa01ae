import colorsys

colorsys.rgb_to_hsv.__code__ = (lambda r, g, b: "mine").__code__
# %% by replay
open("/proc/version").close()
print(colorsys.rgb_to_hsv(0, 0, 0))
