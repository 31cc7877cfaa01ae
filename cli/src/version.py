"""The job with which `rung doctor` tries a tier."""

import sys

print(sys.version.split()[0])
