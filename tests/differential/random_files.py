"""Makes random file operations on odd paths, and prints each one's result and the trees they leave.

The arguments are a folder to make, a seed, and the number of operations.
"""

import errno
import os
import random
import shutil
import stat
import sys
import zlib

BASE, SEED, OPERATIONS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
# The operations on one tree.
ROUND = 250
# The folder that is worked in. It is so deep that no `..` leaves the tree.
HOME = BASE + "/u" * 24
NAMES = ["a", "b", "c", "d"] * 6 + [".", ".."] * 2 + ["é \udcff", "n" * 255, "n" * 256]
MODES = [0o755] * 6 + [0o644, 0o700, 0o600, 0o555, 0o444, 0o311, 0o200, 0o100, 0]
TIMES = [0, 1, 123_456_789_123, -1, -100 * 10**9, -(10**18) + 1]
FLAGS = [os.O_CREAT] * 4 + [os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW, os.O_DIRECTORY]

chance = random.Random(SEED)
pick = chance.choice
descriptors = []
made = []


def short_path(known):
    """`known` is the chance that it starts with a path at which something was made."""
    names = [pick(NAMES) for _ in range(pick([1, 1, 1, 2, 2, 3]))]
    if made and chance.random() < known:
        names = [pick(made), *names[: pick([0, 0, 0, 1])]]
    start = pick([""] * 8 + ["./", f"{HOME}/"])
    return start + pick(["/"] * 9 + ["//"]).join(names) + pick([""] * 12 + ["/", "/", "//", "/."])


def path(known=0.75):
    if chance.random() < 0.02:
        return pick(["", "", "./" * 2047 + "a", "./" * 2047 + "ab", "a" + "/" * 4095])
    return short_path(known)


def new_path():
    return pick([path(0.3), f"{short_path(1)}/{chance.randrange(9)}", str(chance.randrange(30))])


def descriptor():
    return pick(descriptors) if descriptors and chance.random() < 0.97 else 900


def folder(name="dir_fd"):
    return {name: descriptor()} if descriptors and chance.random() < 0.15 else {}


def folders():
    return folder("src_dir_fd") | folder("dst_dir_fd")


def following():
    return {"follow_symlinks": chance.random() < 0.6}


def flags():
    chosen = pick([os.O_RDONLY, os.O_RDONLY, os.O_WRONLY, os.O_RDWR])
    for _ in range(pick([0, 1, 1, 2])):
        chosen |= pick(FLAGS)
    # Kernels before 6.4 take these two together.
    return chosen & ~os.O_DIRECTORY if chosen & os.O_CREAT else chosen


def size():
    return pick([0, 0, 1, 3, 10, 5000, -1])


def data():
    return chance.randbytes(max(size(), 0))


def hold(*arguments, **options):
    descriptors.append(os.open(*arguments, **options))
    if len(descriptors) > 6:
        os.close(descriptors.pop(0))


def use_file(name, mode, contents):
    with open(name, mode) as file:
        return file.read() if mode == "rb" else file.write(contents)


def seek(number, distance, whence):
    # Each file system has its own idea of a folder's offsets.
    if not stat.S_ISDIR(os.fstat(number).st_mode):
        return os.lseek(number, distance, whence)


def truncate(name, length):
    os.truncate(name, length)
    # File systems disagree on the time of a file whose size stayed as it was.
    os.utime(name)


def rename(source, target, **options):
    try:
        os.rename(source, target, **options)
    except OSError as error:
        # Kernels disagree on which comes first, where both hold.
        has_slash = source.endswith("/") or target.endswith("/")
        if error.errno == errno.ENOTEMPTY and has_slash:
            status = os.lstat(source.rstrip("/"), dir_fd=options.get("src_dir_fd"))
            if not stat.S_ISDIR(status.st_mode):
                raise OSError(errno.ENOTDIR, "") from None
        raise


def list_names(place):
    return sorted(os.listdir(place))


def list_kinds(place):
    with os.scandir(place) as entries:
        return sorted(
            (it.name, it.is_dir(follow_symlinks=False), it.is_symlink()) for it in entries
        )


