"""Prints this Python's version and its real path."""

import sys

print(sys.version.split()[0], sys.executable)
