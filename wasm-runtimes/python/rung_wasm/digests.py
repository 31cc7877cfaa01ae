"""OpenSSL's `_hashlib`, with CPython's own code for the usual digests. The rest of it climbs."""

from __future__ import annotations

import sys

import _rung
from rung_wasm.climbing import climb
from rung_wasm.shadows import as_builtin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# Each of CPython's modules, and its digests.
BUILT_IN = {
    "_md5": "md5",
    "_sha1": "sha1",
    "_sha2": "sha224 sha256 sha384 sha512",
    "_sha3": "sha3_224 sha3_256 sha3_384 sha3_512 shake_128 shake_256",
}


def install(linux: dict[str, Any]) -> None:
    """Must run before `hashlib` is imported."""
    module = __import__("_hashlib")
    makers = {
        name: getattr(__import__(source), name)
        for source, names in BUILT_IN.items()
        for name in names.split()
    }
    for name, make in makers.items():
        _rung.rename_digest(type(make()), "HASHXOF" if name.startswith("shake") else "HASH")

    def new(name: str, *data: object, **options: object) -> object:
        if type(name) is not str or name.lower() not in makers:
            climb(f"the digest {name!r}", "OpenSSL")
        return makers[name.lower()](*data, **options)

    def decline(*arguments: object, **options: object) -> NoReturn:
        """`hmac` then does the work itself."""
        if sys._getframe(1).f_globals.get("__name__") != "hmac":
            climb("OpenSSL's HMAC", "a native module")
        raise module.UnsupportedDigestmodError

    functions = {f"openssl_{name}": make for name, make in makers.items()}
    functions.update(new=new, hmac_new=decline, hmac_digest=decline, get_fips_mode=lambda: 0)
    functions.update(compare_digest=__import__("_operator")._compare_digest)
    for name, function in functions.items():
        doc = linux["modules"]["_hashlib"][name][1]
        setattr(module, name, as_builtin(function, "_hashlib", name, doc))
    vars(module).update(openssl_md_meth_names=frozenset(linux["digests"]))
