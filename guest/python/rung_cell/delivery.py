"""Sends a request's outputs to the host, within the room that it has for them.

Each output, update and `clear_output` goes at once, so that a cell that is killed loses none. The
host keeps only the outputs that still stand, and only those take room.
"""

import itertools
import json
import sys
from collections.abc import Callable
from typing import Any

from rung_cell.records import Request, write
from rung_cell.runner import State, flush

# The key for what Jupyter says beside a display's data: its metadata and its id.
DETAILS = "application/vnd.rung.display+json"
# The bytes that the host counts for an output beside its body.
OVERHEAD = 64

Send = Callable[[bytes], object]

_numbers = itertools.count()


class NumberedOutput:
    """An output with a display id. The host replaces it with a later one of its number."""

    def __init__(self, place: dict[str, object]) -> None:
        self.number = next(_numbers)
        # The details that an update leaves as they are.
        self.place = place
        self.body = b""

    def write(self, send: Send) -> None:
        write(send, b"numbered_output", b"%d\n%s" % (self.number, self.body))


class Counter:
    """Counts the bytes that are written to a standard stream."""

    def __init__(self, stream: Any, before_write: Callable[[], None]) -> None:
        self.count = 0
        self.before_write = before_write
        self.file = stream.buffer.raw
        self.file.write = self.write

    def write(self, data: Any) -> Any:
        if data:
            self.before_write()
        written = type(self.file).write(self.file, data)
        self.count += written or 0
        return written


class Delivery:
    """One request's outputs."""

    current: "Delivery | None" = None

    def __init__(self, request: Request) -> None:
        self.request = request
        self.spent = 0
        # The outputs that stand, by their display id.
        self.numbered: dict[str, list[NumberedOutput]] = {}
        self.counters: dict[str, Counter] = {}
        # The streams' positions at a `clear_output` that waits for the next output.
        self.pending_clear: dict[str, int] | None = None

    def room_left(self) -> int:
        return int(self.request.fields[b"output_room"]) - self.spent

    def positions(self) -> dict[str, int]:
        """The bytes that each stream has been given since the first call of this."""
        flush((sys.__stdout__, sys.__stderr__))
        if not self.counters:
            State.finish_outputs = _finish
            for name, stream in ("stdout", sys.__stdout__), ("stderr", sys.__stderr__):
                # The job may have detached a stream from its buffer.
                if hasattr(getattr(stream, "buffer", None), "raw"):
                    self.counters[name] = Counter(stream, self.clear_if_pending)
        return {name: counter.count for name, counter in self.counters.items()}

    def spend(self, size: int) -> bool:
        """Takes that much of the room, if there is so much."""
        has_room = size <= self.room_left()
        if has_room:
            self.spent += size
        return has_room

    def add(self, send: Send, body: bytes) -> bool:
        if not self.spend(len(body)):
            return False
        self.spent += OVERHEAD
        write(send, b"output", body)
        return True

    def add_numbered(self, send: Send, body: bytes, place: dict[str, object]) -> bool:
        output = NumberedOutput(place)
        if not self.replace(send, output, body):
            return False
        self.spent += OVERHEAD
        self.numbered.setdefault(str(place["id"]), []).append(output)
        State.finish_outputs = _finish
        return True

    def replace(self, send: Send, output: NumberedOutput, body: bytes) -> bool:
        if not self.spend(len(body) - len(output.body)):
            return False
        output.body = body
        output.write(send)
        return True

    def clear(self, send: Send, positions: dict[str, int]) -> None:
        self.pending_clear = None
        write(send, b"outputs_cleared")
        # An update of an earlier cell's display is not among this cell's own outputs.
        updates = [it for same in self.numbered.values() for it in same if "update" in it.place]
        self.numbered = {str(output.place["id"]): [output] for output in updates}
        self.spent = sum(len(output.body) + OVERHEAD for output in updates)
        if b"notebook" in self.request.fields:
            self.add(send, _encode({}, {"clear": True, **positions}))
        for output in updates:
            output.write(send)

    def clear_if_pending(self) -> None:
        if self.pending_clear is not None:
            changes: list[bytes] = []
            self.clear(changes.append, self.pending_clear)
            _send_together(changes)

    def finish(self) -> None:
        if self.pending_clear is not None:
            flush((sys.__stdout__, sys.__stderr__))
        for counter in self.counters.values():
            del counter.file.write
        self.counters = {}
        self.numbered = {}
        self.pending_clear = None


def begin() -> None:
    """Starts to count the streams' bytes, for a request that wants each output's place in them."""
    _current().positions()


def room_left() -> int:
    """The bytes that this request may still display."""
    return _current().room_left()


def add(
    bundle: dict[str, object], details: dict[str, object], display_id: str | None, is_update: bool
) -> bool:
    """Returns whether there was room for the output."""
    delivery = _current()
    place: dict[str, object] = {}
    if b"notebook" in State.request.fields:
        place.update(delivery.positions())
    if display_id is not None:
        place["id"] = display_id
    body = _encode(bundle, details | place)
    changes: list[bytes] = []
    send = changes.append
    if delivery.pending_clear is not None and not is_update:
        delivery.clear(send, delivery.pending_clear)
    if display_id is None:
        has_room = delivery.add(send, body)
    else:
        # As in Jupyter, a second display with an id updates the first too.
        earlier = delivery.numbered.get(display_id, [])
        has_room = True
        for output in earlier:
            update = body if output.place == place else _encode(bundle, details | output.place)
            has_room &= delivery.replace(send, output, update)
        if not is_update:
            has_room &= delivery.add_numbered(send, body, place)
        elif not earlier:
            place["update"] = True
            has_room = delivery.add_numbered(send, _encode(bundle, details | place), place)
    _send_together(changes)
    return has_room


def clear(wait: bool) -> None:
    """Takes back the request's outputs: at once, or when the next thing is shown or printed."""
    delivery = _current()
    delivery.pending_clear = delivery.positions()
    if not wait:
        delivery.clear_if_pending()


def _send_together(changes: list[bytes]) -> None:
    """The host takes all of the records or none, so a kill never comes between two frames."""
    if len(changes) == 1:
        State.send(changes[0])
    elif changes:
        write(State.send, b"output_changes", b"".join(changes))


def _current() -> Delivery:
    if Delivery.current is None or Delivery.current.request is not State.request:
        # A thread may have displayed something since the last request ended.
        _finish()
        Delivery.current = Delivery(State.request)
    return Delivery.current


def _finish() -> None:
    State.finish_outputs = None
    if Delivery.current:
        Delivery.current.finish()


def _encode(bundle: dict[str, object], details: dict[str, object]) -> bytes:
    whole = {**bundle, DETAILS: details} if details else bundle
    return json.dumps(whole, ensure_ascii=False, allow_nan=False).encode("utf-8", "replace")
