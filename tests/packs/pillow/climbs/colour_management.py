# reason: _imagingcms
from PIL import features

print(features.version("littlecms2"))
