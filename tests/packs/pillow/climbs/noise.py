# reason: generator
from PIL import Image

print(Image.effect_noise((4, 4), 20).tobytes())
