"""Pictures to work on, and a short name for any bytes."""

import hashlib
import io
import random
from typing import Any

from PIL import Image


def photo(width: int = 97, height: int = 61) -> Image.Image:
    """Smooth in two bands, and noise in the third."""
    size = width, height
    noise = Image.frombytes("L", size, random.Random(1).randbytes(width * height))
    slope = Image.linear_gradient("L").resize(size)
    return Image.merge("RGB", [slope, Image.radial_gradient("L").resize(size), noise])


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def opened(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data))


def digest(item: Image.Image | bytes) -> str:
    if isinstance(item, bytes):
        return f"{len(item)}:{hashlib.sha256(item).hexdigest()[:16]}"
    return f"{item.mode} {item.size} {digest(item.tobytes() + bytes(item.getpalette() or []))}"
