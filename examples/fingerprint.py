"""Hashes a file with xxhash, a native extension, so it runs in the VM."""

from pathlib import Path

import xxhash

print("xxh3 of sales.csv:", xxhash.xxh3_64_hexdigest(Path("sales.csv").read_bytes()))
