"""Makes FreeType, in the folder argv[1], compute as Debian's build for x86-64 does, or climb."""

import sys
from pathlib import Path

from edits import apply
from widen import widen_files

X86 = r"(?<=defined\( )__x86_64__", "__wasm__"
OTHER_FORMAT = 'rung_climb("a font that is not plain TrueType or OpenType needs all of FreeType");'
COLOUR = 'rung_climb("a font with pictures in it needs all of FreeType");'

EDITS = {
    # x86-64 has routines of its own for fixed-point products. They are plain C, and overflow in
    # their own way.
    "include/freetype/internal/ftcalc.h": [(*X86, 1)],
    "src/truetype/ttinterp.c": [(*X86, 2)],
    # A compressed font then fails to open, as one of a format that has no driver here does.
    "include/freetype/config/ftoption.h": [(r"^#define FT_CONFIG_OPTION_USE_(LZW|ZLIB)$", "", 2)],
    "src/base/ftobjs.c": [
        (r"Fail3:", f"Fail3: if (FT_ERR_NEQ(error, Cannot_Open_Resource)) {OTHER_FORMAT}", 1),
        (r"(?<=FT_SVG_Document  document = NULL;)", COLOUR, 1),
    ],
    "src/sfnt/ttsbit.c": [
        (r"^#ifdef FT_CONFIG_OPTION_USE_PNG\n(?= +(loader|error) =)", rf"{COLOUR}\n\g<0>", 2)
    ],
    # Where a file cannot be mapped, FreeType reads all of it.
    "builds/unix/ftsystem.c": [
        (r"#include <sys/mman.h>", "#define MAP_FAILED NULL", 1),
        (r"\bmmap\( NULL,[^;]*", "MAP_FAILED", 1),
        (r"\bmunmap\( \(MUNMAP.*", "", 1),
        (r"(?<=return )(malloc\( |realloc\( block, )(\w+)", r"\1rung_size( \2 )", 2),
    ],
}


def main() -> None:
    apply(sys.argv[1], EDITS)
    folder = Path(sys.argv[1])
    used = "autofit base cff psaux pshinter psnames raster sfnt smooth truetype".split()
    widen_files(path for name in used for path in (folder / "src" / name).iterdir())
    widen_files([*folder.glob("include/**/*.h"), folder / "builds/unix/ftsystem.c"])


if __name__ == "__main__":
    main()
