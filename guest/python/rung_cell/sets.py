"""Keeps the order of a set, which depends on its table's size and on how it was filled."""

import itertools
from collections.abc import Iterator
from typing import Any

SMALLEST_TABLE = 8
# As in CPython's setobject.c.
LINEAR_PROBES = 9
PERTURB_SHIFT = 5
# How far along its probes a member is looked for, and how many empty slots may come before it.
MAX_JUMPS = 12
MAX_GAPS = (128, 1 << 62)
# The steps that a search may take, beyond a few for each member.
MAX_WORK = 4096
ENTRY_BYTES = (set(range(5)).__sizeof__() - set.__basicsize__) // 32


def describe(members: Any) -> tuple[list[Any], int, int]:
    """Its members in order, the slots of its table, and a hash of the members' hashes."""
    base: Any = set if isinstance(members, set) else frozenset
    order = list(base.__iter__(members))
    slots = (base.__sizeof__(members) - type(members).__basicsize__) // ENTRY_BYTES
    return order, slots or SMALLEST_TABLE, hash(tuple(order))


def arrange(members: Any, order: list[Any], slots: int, hashes: int) -> bool:
    """Makes a set as it was described, unless its order followed from addresses.

    Gives whether it could. The set has `order`'s members before and after.
    """

    def is_arranged() -> bool:
        return describe(members)[0] == order

    if hash(tuple(order)) != hashes or describe(members)[:2] == (order, slots):
        return True
    if isinstance(members, frozenset):
        return is_arranged()
    _fill(members, order, slots)
    if is_arranged():
        return True
    # More fillers would make the table grow.
    room = max(((slots - 1) * 3 - 1) // 5 - len(order), 0)
    attempts = 2 + MAX_WORK // len(order)
    for gap in MAX_GAPS:
        for fillers in sorted({0, min(room, 2), room}, reverse=len(order) > 100):
            for table in itertools.islice(_tables(order, slots, gap, fillers), attempts):
                insertions = _insertions(table, order, slots)
                _fill(members, insertions, slots)
                for filler in insertions:
                    if type(filler) is Filler:
                        set.discard(members, filler)
                if is_arranged():
                    return True
    return False


class Filler:
    """Holds the slot that a member which has since been removed once held."""

    def __init__(self, slot: int) -> None:
        self.slot, self.is_armed = slot, False

    def __hash__(self) -> int:
        return self.slot

    def __eq__(self, other: object) -> bool:
        if self.is_armed:
            raise StopIteration
        return self is other


def _fill(members: set[Any], insertions: list[Any], slots: int) -> None:
    set.clear(members)
    if slots > SMALLEST_TABLE and insertions:
        # `update` sizes the table for a whole dictionary, and is stopped at its second key. The
        # slot of the first is taken over by the first insertion.
        first, second = (Filler(hash(insertions[0]) % slots) for _ in range(2))
        keys = dict.fromkeys([first, second, *range(-slots, -slots // 2 - 3)])
        first.is_armed = True
        try:
            set.update(members, keys)
        except StopIteration:
            set.discard(members, first)
    for member in insertions:
        set.add(members, member)


def _probes(member: object, slots: int) -> Iterator[int]:
    perturb = hash(member) % (1 << 64)
    slot = perturb % slots
    for _ in range(MAX_JUMPS):
        yield from range(slot, slot + 1 + LINEAR_PROBES * (slot + LINEAR_PROBES < slots))
        perturb >>= PERTURB_SHIFT
        slot = (slot * 5 + 1 + perturb) % slots


def _tables(order: list[Any], slots: int, gap: int, fillers: int) -> Iterator[dict[int, int]]:
    """Searches for the slots that the members may have had. Gives the index in each slot."""
    table: dict[int, int] = {}

    def choices(start: int, spare: int) -> Iterator[tuple[int, int]]:
        """The next member's slots from `start` on, each with the fillers that would be left."""
        stop = min(start + gap, slots - len(order) + len(table) + 1)
        passed: set[int] = set()
        for slot in _probes(order[len(table)], slots):
            if slot in passed:
                continue
            passed.add(slot)
            if start <= slot < stop:
                # The empty slots that it has passed need fillers.
                left = spare - sum(start <= it < slot for it in passed)
                if left >= 0:
                    yield slot, left
            elif slot < start and slot not in table:
                spare -= 1
                if spare < 0:
                    return

    stack = [choices(0, fillers)]
    for _ in range(4 * len(order) + MAX_WORK):
        choice = next(stack[-1], None)
        if choice is None:
            stack.pop()
            if not stack:
                return
            table.popitem()
            continue
        table[choice[0]] = len(table)
        if len(table) < len(order):
            stack.append(choices(choice[0] + 1, choice[1]))
        else:
            yield table
            table.popitem()


def _insertions(table: dict[int, int], order: list[Any], slots: int) -> list[Any]:
    """An order of insertion in which each member finds its earlier probes taken."""
    insertions: list[Any] = []
    begun: set[int] = set()
    pending = [(slot, False) for slot in reversed(table)]
    while pending:
        slot, is_ready = pending.pop()
        if is_ready:
            insertions.append(order[table[slot]] if slot in table else Filler(slot))
        elif slot not in begun:
            begun.add(slot)
            pending.append((slot, True))
            for earlier in _probes(order[table[slot]], slots) if slot in table else ():
                if earlier == slot:
                    break
                pending.append((earlier, False))
    return insertions
