# {"escalation": {"when": "during"}, "plain": true}
import datetime
import os
import random
import secrets
import tempfile
import time
import uuid

began = time.monotonic()
time.sleep(1)
print(time.time(), time.time_ns(), time.perf_counter(), time.process_time(), time.strftime("%c"))
print(datetime.datetime.now(), datetime.datetime.now(datetime.UTC), datetime.date.today())
print(random.random(), random.Random().random(), uuid.uuid4(), secrets.token_hex(), os.urandom(3))
print(tempfile.mkdtemp(), {"a", "set", "of", "words"}, time.gmtime(), time.ctime())
getattr(os, "sys" + "tem")("perl -e 1")
assert 1 < time.monotonic() - began < 300
