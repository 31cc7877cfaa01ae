import numpy as np
from PIL import Image
from samples import digest, photo

pixels = np.asarray(photo())
print(pixels.shape, pixels.dtype, pixels.sum())
for array in (
    pixels[::2, ::-1],
    pixels[..., 0] > 99,
    pixels[..., 1].astype("i4"),
    pixels[..., 2] / 3,
):
    print(digest(Image.fromarray(array)))
