# {"options": "--pids 8", "status": "quota", "error": {"name": "BlockingIOError"},
#  "hint": "the job hit its limit of 8 processes…"}
import os
import time

while os.fork():
    pass
time.sleep(999)
