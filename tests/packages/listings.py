"""Prints what can be learnt of the installed packages without importing one."""

import os
import sys
from importlib import metadata, util

for folder in sys.path[3:]:
    print(folder, sorted(os.listdir(folder)))
print(sorted((it.group, it.name, it.value) for it in metadata.entry_points()))
for name in "sympy", "Jinja2", "PyYAML", "networkx", "seaborn":
    about = metadata.distribution(name)
    print(about.version, about.requires, about.read_text("INSTALLER"), about.locate_file(""))
source = metadata.distribution("six").locate_file("six.py")
status = os.stat(str(source))
print(status.st_uid, status.st_gid, status.st_mtime, os.access(str(source), os.W_OK))
for name in "bs4", "six", "yaml", "pandas", "pylab", "seaborn", "gyp", "_cffi_backend", "absent":
    spec = util.find_spec(name)
    print(name, spec and (spec.origin, spec.submodule_search_locations))
