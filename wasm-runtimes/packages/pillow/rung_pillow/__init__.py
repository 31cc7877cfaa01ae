"""Gives Pillow the names of all that its wheel has, so that using what is not built here climbs."""

import functools
import io
import os
import stat
from typing import Any

from rung_wasm import optional
from rung_wasm.adapting import after
from rung_wasm.climbing import climber

PRELOADED = [f"PIL.Image{it}" for it in "Chops Color Draw Enhance Filter Font Ops".split()]

# The functions of the wheel's core that rest on a library, each with the library's name.
UNBUILT = {
    "grabscreen_x11": "XCB",
    "jpeg2k_decoder": "OpenJPEG",
    "jpeg2k_encoder": "OpenJPEG",
    "libtiff_decoder": "libtiff",
    "libtiff_encoder": "libtiff",
}
# What the wheel's core says of its libraries. It was compiled with zlib-ng's headers, but runs on
# the image's zlib, which is CPython's.
FEATURES = {
    "HAVE_XCB": True,
    "HAVE_ZLIBNG": True,
    "jp2klib_version": "2.5.3",
    "libtiff_support_custom_tags": True,
    "libtiff_version": "LIBTIFF, Version 4.7.0\n"
    "Copyright (c) 1988-1996 Sam Leffler\n"
    "Copyright (c) 1991-1996 Silicon Graphics, Inc.",
    "zlib_ng_version": "2.2.4",
}

# Their plugins import these, and Pillow loads every plugin for a file that it does not know.
optional.stand_in_for("PIL._avif", "PIL._webp")


@after("PIL._imaging")
def _complete_core(core: Any) -> None:
    vars(core).update(FEATURES)
    for name, library in UNBUILT.items():
        setattr(core, name, climber(f"Pillow's {name}", library))


@after("PIL.PdfParser")
def _save_new_pdf_without_mmap(module: Any) -> None:
    """Pillow maps the file that it is to write. It expects that to fail for an empty one."""
    real = module.PdfParser.get_buf_from_file

    @functools.wraps(real)
    def get_buf_from_file(file: Any) -> object:
        if isinstance(file, io.BufferedRandom):
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size == 0:
                return b""
        return real(file)

    module.PdfParser.get_buf_from_file = staticmethod(get_buf_from_file)
