"""Reports the changes in a folder, by inotify. README.md gives the protocol."""

import sys

# The working directory may hold modules with the names of these.
del sys.path[0]

import ctypes  # noqa: E402
import errno  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import select  # noqa: E402
import struct  # noqa: E402

MODIFY, ATTRIB, MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x2, 0x4, 0x40, 0x80, 0x100, 0x200
DELETE_SELF, MOVE_SELF, OVERFLOW, IGNORED = 0x400, 0x800, 0x4000, 0x8000
ONLY_FOLDER, DONT_FOLLOW, IS_FOLDER = 1 << 24, 1 << 25, 1 << 30
TYPES = {
    CREATE | MOVED_TO: "create",
    MODIFY: "write",
    DELETE | DELETE_SELF: "remove",
    MOVED_FROM | MOVE_SELF: "rename",
    ATTRIB: "chmod",
}
# A watch, a mask, a cookie, and the length of the name that follows.
HEAD = struct.Struct("iIII")
# A folder inside may have gone or be closed to this user, and the rest is still worth watching.
PASSED_OVER = (errno.ENOENT, errno.ENOTDIR, errno.EACCES)
# How the agent names an upload until it is whole, and one that replaces no file.
UPLOAD, NEW_UPLOAD = b".rung-upload-", b".rung-upload-new-"

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def say(**fields: object) -> None:
    print(json.dumps(fields, separators=(",", ":")))


def report(path: bytes, kind: str) -> None:
    say(name=path.decode("utf-8", "replace") or ".", type=kind)


class Watcher:
    def __init__(self, root: bytes, is_recursive: bool) -> None:
        self.root, self.is_recursive = root, is_recursive
        self.events = checked(libc.inotify_init1(os.O_NONBLOCK))
        self.folders: dict[int, bytes] = {}
        # What a listing has reported, whose own event may still be in the queue.
        self.listed: set[bytes] = set()
        # The names of uploads that are being renamed into place, by the cookie of that move.
        self.uploads: dict[int, bytes] = {}
        self.add(b"", is_new=False)

    def add(self, top: bytes, is_new: bool) -> None:
        pending = [top]
        while pending:
            folder = pending.pop()
            path = os.path.join(self.root, folder) if folder else self.root
            mask = sum(TYPES) | ONLY_FOLDER | (DONT_FOLLOW if folder else 0)
            try:
                self.folders[checked(libc.inotify_add_watch(self.events, path, mask))] = folder
                entries = list(os.scandir(path)) if self.is_recursive else []
            except OSError as error:
                if folder and error.errno in PASSED_OVER:
                    continue
                raise
            for entry in entries:
                name = os.path.join(folder, entry.name)
                if is_new and not entry.name.startswith(UPLOAD):
                    self.report_found(name, entry)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(name)

    def report_found(self, name: bytes, entry: os.DirEntry[bytes]) -> None:
        self.listed.add(name)
        report(name, "create")
        try:
            if entry.is_file(follow_symlinks=False) and entry.stat().st_size:
                report(name, "write")
        except OSError:
            pass

    def drop(self, top: bytes) -> None:
        for watch, folder in list(self.folders.items()):
            if (folder + b"/").startswith(top + b"/"):
                libc.inotify_rm_watch(self.events, watch)
                del self.folders[watch]

    def read(self) -> bool:
        """Reports what is in the queue, and says whether there was anything."""
        try:
            # Room for the whole of a queue of the default length.
            data = os.read(self.events, 16384 * (HEAD.size + 256))
        except BlockingIOError:
            self.listed.clear()
            return False
        position = 0
        while position < len(data):
            watch, mask, cookie, length = HEAD.unpack_from(data, position)
            position += HEAD.size + length
            self.handle(watch, mask, cookie, data[position - length : position].rstrip(b"\0"))
        return True

    def handle(self, watch: int, mask: int, cookie: int, name: bytes) -> None:
        if mask & OVERFLOW:
            raise OSError(errno.EOVERFLOW, "changes came too fast, and some were lost")
        if mask & IGNORED:
            self.folders.pop(watch, None)
        folder = self.folders.get(watch)
        # What happens to a folder inside is also told by the watch above it.
        if folder is None or (folder and not name):
            return
        if name.startswith(UPLOAD):
            if mask & MOVED_FROM:
                self.uploads[cookie] = name
            return
        path = os.path.join(folder, name)
        was_listed = path in self.listed
        self.listed.discard(path)
        if mask & MOVED_TO and (upload := self.uploads.pop(cookie, None)):
            if upload.startswith(NEW_UPLOAD) and not was_listed:
                report(path, "create")
            report(path, "write")
            return
        if was_listed and mask & CREATE:
            return
        for bits, kind in TYPES.items():
            if mask & bits:
                report(path, kind)
        if self.is_recursive and mask & IS_FOLDER:
            if mask & MOVED_FROM:
                self.drop(path)
            elif mask & (CREATE | MOVED_TO):
                self.add(path, is_new=bool(mask & CREATE))


def main() -> None:
    watcher = Watcher(os.fsencode(sys.argv[1]), sys.argv[2:] == ["recursive"])
    say(ready=True)
    while True:
        sys.stdout.flush()
        asked = b""
        if 0 in select.select([0, watcher.events], [], [])[0] and not (asked := os.read(0, 4096)):
            return
        # The first read takes every earlier event. A busy folder would never give an empty one.
        if watcher.read():
            watcher.read()
        for _ in range(asked.count(b"\n")):
            say(synced=True)


try:
    main()
except OSError as error:
    cause = "too many folders" if error.errno == errno.ENOSPC else error.strerror
    sys.exit(f"cannot watch {sys.argv[1]}: {cause}")
