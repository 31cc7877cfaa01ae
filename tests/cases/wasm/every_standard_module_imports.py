# {"value": "[]"}
import importlib
import sys
import warnings

# These climb, or are for other systems, or Debian packages them apart, or they act when imported.
ELSEWHERE = """ctypes curses readline rlcompleter msvcrt nt winreg winsound ensurepip idlelib
tkinter turtle turtledemo antigravity this""".split()

warnings.simplefilter("ignore")
failures = []
for name in sorted(sys.stdlib_module_names):
    if not name.startswith("_") and name not in ELSEWHERE:
        try:
            importlib.import_module(name)
        except Exception as error:
            failures.append((name, error))
failures  # noqa: B018
