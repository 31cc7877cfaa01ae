"""Prints what a program can see of how its interpreter was built."""

import csv
import hashlib
import hmac
import inspect
import os
import pickle
import re
import shutil
import signal
import sys
import time
import traceback

print(sys.flags, sys.thread_info, sys.builtin_module_names, sep="\n")
for functions in os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks:
    print(sorted(function.__name__ for function in functions))
print(shutil.rmtree.avoids_symlink_attacks, re._constants.MAXREPEAT + 0, sys.getrefcount([]))

for function in os.open, os.uname, os.getuid, os.fork, time.process_time, csv.field_size_limit:
    print(function, function.__module__, inspect.isbuiltin(function), function.__doc__)
    print(pickle.loads(pickle.dumps(function)) is function)
print(inspect.signature(os.access), signal.raise_signal)


class Holder:
    user = os.getuid


print(Holder().user())
try:
    os.open("absent", os.O_RDONLY)
except OSError:
    print(traceback.format_exc())

for name in sorted(hashlib.algorithms_guaranteed):
    make = getattr(hashlib, name)
    digest = hashlib.new(name, b"text", usedforsecurity=False)
    print(make, type(digest), repr(digest).partition("0x")[0], digest.name, digest.block_size)
    if digest.digest_size:
        print(digest.hexdigest(), hmac.new(b"key", b"text", make).hexdigest())
print(hmac.digest(b"key", b"text", "sha256"), hmac.compare_digest("a", "a"))
print(sorted(hashlib.algorithms_available), hashlib.__all__)
