"""Copies five lines of input, and waits for each in another way."""

import os
import selectors
import subprocess
import threading


def copy_line(descriptor=0):
    os.write(1, os.read(descriptor, 100))


for kind in selectors.SelectSelector, selectors.PollSelector, selectors.EpollSelector:
    with kind() as selector:
        selector.register(0, selectors.EVENT_READ)
        selector.select()
    copy_line()

thread = threading.Thread(target=copy_line, args=[os.dup(0)])
thread.start()
thread.join()
subprocess.run(["head", "-n", "1", "/dev/stdin"], check=True)
