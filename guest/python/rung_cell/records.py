"""What the host and the runner say to each other. The host's side is tiers/src/runner.rs.

A request and a report are each a series of records: a key, a space, a length in decimal, a line
feed, and that many bytes.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Send = Callable[[bytes], object]

# Characters of each reported text. The host has room for four of them.
MAX_TEXT = 1 << 20


def parse(data: bytes) -> list[tuple[bytes, bytes]]:
    records = []
    position = 0
    while position < len(data):
        start = data.index(b"\n", position) + 1
        key, length = data[position:start].split()
        position = start + int(length)
        records.append((key, data[start:position]))
    return records


def write(send: Send, key: bytes, body: bytes = b"") -> None:
    send(b"%s %d\n%s" % (key, len(body), body))


def write_text(send: Send, key: bytes, text: str) -> None:
    if len(text) > MAX_TEXT:
        text = text[:MAX_TEXT] + "…"
    write(send, key, text.encode("utf-8", "replace"))


class Request:
    """What to do, and how the source was named."""

    def __init__(self, data: bytes) -> None:
        self.records = parse(data)
        fields = self.fields = dict(self.records)
        self.action = fields.get(b"action", b"run").decode()
        self.source = fields.get(b"source", b"")
        self.filename = os.fsdecode(fields.get(b"filename", b""))
        self.is_file = self.filename.startswith("/")
        self.wants_value = b"wants_value" in fields
        self.is_cell = b"cell" in fields

    def values(self, wanted: bytes) -> list[str]:
        return [os.fsdecode(value) for key, value in self.records if key == wanted]
