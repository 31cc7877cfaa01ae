import logging
import mimetypes
import os
import sys
import warnings
from xml.etree import ElementTree

print([name for name in sys.modules if name.startswith(("numpy", "pandas", "six", "ctypes"))])
print(warnings.filters, [name for name in logging.root.manager.loggerDict if "PIL" in name])
print(sorted(name for name in os.environ if name.startswith(("OPENBLAS", "GOTO", "MPL"))))
print([it for it in sys.meta_path if "Six" in type(it).__name__])
print(mimetypes.inited, len(mimetypes.types_map))
print(ElementTree.tostring(ElementTree.Element("{http://purl.org/dc/terms/}created")))

import pandas

print(pandas.__version__)
