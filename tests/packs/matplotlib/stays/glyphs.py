import zlib

import numpy as np
from matplotlib import font_manager, ft2font

# FreeType computes in integers, so every font must give the very same pixels and outlines.
for path in sorted({font.fname for font in font_manager.fontManager.ttflist}):
    font = ft2font.FT2Font(path)
    letters = "".join(map(chr, sorted(font.get_charmap())[1::7][:25]))
    digest = 0
    for size, flags in (9, "FORCE_AUTOHINT"), (14, "NO_AUTOHINT"), (120, "DEFAULT"):
        font.set_size(size, 100)
        places = font.set_text(letters, 0, flags=ft2font.LoadFlags[flags])
        font.draw_glyphs_to_bitmap()
        for part in places, font.get_image(), *font.get_path():
            digest = zlib.crc32(np.ascontiguousarray(part), digest)
    print(path, font.face_flags, font.get_width_height(), font.get_sfnt_table("head"), digest)
