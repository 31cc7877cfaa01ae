"""Installs the argument into the folder PYTHONPATH, with no cache."""

import importlib
import os
import sys

options = ["--quiet", "--no-cache-dir", "--disable-pip-version-check", "--upgrade", "--target"]
pip = importlib.import_module("pip._internal.cli.main")
if status := pip.main(["install", *options, os.environ["PYTHONPATH"], sys.argv[1]]):
    sys.exit(status)
sys.path_importer_cache.clear()