# How often each is chosen, the function, and what makes its arguments.
CALLS = [
    (10, os.mkdir, lambda: ((new_path(), pick(MODES)), folder())),
    (2, os.makedirs, lambda: ((short_path(0.3),), {"exist_ok": pick([True, False])})),
    (5, os.rmdir, lambda: ((path(),), folder())),
    (5, os.unlink, lambda: ((path(),), folder())),
    (1, shutil.rmtree, lambda: ((path(), True), {})),
    (12, rename, lambda: ((path(), pick([path(), new_path()])), folders())),
    (4, os.link, lambda: ((path(), new_path()), folders() | following())),
    (6, os.symlink, lambda: ((path(), new_path()), folder())),
    (2, os.readlink, lambda: ((path(),), folder())),
    (6, os.stat, lambda: ((path(),), folder() | following())),
    (2, os.access, lambda: ((path(), chance.randrange(8)), folder() | following())),
    (3, os.chmod, lambda: ((path(), pick(MODES)), folder())),
    (2, os.utime, lambda: ((path(),), {"ns": (0, pick(TIMES))} | folder() | following())),
    (2, truncate, lambda: ((path(), size()), {})),
    (2, os.chdir, lambda: ((pick([path(), HOME]),), {})),
    (2, list_names, lambda: ((pick([path(), descriptor()]),), {})),
    (2, list_kinds, lambda: ((pick([path(), descriptor()]),), {})),
    (1, shutil.copyfile, lambda: ((path(), new_path()), {})),
    (
        10,
        use_file,
        lambda: ((pick([path(), new_path()]), pick(["rb", "wb", "ab", "xb", "r+b"]), data()), {}),
    ),
    (10, hold, lambda: ((path(), flags(), pick(MODES)), folder())),
    (2, os.read, lambda: ((descriptor(), size()), {})),
    (3, os.write, lambda: ((descriptor(), data()), {})),
    (1, os.pread, lambda: ((descriptor(), size(), size()), {})),
    (1, os.pwrite, lambda: ((descriptor(), data(), size()), {})),
    (2, seek, lambda: ((descriptor(), size(), chance.randrange(3)), {})),
    (1, os.ftruncate, lambda: ((descriptor(), size()), {})),
    (2, os.fstat, lambda: ((descriptor(),), {})),
    (1, os.fchmod, lambda: ((descriptor(), pick(MODES)), {})),
    (1, os.utime, lambda: ((descriptor(),), {"ns": (0, pick(TIMES))})),
]
# The functions that may make something, and which argument is its path.
MAKERS = {os.mkdir: 0, use_file: 0, rename: 1, os.link: 1, os.symlink: 1}


def show(value):
    if isinstance(value, os.stat_result):
        modified = value.st_mtime_ns if value.st_mtime_ns in TIMES else "now"
        # A folder's size and links are the file system's own.
        sizes = () if stat.S_ISDIR(value.st_mode) else (value.st_size, value.st_nlink)
        return str((stat.filemode(value.st_mode), modified, *sizes))
    if isinstance(value, bytes):
        return f"<{len(value)} bytes, {zlib.crc32(value):x}>"
    text = ascii(value).replace(HOME, "~").replace("n" * 255, "<255>")
    return text.replace("./" * 2047, "<./ 2047>").replace("/" * 4095, "</ 4095>")


def operate():
    [(_, function, make)] = chance.choices(CALLS, [call[0] for call in CALLS])
    arguments, options = make()
    try:
        result = show(function(*arguments, **options))
    except OSError as error:
        result = f"{type(error).__name__} {errno.errorcode.get(error.errno)}"
    else:
        name = arguments[MAKERS[function]] if function in MAKERS else ""
        if 0 < len(name) < 300 and ".." not in name:
            made.append(name.removeprefix(f"{HOME}/").rstrip("/") or ".")
    print(function.__name__, *map(show, arguments), options, "->", result)


def print_tree(name):
    status = os.lstat(name)
    shown = f"{show(name.removeprefix(BASE))} {show(status)}"
    if stat.S_ISLNK(status.st_mode):
        print(shown, show(os.readlink(name)))
        return
    os.chmod(name, 0o700)
    if stat.S_ISREG(status.st_mode):
        print(shown, show(use_file(name, "rb", b"")))
        return
    print(shown)
    for entry in list_names(name):
        print_tree(f"{name}/{entry}")


sys.stdout.reconfigure(line_buffering=False)
for done in range(0, OPERATIONS, ROUND):
    os.makedirs(HOME)
    os.chdir(HOME)
    made.clear()
    for _ in range(min(ROUND, OPERATIONS - done)):
        operate()
    while descriptors:
        os.close(descriptors.pop())
    os.chdir("/")
    print_tree(BASE)
    shutil.rmtree(BASE)
