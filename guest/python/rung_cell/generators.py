"""Keeps the copies of one interpreter from drawing the same random numbers.

A generator that the program gave a seed is meant to repeat, and is left alone. The two that
`random` and `numpy.random` hold themselves are always reseeded.
"""

from __future__ import annotations

import sys
from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# numpy seeds from 128 bits of entropy, and keeps them. A seed that someone chose is far shorter.
LONGEST_CHOSEN_SEED = 96


class Watched:
    """The generators that have been noted."""

    # Each `random.Random` that took its seed from entropy, by its id.
    unseeded: dict[int, Any] = {}  # noqa: RUF012
    # numpy's generators in a template, which the collector no longer lists.
    preloaded: list[Any] = []  # noqa: RUF012
    # The module `random`, which wasm keeps out of `sys.modules` until it is imported.
    random: Any = None
    # The seed for that module's own generator, until the module is imported.
    pending: int | None = None
    # The method that notes them, and the class that has it.
    seed: object = None
    base: Any = None


def watch() -> None:
    """Notes from now on how each `random.Random` is seeded. Call it again after wrapping `seed`."""
    base = Watched.base = Watched.base or __import__("_random").Random
    Watched.random = Watched.random or sys.modules.get("random")
    real_seed = base.seed
    if real_seed is Watched.seed:
        return

    def seed(self: object, n: object = None, /) -> None:
        if n is None and type(self).__module__ == "random":
            n, Watched.pending = Watched.pending, None
        real_seed(self, n)
        if n is None:
            note_unseeded(self)
        else:
            Watched.unseeded.pop(id(self), None)

    if Watched.seed is None:
        _watch_states(base)
    base.seed = Watched.seed = seed


def _watch_states(base: Any) -> None:
    """A generator that is given a state, as a copied or unpickled one is, is meant to repeat."""
    real_setstate = base.setstate

    def setstate(self: object, state: object, /) -> None:
        real_setstate(self, state)
        Watched.unseeded.pop(id(self), None)

    base.setstate = setstate


def note_unseeded(generator: object) -> None:
    """Has a copy of this interpreter reseed `generator`."""
    unseeded, key = Watched.unseeded, id(generator)
    # The bare base class allows no weak reference.
    if type(generator).__weakrefoffset__:
        unseeded[key] = ref(generator, lambda _: unseeded.pop(key, None))


def note_preloaded() -> None:
    """Notes the generators that a template's modules have made."""
    Watched.preloaded = _find_in_numpy()


def reseed_job(seed: bytes) -> None:
    """For a job that starts from a snapshot."""
    _reseed(seed, Watched.preloaded)


def reseed(seed: bytes) -> None:
    """For a copy of a session."""
    _reseed(seed, [*Watched.preloaded, *_find_in_numpy()])


def _reseed(seed: bytes, in_numpy: Iterable[Any]) -> None:
    number = int.from_bytes(seed)
    for index, weak in enumerate(list(Watched.unseeded.values()), 1):
        if (generator := weak()) is not None:
            Watched.base.seed(generator, number << 32 | index)
            note_unseeded(generator)
            if getattr(generator, "gauss_next", None) is not None:
                generator.gauss_next = None
    # A job may have a module of its own with this name.
    random: Any = Watched.random or sys.modules.get("random")
    if hasattr(random, "SystemRandom"):
        random.seed(number)
    elif Watched.seed is not None:
        Watched.pending = number
    if numpy_random := sys.modules.get("numpy.random"):
        for index, generator in enumerate(in_numpy):
            _reseed_in_numpy(generator, number << 32 | index)
        numpy_random.seed(list(seed))


def _find_in_numpy() -> list[Any]:
    numpy_random = sys.modules.get("numpy.random")
    if not numpy_random:
        return []
    import gc

    kinds = (numpy_random.BitGenerator, numpy_random.RandomState)
    return [item for item in gc.get_objects() if issubclass(type(item), kinds)]


def _reseed_in_numpy(generator: Any, number: int) -> None:
    bits = getattr(generator, "_bit_generator", generator)
    entropy = getattr(bits._seed_seq, "entropy", None)
    if not isinstance(entropy, int) or entropy.bit_length() <= LONGEST_CHOSEN_SEED:
        return
    if bits is generator:
        # Setting its state would leave the sequence from which it spawns others.
        type(bits).__init__(bits, number)
    else:
        # A RandomState holds the second of each pair of normal numbers.
        generator.set_state({**generator.get_state(legacy=False), "has_gauss": 0})
