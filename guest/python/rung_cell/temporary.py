"""Makes Linux's `/tmp` what it was in wasm. scheduler/src/moving/temporary.rs sends the entries."""

import os

from rung_cell.records import Request


def restore(request: Request) -> None:
    for key, entry in request.records:
        if key != b"entry":
            continue
        kind, path, data = entry.split(b"\0", 2)
        if kind == b"folder":
            os.makedirs(path, exist_ok=True)
        elif kind == b"symlink":
            os.symlink(data, path)
        elif kind == b"link":
            os.link(data, path)
        elif kind == b"data":
            with open(path, "ab") as file:
                file.write(data)
        else:
            mode, modified = map(int, data.split())
            os.utime(path, ns=(modified, modified), follow_symlinks=False)
            if not os.path.islink(path):
                os.chmod(path, mode)


def clear(folder: str = "/tmp") -> None:
    """Removes what a replay has left there. A mount inside it stays, and so does the way to it."""
    device = os.stat(folder).st_dev
    for entry in list(os.scandir(folder)):
        if not entry.is_dir(follow_symlinks=False):
            os.unlink(entry.path)
        elif entry.stat().st_dev == device and entry.stat().st_uid == os.getuid():
            os.chmod(entry.path, 0o700)
            clear(entry.path)
            if not os.listdir(entry.path):
                os.rmdir(entry.path)
