# {}
# %% {"tier": "wasm"}
import datetime

import dateutil.tz
import openpyxl
import tabulate

tabulate.MIN_PADDING = 4
sheet = openpyxl.Workbook().active
cell = sheet["B2"]
winter = datetime.datetime(2024, 1, 1, tzinfo=dateutil.tz.gettz("Europe/Paris"))

# %% {"stdout": "7 182 days, 0:00:00 -----\n", "moved": {"by": "transfer", "whole": true}}
import socket  # noqa: F401

cell.value = 7
summer = datetime.datetime(2024, 7, 1, tzinfo=dateutil.tz.gettz("Europe/Paris"))
print(sheet["B2"].value, summer - winter, tabulate.tabulate([], ["a"]).split()[-1])
