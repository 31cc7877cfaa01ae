# {"stdout": "_gcd_import _find_and_load _find_and_load_unlocked _load_unlocked exec_module\n"}
import importlib
import sys
import traceback

with open("/tmp/broken.py", "w") as file:
    file.write("1 / 0\n")
sys.path.append("/tmp")
try:
    importlib.import_module("broken")
except ZeroDivisionError as error:
    print(*[frame.name for frame in traceback.extract_tb(error.__traceback__)][2:-2])
