"""Carries descriptors, and the file objects on them, from wasm to Linux.

Each keeps its number, its offset and what it has not yet written. Describing them uses them up, so
the host gives wasm a copy of the files for that.
"""

import codecs
import contextlib
import errno
import gc
import io
import os
import stat
from typing import Any

Description = dict[str, Any]

BUFFERED = {it.__name__: it for it in (io.BufferedReader, io.BufferedWriter, io.BufferedRandom)}
DEVICES = [f"/dev/{name}" for name in "null zero random urandom stdin stdout stderr".split()]
NEWLINES = ("", "\n", "\r", "\r\n")
# Encodings in which a text's bytes do not depend on what came before it.
STATELESS = ("utf-8", "ascii", "iso8859", "cp")
# The descriptors of a wasm interpreter are below this. main.py keeps its own from there on.
LIMIT = 1000
CHUNK = 1 << 20

# After a replay: the file objects that it left open, each with its former name.
_released: list[tuple[Any, object]] = []


def describe(paths: dict[int, str]) -> tuple[dict[int, Any], list[tuple[Any, Description]]]:
    """In wasm: each descriptor, and each file object after the one that it wraps.

    `paths` has the session's open files by inode number. What cannot be opened again is `None`.
    """
    numbers = _job_descriptors()
    streams = _streams(numbers)
    names = {it.fileno(): it.name for it in streams if type(it) is io.FileIO}
    descriptors = {number: _describe_descriptor(number, paths, names) for number in numbers}
    streams = [it for it in streams if descriptors[it.fileno()]]
    descriptions: dict[int, Description] = {}
    # A layer's unwritten bytes are taken out before the layer below it is looked at.
    for stream in reversed(streams):
        descriptions[id(stream)] = _describe_stream(stream)
    indexes = {id(stream): index for index, stream in enumerate(streams)}
    for stream in streams:
        description = descriptions[id(stream)]
        description["below"] = indexes.get(id(_below(stream)))
        if type(stream) is io.TextIOWrapper:
            _describe_reading(stream, description)
    return descriptors, [(stream, descriptions[id(stream)]) for stream in streams]


def _job_descriptors() -> list[int]:
    """Those that are not the standard streams, nor a pipe or a socket of an event loop's."""
    numbers = []
    for number in range(LIMIT):
        try:
            mode = os.fstat(number).st_mode
        except OSError:
            continue
        is_device = stat.S_ISCHR(mode) or (stat.S_ISFIFO(mode) and number > 2)
        if stat.S_ISREG(mode) or stat.S_ISDIR(mode) or is_device:
            numbers.append(number)
    return numbers


def _below(stream: Any) -> Any:
    if type(stream) is io.FileIO:
        return None
    return stream.buffer if type(stream) is io.TextIOWrapper else stream.raw


def _streams(numbers: list[int]) -> list[Any]:
    """The open file objects on these descriptors, from the lowest layer up."""
    kinds = {io.FileIO, io.TextIOWrapper, *BUFFERED.values()}
    candidates = [item for item in gc.get_objects() if type(item) in kinds]
    raws = [it for it in candidates if type(it) is io.FileIO and not it.closed]
    streams = sorted((it for it in raws if it.fileno() in numbers), key=io.FileIO.fileno)
    for layer in BUFFERED.values(), [io.TextIOWrapper]:
        below = set(map(id, streams))
        streams += [it for it in candidates if type(it) in layer and id(_below(it)) in below]
    return streams


def _describe_descriptor(number: int, paths: dict[int, str], names: dict[int, Any]) -> Any:
    status = os.fstat(number)
    path = None
    for candidate in [paths.get(status.st_ino), names.get(number), *DEVICES]:
        with contextlib.suppress(OSError):
            if isinstance(candidate, str) and os.path.samestat(os.stat(candidate), status):
                path = os.path.abspath(candidate)
                break
    description: Description = {"path": path, "flags": os.O_RDONLY, "offset": 0}
    if not stat.S_ISREG(status.st_mode):
        if path not in DEVICES[4:]:
            description["flags"] = os.O_RDWR if path in DEVICES else os.O_RDONLY
        elif path != "/dev/stdin":
            description["flags"] = os.O_WRONLY
        return description if path else None
    try:
        description["offset"] = os.lseek(number, 0, os.SEEK_CUR)
        if path is None:
            # It has been deleted, so only this descriptor leads to its bytes.
            starts = range(0, status.st_size, CHUNK)
            description["contents"] = [os.pread(number, CHUNK, start) for start in starts]
        description["flags"] = _flags(number, status.st_size)
        os.lseek(number, description["offset"], os.SEEK_SET)
    except OSError:
        return None
    return description


