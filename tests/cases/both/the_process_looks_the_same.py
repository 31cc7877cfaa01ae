# {"options": "--env GREETING=héllo=1 --file scores.csv -- one --two", "stdin": "first\nsecond",
#  "stdout": "7\n", "stderr": "", "value": "'done'", "exit_code": 0, "files": []}
import csv
import errno
import getpass
import importlib.util
import locale
import os
import sys

assert sys.version_info[:2] == (3, 13) and sys.platform == "linux" and sys.maxsize == 2**63 - 1
assert sys.argv == ["the_process_looks_the_same.py", "one", "--two"]
assert (__name__, __file__) == ("__main__", "/workspace/the_process_looks_the_same.py")
assert sys.path[:2] == ["/workspace", "/usr/lib/python313.zip"] and len(sys.path) == 6
assert (os.getcwd(), os.getuid(), getpass.getuser()) == ("/workspace", 1000, "user")
assert " ".join(sorted(os.environ)) == (
    "GREETING HOME HTTPS_PROXY HTTP_PROXY LANG LOGNAME NODE_OPTIONS NODE_USE_ENV_PROXY NO_PROXY "
    "OPENPYXL_LXML PATH PWD REQUESTS_CA_BUNDLE SSL_CERT_FILE USER YARN_HTTPS_PROXY http_proxy "
    "https_proxy no_proxy npm_config_globalconfig"
)
assert os.environ["GREETING"] == "héllo=1"
assert locale.getpreferredencoding().lower() == sys.stdout.encoding == "utf-8"
assert not sys.stdout.isatty() and not sys.stdin.seekable()
assert " ".join(sorted(os.listdir("/"))) == (
    "bin boot dev etc home lib lib64 media mnt node_modules opt proc root run sbin srv sys tmp usr "
    "var workspace"
)
assert (errno.ENOENT, os.strerror(17), os.O_CREAT) == (2, "File exists", 0o100)
assert hasattr(os, "fork") and importlib.util.find_spec("_ctypes")
assert importlib.util.find_spec("no_such_module") is None
assert (input(), sys.stdin.read(), sys.stdin.read()) == ("first", "second", "")

with open("scores.csv") as file:
    print(sum(int(row["score"]) for row in csv.DictReader(file)))
"done"  # noqa: B018
