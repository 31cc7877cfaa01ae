# Processes, threads, sockets and packages. Each cell is a job of its own: see docs/benchmark.md.

# %% run a script and read its error
import subprocess, sys
open("broken.py", "w").write("print('start')\n{}['key']\n")
done = subprocess.run([sys.executable, "broken.py"], capture_output=True, text=True)
print(done.returncode, done.stdout, done.stderr.splitlines()[-1])

# %% pipe text through sort
import subprocess
print(subprocess.check_output("sort | uniq -c | sort -rn", shell=True, input="b\na\nb\nc\nb\na\n", text=True))

# %% stop a command that hangs
import subprocess
try:
    subprocess.run(["sleep", "5"], timeout=0.05)
except subprocess.TimeoutExpired as error:
    print("gave up on", error.cmd)

# %% compile and call C
import ctypes, os
open("gcd.c", "w").write("int gcd(int a, int b) { return b ? gcd(b, a % b) : a; }")
os.system("gcc -shared -fPIC -o /tmp/gcd.so gcd.c")
print(ctypes.CDLL("/tmp/gcd.so").gcd(1071, 462))

# %% map over a thread pool
import zlib
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(lambda n: zlib.crc32(bytes(n * 1000)), range(6))))

# %% pass work through a queue
import queue, threading
jobs, results = queue.Queue(2), []
worker = threading.Thread(target=lambda: results.extend(s.upper() for s in iter(jobs.get, None)))
worker.start()
for item in ["wash", "dry", "fold", None]:
    jobs.put(item)
worker.join()
print(results)

# %% share work among processes
import math, multiprocessing
with multiprocessing.Pool(2) as pool:
    print(pool.starmap(math.comb, [(52, 5), (49, 6), (30, 15)]))

# %% test a small HTTP handler
import http.client, http.server, threading
class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204 if self.path == "/health" else 404)
        self.end_headers()
    def log_message(self, *_):
        pass
server = http.server.HTTPServer(("127.0.0.1", 0), Health)
threading.Thread(target=server.handle_request).start()
client = http.client.HTTPConnection(*server.server_address)
client.request("GET", "/health")
print(client.getresponse().status)

# %% frame messages on a socket
import socket
left, right = socket.socketpair()
for message in (b"ping", b"a longer one"):
    left.sendall(len(message).to_bytes(2) + message)
    print(right.recv(int.from_bytes(right.recv(2))))

# %% put a deadline on a loop
import signal
def expire(*_):
    raise TimeoutError
signal.signal(signal.SIGALRM, expire)
signal.setitimer(signal.ITIMER_REAL, 0.02)
try:
    while True:
        pass
except TimeoutError:
    print("stopped")

# %% look at the environment
import platform, shutil, sys
print(sys.version_info[:2], platform.system(), {tool: bool(shutil.which(tool)) for tool in ("git", "node", "cargo")})

# %% check which libraries exist
import importlib.util
print({name: importlib.util.find_spec(name) is not None for name in ("json", "numpy", "torch")})

# %% hand blocking work to a thread from asyncio
import asyncio, hashlib
key = asyncio.run(asyncio.to_thread(hashlib.pbkdf2_hmac, "sha256", b"example", b"salt", 2000))
print(key.hex())

# %% format a table with tabulate
# /// script
# dependencies = ["tabulate==0.9.0"]
# ///
from tabulate import tabulate
print(tabulate([["wasm", 1.25], ["native", 31.5]], ["where", "ms"], tablefmt="github"))

# %% read YAML
# /// script
# dependencies = ["pyyaml==6.0.2"]
# ///
import yaml
print(yaml.safe_load("base: &b {retries: 2}\njobs:\n  - <<: *b\n    name: lint\n    on: yes"))
