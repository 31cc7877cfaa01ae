"""`setlocale` as glibc answers it, for C and C.UTF-8. WASI's takes any name."""

import sys

from rung_wasm.climbing import climb

# By number. glibc has nothing at LC_ALL's.
CATEGORIES = """CTYPE NUMERIC TIME COLLATE MONETARY MESSAGES ALL PAPER NAME ADDRESS TELEPHONE
MEASUREMENT IDENTIFICATION""".split()
CTYPE, ALL = 0, 6
KNOWN = {"": "C.UTF-8", "C": "C", "POSIX": "C", "C.UTF-8": "C.UTF-8"}


def install() -> None:
    __import__("_locale")
    module = vars(sys.modules["_locale"])
    wasi_setlocale = module["setlocale"]
    current = {f"LC_{name}": "C" for name in CATEGORIES if name != "ALL"} | {"LC_CTYPE": "C.UTF-8"}

    def setlocale(category: int, locale: str | None = None, /) -> str:
        if category not in range(len(CATEGORIES)):
            climb(f"the locale category {category!r}", "Linux's C library")
        keys = list(current) if category == ALL else [f"LC_{CATEGORIES[category]}"]
        if locale is not None:
            listed = dict(part.partition("=")[::2] for part in str(locale).split(";"))
            wanted = listed if list(listed) == keys else dict.fromkeys(keys, locale)
            if not KNOWN.keys() >= set(wanted.values()):
                climb(f"the locale {locale!r}", "Linux's C library")
            current.update((key, KNOWN[name]) for key, name in wanted.items())
            wasi_setlocale(CTYPE, current["LC_CTYPE"])
        if len({current[key] for key in keys}) == 1:
            return current[keys[0]]
        return ";".join(map("=".join, current.items()))

    module["setlocale"] = setlocale
