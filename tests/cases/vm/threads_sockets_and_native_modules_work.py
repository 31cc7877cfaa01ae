# {"options": "--cpus 2", "stdout": "late\n", "value": "[1, 4]",
#  "escalation": {"when": "before", "reason": "import ctypes needs a native module"}}
import ctypes
import multiprocessing
import os
import socket
import threading

assert os.cpu_count() == 2
assert ctypes.CDLL(None).abs(-3) == 3

with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).sendall(b"ping")
    assert server.accept()[0].recv(4) == b"ping"


def square(number):
    return number * number


with multiprocessing.Pool(2) as pool:
    squares = pool.map(square, [1, 2])
threading.Timer(0.1, print, ["late"]).start()
squares  # noqa: B018
