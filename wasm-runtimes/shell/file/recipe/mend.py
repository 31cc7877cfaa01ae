"""Makes file climb for a look inside compressed files, which takes the image's libraries."""

from edits import apply

apply(
    "file",
    {"src/file.c": [(r"flags \|= MAGIC_COMPRESS\b.*;", '__rung_climb("file -z needs Linux");', 2)]},
)
