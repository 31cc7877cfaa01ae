"""Makes Pillow's C, in the folder argv[1], answer as on x86-64 Linux, or climb."""

import sys
from pathlib import Path

from edits import apply
from widen import TWINS, widen_files

TOO_LARGE = 'rung_climb("an image this large needs 64 bits");'
# The image has a later libjpeg-turbo, which reads more kinds of file and words its errors anew.
JPEG_ERRORS = [
    (r"\bsetjmp\(.*buffer\)", "0", 1),
    (r"\blongjmp\(.*", "rung_unusual_jpeg();", 1),
]
# wasm checks a function's type at each indirect call, and CPython gives a method two arguments.
METHOD = (
    r"^(?!\w*dealloc|image_length)(\w+\((?!Py)\w+Object \*\w+)(?=\) \{)",
    r"\1, PyObject *unused",
)

EDITS = {
    "_imagingft.c": [(*METHOD, 2)],
    "encode.c": [(*METHOD, 1)],
    "_imaging.c": [
        (*METHOD, 8),
        (r'(?=PyErr_SetString.*"blocks_max is too large")', TOO_LARGE, 1),
        (r"(?=return PyErr_NoMemory)", TOO_LARGE, 1),
    ],
    "map.c": [(r"(?=PyErr_SetString\(PyExc_MemoryError)", TOO_LARGE, 2)],
    "libImaging/Effects.c": [(r"\brand\(\)", "rung_rand()", 4)],
    "libImaging/JpegDecode.c": JPEG_ERRORS,
    "libImaging/JpegEncode.c": [*JPEG_ERRORS, (r".*output_message\)\(cinfo\);", "", 1)],
}


def main() -> None:
    apply(sys.argv[1], EDITS)
    folder = Path(sys.argv[1])
    twins = {word: twin for word, twin in TWINS.items() if word != "PySlice_GetIndicesEx"}
    twins["PyLong_AS_LONG"] = TWINS["PyLong_AsLong"]
    widen_files([*folder.glob("*.c"), *folder.glob("libImaging/*")], twins)


if __name__ == "__main__":
    main()
