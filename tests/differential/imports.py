"""Prints which modules are loaded as imports go on, and whose they are."""

import os
import sys


def print_loaded():
    """The native halves of modules, and the cell runner, are each tier's own."""
    names = (name for name in sys.modules if not name.startswith(("_", "rung_cell")))
    print(sorted(set(names) - {"sitecustomize"}))


def write(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(text)


print_loaded()
for package, member in ("urllib", "parse"), ("xml", "etree"), ("html", "parser"):
    print(package, hasattr(__import__(package), member))
    print(package, hasattr(__import__(f"{package}.{member}"), member))
for name in "json", "collections.abc", "dataclasses", "logging", "xml.etree.ElementTree", "pathlib":
    __import__(name)
    print_loaded()

write("statistics.py", "mine = 1")
write("/tmp/modules/graphlib/__init__.py", "mine = 2")
sys.path.insert(0, "/tmp/modules")
print(__import__("statistics").mine, __import__("graphlib").mine)
# Neither a folder of data nor a file hides these.
write("csv/table.csv", "")
write("pwd.py", "mine = 3")
print(__import__("csv").__file__, hasattr(__import__("pwd"), "mine"))

sys.modules["shlex"] = None
try:
    __import__("shlex")
except ImportError as error:
    print(error)


class Listener:
    heard = set()

    @classmethod
    def find_spec(cls, name, path, target=None):
        cls.heard.add(name)


sys.meta_path.insert(0, Listener)
print(type(__import__("unittest").main), sorted(it for it in Listener.heard if it[0] != "_"))
sys.meta_path.remove(Listener)
print_loaded()

first = sys.modules.pop("textwrap", None) or __import__("textwrap")
sys.modules.pop("textwrap", None)
print(__import__("textwrap") is first)