def _flags(number: int, size: int) -> int:
    """Finds by trial how a regular file was opened, since wasm has no `fcntl`."""
    os.lseek(number, size + 1, os.SEEK_SET)
    can_read = _is_allowed(lambda: os.read(number, 1))
    if not _is_allowed(lambda: os.write(number, b"\0")):
        return os.O_RDONLY
    appends = os.fstat(number).st_size == size + 1
    os.ftruncate(number, size)
    return (os.O_RDWR if can_read else os.O_WRONLY) | (os.O_APPEND if appends else 0)


def _is_allowed(call: Any) -> bool:
    try:
        call()
    except OSError as error:
        if error.errno != errno.EBADF:
            raise
        return False
    return True


def _describe_stream(stream: Any) -> Description:
    description: Description = {"kind": type(stream).__name__}
    if type(stream) is io.FileIO:
        name = stream.name if isinstance(stream.name, int) else os.fspath(stream.name)
        description.update(
            number=stream.fileno(), mode=stream.mode, closefd=stream.closefd, name=name
        )
    elif type(stream) is io.TextIOWrapper:
        description.update(_describe_text(stream))
    else:
        description.update(_describe_buffer(stream))
    return description


def _describe_text(text: Any) -> Description:
    pieces: list[bytes] = []
    vars(text.buffer).update(write=pieces.append, flush=lambda: None)
    try:
        position = text.tell()
    except OSError:
        # It cannot seek, or a loop over its lines is under way.
        position = None
        text.flush()
    del text.buffer.write, text.buffer.flush
    names = ("encoding", "errors", "line_buffering", "write_through")
    return {
        "options": {name: getattr(text, name) for name in names},
        "mode": vars(text).get("mode"),
        "position": position,
        "unwritten": b"".join(pieces),
    }


def _describe_buffer(buffer: Any) -> Description:
    raw, pieces, starts = buffer.raw, [], []

    def write(data: bytes) -> int:
        if raw.seekable():
            starts.append(raw.seek(len(data), os.SEEK_CUR) - len(data))
        pieces.append(bytes(data))
        return len(data)

    position = buffer.tell() if raw.seekable() else None
    if buffer.writable():
        vars(raw).update(write=write)
        buffer.flush()
    return {
        "size": buffer.__sizeof__() - type(buffer).__basicsize__,
        "start": starts[0] if starts else position,
        "position": position,
        "unwritten": b"".join(pieces),
    }


def _describe_reading(text: Any, description: Description) -> None:
    if text.seekable():
        if description["position"] is None and text.readable():
            unread = _skip(text, None)
            text.seek(0)
            length = _skip(text, None)
            text.seek(0)
            _skip(text, length - unread)
            description["position"] = text.tell()
        # That drops its decoded text, which could be taken for its newline.
        text.seek(0)
    held = [it for it in gc.get_referents(text) if type(it) is str and it in NEWLINES]
    description["options"]["newline"] = held[0] if held else None


def _skip(text: Any, most: int | None) -> int:
    """Reads so many characters, or all, and gives their count."""
    count = 0
    while piece := text.read(CHUNK if most is None else min(CHUNK, most - count)):
        count += len(piece)
    return count


def release() -> None:
    """After a replay: closes its descriptors, and keeps its file objects for `restore`."""
    import fcntl

    # SQLite's own temporary files belong to a connection that may be kept.
    numbers = [
        number
        for number in _job_descriptors()
        if "/etilqs_" not in os.readlink(f"/proc/self/fd/{number}")
    ]
    streams = _streams(numbers)
    for stream in reversed(streams):
        with contextlib.suppress(OSError):
            stream.flush()
    with open(os.devnull, "r+b", buffering=0) as null:
        placeholder = fcntl.fcntl(null, fcntl.F_DUPFD_CLOEXEC, max(numbers, default=0) + 1)
    for stream in streams:
        _released.append((stream, stream.name))
        if type(stream) is io.FileIO:
            stream.__init__(placeholder, stream.mode, closefd=False)  # type: ignore[misc]
    for number in [*numbers, placeholder]:
        with contextlib.suppress(OSError):
            os.close(number)


