import sys

import pandas.io.sas.sas7bdat
from matplotlib import sankey

print(sankey.Sankey, pandas.io.sas.sas7bdat.SAS7BDATReader, sys.modules["pandas._libs.sas"])
