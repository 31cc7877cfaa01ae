import mimetypes
from xml.etree import ElementTree

from PIL import Image

print(Image.ID, sorted(Image.EXTENSION))
import matplotlib

print(Image.ID, "rocket" in matplotlib.colormaps)
Image.preinit()
print(Image.ID, sorted(Image.EXTENSION))
import seaborn

print(sorted(matplotlib.colormaps))
Image.init()
print(Image.ID, Image.registered_extensions())
import openpyxl

print(mimetypes.inited, len(mimetypes.types_map))
print(ElementTree.tostring(ElementTree.Element("{http://purl.org/dc/terms/}created")))
