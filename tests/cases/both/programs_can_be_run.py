# {"stdin": "one\ntwo\n", "stdout": "before\nchild\nafter\none\ntwo\n", "stderr": "apart\n"}
import os
import shutil
import signal
import subprocess
import sys
import tempfile

assert os.popen("pwd").read() == "/workspace\n"
print("before")
assert os.system("echo child; echo apart >&2; exit 3") == 3 << 8
print("after")
subprocess.run(["cat"], check=True)

assert shutil.which("sort") == "/usr/bin/sort" and shutil.which("nowhere") is None
assert subprocess.check_output("sort | uniq", shell=True, input=b"b\na\nb\n") == b"a\nb\n"
assert subprocess.check_output([sys.executable, "-c", "print(6 * 7)"]) == b"42\n"
os.mkdir("inner")
os.chdir("inner")
os.environ["WORD"] = "inherited"
assert os.popen("pwd; echo $WORD").read() == "/workspace/inner\ninherited\n"

# The parent and the child share one offset, in a file that has no name.
with tempfile.TemporaryFile(buffering=0) as file:
    file.write(b"first\n")
    subprocess.run(["echo", "second"], stdout=file, check=True)
    file.write(b"third\n")
    file.seek(0)
    assert file.read() == b"first\nsecond\nthird\n"

# A listing that is under way goes on after a child has run.
for name in "abc":
    open(name, "w").close()
assert [subprocess.call(["test", "-f", it.name]) for it in os.scandir()] == [0, 0, 0]

with subprocess.Popen(["sleep", "60"]) as sleeper:
    try:
        sleeper.wait(0.05)
    except subprocess.TimeoutExpired:
        sleeper.terminate()
assert sleeper.returncode == -signal.SIGTERM

reader, writer = os.pipe()
os.close(reader)
try:
    os.write(writer, b"x")
except BrokenPipeError:
    os.close(writer)
else:
    raise AssertionError("a pipe with no reader took a write")
