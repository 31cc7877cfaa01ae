from PIL import Image, ImageDraw

image = Image.new("RGB", (40, 20), "navy")
ImageDraw.Draw(image).text((1, 1), "rung")
# %%
image.rotate(180)
# %% by replay
open("/proc/version").close()
print(image.getcolors())
