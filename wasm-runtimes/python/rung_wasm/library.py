"""Preloads the standard library's common modules, and steers them off calls that they can do
without."""

from __future__ import annotations

import sys
import time

from rung_wasm.climbing import climb, climber

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# They cost a job nothing until it uses them: their pages are shared with the snapshot.
PRELOADED = """_strptime abc argparse array ast asyncio base64 bisect bz2 calendar cmath collections
collections.abc configparser contextlib copy csv dataclasses datetime decimal difflib
encodings.ascii encodings.cp1252 encodings.cp437 encodings.idna encodings.latin_1 encodings.utf_16
encodings.utf_8_sig encodings.unicode_escape enum fnmatch fractions functools glob graphlib gzip
hashlib heapq hmac html html.parser inspect io ipaddress itertools json linecache locale logging lzma
math numbers operator os pathlib pickle platform pprint queue random re secrets shlex shutil sqlite3
statistics string struct subprocess tempfile textwrap threading timeit tomllib traceback types typing
unicodedata unittest urllib.parse uuid warnings weakref xml.etree.ElementTree zipfile zlib
zoneinfo""".split()


def preload(linux: dict[str, Any]) -> None:
    purposes = linux["ssl_purposes"]

    def txt2obj(txt: str, name: bool = False) -> object:
        return purposes.get(txt) or climb("ssl", "a native module")

    vars(sys.modules["_ssl"]).update(txt2obj=txt2obj)
    for name in PRELOADED:
        __import__(name)
    _copy_files_plainly()
    _run_asyncio_without_sockets()
    _climb_for_openssl()


def _copy_files_plainly() -> None:
    """No sendfile, and no extended attributes, which the workspace has in no tier."""
    vars(sys.modules["shutil"]).update(
        _USE_CP_SENDFILE=False, _copyxattr=lambda *paths, **options: None
    )


def _run_asyncio_without_sockets() -> None:
    """The loop's socket pair only lets another thread or a signal wake it, and there are none."""
    import selectors
    from asyncio import selector_events

    class TimersOnly(selectors.SelectSelector):
        def register(self, *args: object, **kwargs: object) -> NoReturn:
            climb("waiting on a descriptor", "a Linux kernel")

        def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
            if timeout is None or timeout > 0:
                time.sleep(3600 if timeout is None else timeout)
            return []

    vars(selectors).update(DefaultSelector=TimersOnly)
    for name in ("_make_self_pipe", "_close_self_pipe", "_write_to_self"):
        setattr(selector_events.BaseSelectorEventLoop, name, lambda loop: None)


def _climb_for_openssl() -> None:
    """The usual digests are built in. The rest of hashlib is OpenSSL's."""
    import hashlib

    built_in = hashlib.new

    def new(name: str, data: Any = b"", **options: Any) -> object:
        if not isinstance(name, str):
            raise TypeError("name must be a string")
        if name.lower() not in hashlib.algorithms_guaranteed:
            climb(f"the digest {name!r}", "OpenSSL")
        return built_in(name.lower(), data, **options)

    derivations = ("pbkdf2_hmac", "scrypt")
    vars(hashlib).update({name: climber(f"hashlib.{name}", "OpenSSL") for name in derivations})
    vars(hashlib).update(new=new, __all__=(*hashlib.__all__, *derivations))
