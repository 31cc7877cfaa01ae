# {"options": "--cpus 2", "stdout": "late\n", "value": "[1, 4]",
#  "escalation": {"when": "before", "reason": "import ctypes needs a native module"}}
import ctypes
import multiprocessing
import os
import pkgutil
import socket
import threading

assert os.cpu_count() == 2
assert ctypes.CDLL(None).abs(-3) == 3
# The wasm tier has this list too: IMAGE_PACKAGES in rung_wasm/shadows.py.
packages = pkgutil.iter_modules(["/usr/lib/python3/dist-packages"])
assert [package.name for package in packages] == ["packaging", "pip", "wheel"]

with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).sendall(b"ping")
    assert server.accept()[0].recv(4) == b"ping"


def square(number):
    return number * number


with multiprocessing.Pool(2) as pool:
    squares = pool.map(square, [1, 2])
threading.Timer(0.1, print, ["late"]).start()
squares  # noqa: B018
