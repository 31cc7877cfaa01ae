"""Sends a request's outputs to the host, within the room that it has for them.

An output goes at once, so that it survives a crash. But from a request's first display id or
`clear_output` on, outputs are held until it ends, and only those that still stand take room.
"""

import json
import sys
from typing import Any

from rung_cell.records import Request, write
from rung_cell.runner import State, flush

# The key for what Jupyter says beside a display's data: its metadata and its id.
DETAILS = "application/vnd.rung.display+json"
# The bytes that a record's own head may take.
HEAD = 32


class Held:
    """An output that a later one may replace."""

    def __init__(self, body: bytes, place: dict[str, object]) -> None:
        self.body = body
        # The details that an update leaves as they are.
        self.place = place


class Counter:
    """Counts the bytes that are written to a standard stream."""

    def __init__(self, stream: Any) -> None:
        self.count = 0
        self.file = stream.buffer.raw
        self.file.write = self.write

    def write(self, data: Any) -> Any:
        written = type(self.file).write(self.file, data)
        self.count += written or 0
        return written


class Delivery:
    """One request's outputs."""

    current: "Delivery | None" = None

    def __init__(self, request: Request) -> None:
        self.request = request
        self.spent = 0
        self.held: list[Held] | None = None
        self.has_cleared = False
        self.counters: dict[str, Counter] = {}
        # The streams' positions at a `clear_output` that waits for the next output.
        self.pending_clear: dict[str, int] | None = None

    def room_left(self) -> int:
        return int(self.request.fields[b"output_room"]) - self.spent

    def positions(self) -> dict[str, int]:
        """The bytes that each stream has been given since the first call of this."""
        flush((sys.__stdout__, sys.__stderr__))
        if not self.counters:
            State.release_outputs = _release
            for name, stream in ("stdout", sys.__stdout__), ("stderr", sys.__stderr__):
                # The job may have detached a stream from its buffer.
                if hasattr(getattr(stream, "buffer", None), "raw"):
                    self.counters[name] = Counter(stream)
        return {name: counter.count for name, counter in self.counters.items()}

    def hold(self) -> list[Held]:
        if self.held is None:
            State.release_outputs = _release
            self.held = []
        return self.held

    def add(self, bundle: dict[str, object], details: dict[str, object], place: Any) -> bool:
        body = _encode(bundle, details | place)
        if len(body) > self.room_left():
            return False
        self.spent += len(body) + HEAD
        if self.held is None:
            write(State.send, b"output", body)
        else:
            self.held.append(Held(body, place))
        return True

    def replace(self, output: Held, bundle: dict[str, object], details: dict[str, object]) -> bool:
        body = _encode(bundle, details | output.place)
        if len(body) - len(output.body) > self.room_left():
            return False
        self.spent += len(body) - len(output.body)
        output.body = body
        return True

    def clear(self, positions: dict[str, int]) -> None:
        if not self.has_cleared:
            write(State.send, b"outputs_cleared")
        self.has_cleared = True
        self.pending_clear = None
        held = self.hold()
        # An update of an earlier cell's display is not among this cell's own outputs.
        updates = [output for output in held if "update" in output.place]
        self.spent -= sum(len(output.body) + HEAD for output in held if output not in updates)
        held.clear()
        if b"notebook" in self.request.fields:
            self.add({}, {}, {"clear": True, **positions})
        held += updates

    def release(self) -> None:
        if self.pending_clear is not None and self.positions() != self.pending_clear:
            self.clear(self.pending_clear)
        for counter in self.counters.values():
            del counter.file.write
        self.counters = {}
        for output in self.held or ():
            write(State.send, b"output", output.body)
        self.held = None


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
    if delivery.pending_clear is not None and not is_update:
        delivery.clear(delivery.pending_clear)
    place: dict[str, object] = {}
    if b"notebook" in State.request.fields:
        place.update(delivery.positions())
    if display_id is None:
        return delivery.add(bundle, details, place)
    place["id"] = display_id
    # As in Jupyter, a second display with an id updates the first too.
    earlier = [output for output in delivery.hold() if output.place.get("id") == display_id]
    has_room = all([delivery.replace(output, bundle, details) for output in earlier])
    if is_update and earlier:
        return has_room
    if is_update:
        place["update"] = True
    return delivery.add(bundle, details, place) and has_room


def clear(wait: bool) -> None:
    """Takes back the request's outputs: at once, or when the next thing is shown or printed."""
    delivery = _current()
    positions = delivery.positions()
    if not wait:
        delivery.clear(positions)
        return
    if delivery.pending_clear not in (None, positions):
        delivery.clear(delivery.pending_clear or {})
    delivery.pending_clear = positions


def _current() -> Delivery:
    if Delivery.current is None or Delivery.current.request is not State.request:
        # A thread may have displayed something since the last request ended.
        _release()
        Delivery.current = Delivery(State.request)
    return Delivery.current


def _release() -> None:
    State.release_outputs = None
    if Delivery.current:
        Delivery.current.release()


def _encode(bundle: dict[str, object], details: dict[str, object]) -> bytes:
    whole = {**bundle, DETAILS: details} if details else bundle
    return json.dumps(whole, ensure_ascii=False, allow_nan=False).encode("utf-8", "replace")