def restore(descriptors: dict[int, Any], streams: list[Description], lost: list[str]) -> list[Any]:
    """Opens what was described. Gives the file objects, which are a replay's where it had them."""
    wrapped = {it["number"] for it in streams if it["kind"] == "FileIO"}
    numbers: dict[int, int] = {}
    for number, description in sorted(descriptors.items()):
        opened = _open(description) if description else None
        if opened is not None and opened != number and not _is_open(number):
            os.dup2(opened, number, inheritable=number <= 2)
            os.close(opened)
            opened = number
        if opened is not None:
            numbers[number] = opened
        if opened != number and (opened is None or number not in wrapped):
            lost.append(f"descriptor-{number}")
    # All are matched first, since `__init__` renames them.
    made: list[Any] = []
    for description in streams:
        made.append(_take_released(description, made))
    for stream, _ in reversed(_released):
        with contextlib.suppress(OSError, ValueError):
            stream.close()
    _released.clear()
    unwritten = [bool(it.get("unwritten")) for it in streams]
    for stream, description in zip(made, streams, strict=True):
        below = description["below"]
        if below is None:
            _restore_raw(stream, description, numbers)
        elif made[below].closed:
            continue
        elif description["kind"] in BUFFERED:
            _restore_buffer(stream, made[below], description)
        else:
            _restore_text(stream, made[below], description, unwritten[below])
    return made


def _is_open(number: int) -> bool:
    return _is_allowed(lambda: os.fstat(number))


def _open(description: Description) -> int | None:
    path, flags = description["path"], description["flags"]
    try:
        if path in DEVICES[4:]:
            return os.dup(DEVICES[4:].index(path))
        if path is None:
            path = f"/tmp/.rung-{os.urandom(8).hex()}"
            with open(path, "xb") as file:
                file.writelines(description["contents"])
        number = os.open(path, flags)
    except OSError:
        return None
    if description["path"] is None:
        os.unlink(path)
    if description["offset"]:
        os.lseek(number, description["offset"], os.SEEK_SET)
    return number


def _take_released(description: Description, made: list[Any]) -> Any:
    kind = getattr(io, description["kind"])
    for index, (stream, name) in enumerate(_released):
        if type(stream) is not kind:
            continue
        if description["below"] is not None:
            is_same = _below(stream) is made[description["below"]]
        else:
            are_numbers = isinstance(name, int) and isinstance(description["name"], int)
            is_named_so = are_numbers or str(name) == str(description["name"])
            is_same = is_named_so and stream.mode == description["mode"]
        if is_same:
            return _released.pop(index)[0]
    return kind.__new__(kind)


def _restore_raw(raw: Any, description: Description, numbers: dict[int, int]) -> None:
    number = numbers.get(description["number"])
    if number is None:
        raw.close()
        return
    offset = None
    with contextlib.suppress(OSError):
        offset = os.lseek(number, 0, os.SEEK_CUR)
    raw.__init__(number, description["mode"], closefd=description["closefd"])
    raw.name = description["name"]
    # `__init__` goes to the end of a file that appends.
    if offset is not None:
        raw.seek(offset)


def _restore_buffer(buffer: Any, raw: Any, description: Description) -> None:
    if description["start"] is not None:
        raw.seek(description["start"])
    buffer.__init__(raw, description["size"])
    if description["unwritten"]:
        buffer.write(description["unwritten"])
        if description["position"] is not None and buffer.tell() != description["position"]:
            buffer.seek(description["position"])


def _restore_text(text: Any, buffer: Any, description: Description, is_writing: bool) -> None:
    options, unwritten = description["options"], description["unwritten"]
    is_stateless = codecs.lookup(options["encoding"]).name.startswith(STATELESS)
    if unwritten and not is_stateless:
        buffer.write(unwritten)
    text.__init__(buffer, **options)
    if description["mode"] is not None:
        text.mode = description["mode"]
    if unwritten and is_stateless:
        characters = unwritten.decode(options["encoding"], options["errors"])
        text.write(characters.replace(options["newline"] or "\n", "\n"))
    elif not unwritten and not is_writing and description["position"] and text.readable():
        text.seek(description["position"])
