#!/bin/sh
# Installs the benchmark's peers into the folder $1. One that cannot be had is shown as missing.
set -eu

requirements=$(realpath "$(dirname "$0")/requirements.txt")
mkdir -p "$1"
cd "$1"
lacks() { echo "$1 could not be installed, and its rows will be missing." >&2; }

# These run on the image's Python, since pyeryx needs a newer one than Debian 12's.
cmp -s "$requirements" python/requirements.txt || {
    rm -rf python
    python3 -m pip install --quiet --target python --python-version 3.13 --only-binary :all: \
        --no-compile --requirement "$requirements" && cp "$requirements" python/
} || lacks "Monty or pyeryx"

npm install --silent --prefix . --ignore-scripts --save-exact pyodide@314.0.8 || lacks Pyodide

# apt offers only the distribution's current version, which each run records.
[ -d bubblewrap ] || {
    apt-get download -qq bubblewrap && dpkg-deb --extract bubblewrap_*.deb bubblewrap
} || lacks bubblewrap
rm -f bubblewrap_*.deb
