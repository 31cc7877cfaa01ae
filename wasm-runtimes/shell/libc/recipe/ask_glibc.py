"""Writes C tables of what Debian's glibc answers, into the folder `tables`.

Python runs on that glibc here, with LOCPATH naming Debian's C.UTF-8.
"""

import ctypes
import locale
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

glibc = ctypes.CDLL("libc.so.6")
glibc.strerror.restype = glibc.strsignal.restype = glibc.nl_langinfo.restype = ctypes.c_char_p

CLASSES = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit".split()
CODE_POINTS = 0x110000
BLOCK = 128
ERROR_NUMBERS = 134
SIGNAL_NUMBERS = 65
# From ABDAY_1 to ERA_T_FMT.
TIME_ITEMS = range(0x20000, 0x20032)


def initializer(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def quoted(text: bytes) -> str:
    return f'"{text.decode("ascii")}"'


def share[T: Hashable](items: Iterable[T]) -> tuple[list[T], list[int]]:
    """Returns the distinct items, and the place of each item among them."""
    places: dict[T, int] = {}
    indices = [places.setdefault(item, len(places)) for item in items]
    return list(places), indices


def describe(code: int, tests: Sequence[ctypes._CFuncPtr]) -> tuple[int, int, int, int]:
    """Returns a character's classes as bits, its width, and the steps to its two cases."""
    if not glibc.iswprint(code) and not glibc.iswcntrl(code):
        return (0, -1, 0, 0)
    classes = sum(bool(test(code)) << bit for bit, test in enumerate(tests))
    return (classes, glibc.wcwidth(code), glibc.towupper(code) - code, glibc.towlower(code) - code)


def characters() -> str:
    tests = [glibc["isw" + name] for name in CLASSES]
    kinds, kind_of = share(describe(code, tests) for code in range(CODE_POINTS))
    starts = range(0, CODE_POINTS, BLOCK)
    blocks, block_of = share(tuple(kind_of[start : start + BLOCK]) for start in starts)
    return f"""\
enum {initializer(f"{name.upper()} = 1 << {bit}" for bit, name in enumerate(CLASSES))};
enum {{ CODE_POINTS = {CODE_POINTS}, BLOCK = {BLOCK} }};
static const char CLASS_NAMES[][8] = {initializer(f'"{name}"' for name in CLASSES)};
static const Kind KINDS[] = {initializer(map(initializer, kinds))};
static const uint16_t BLOCKS[][BLOCK] = {initializer(map(initializer, blocks))};
static const uint16_t BLOCK_OF[] = {initializer(block_of)};
"""


def messages() -> str:
    errors = (quoted(glibc.strerror(number)) for number in range(ERROR_NUMBERS))
    signals = (quoted(glibc.strsignal(number)) for number in range(SIGNAL_NUMBERS))
    return f"""\
static const char *const ERRORS[] = {initializer(errors)};
static const char *const SIGNALS[] = {initializer(signals)};
"""


def time_names() -> str:
    return ", ".join(initializer([quoted(glibc.nl_langinfo(item))]) for item in TIME_ITEMS)


locale.setlocale(locale.LC_ALL, "C.UTF-8")
Path("tables").mkdir(exist_ok=True)
Path("tables/messages.h").write_text(messages())
Path("tables/time_names.h").write_text(time_names())
Path("tables/characters.h").write_text(characters())
