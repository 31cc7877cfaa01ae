"""Keeps the image's fonts for other scripts behind whichever font a figure asks for.

The image's `matplotlibrc` lists them too, but a style or a theme replaces that list.
"""

import dataclasses
import functools
from typing import Any

CJK = "WenQuanYi Micro Hei"
# Latin, Greek, Cyrillic, Arabic and Hebrew; Chinese, Japanese and Korean; Devanagari; Thai.
FALLBACKS = ("DejaVu Sans", CJK, "Lohit Devanagari", "Loma")
# The fonts that programs name for Chinese, Japanese and Korean, and that the image lacks.
CJK_NAMES = """AppleGothic, Arial Unicode MS, FangSong, Heiti TC, Hiragino Sans, IPAexGothic, KaiTi,
Malgun Gothic, Meiryo, Microsoft JhengHei, Microsoft YaHei, MS Gothic, NanumGothic,
Noto Sans CJK JP, Noto Sans CJK KR, Noto Sans CJK SC, Noto Sans CJK TC, PingFang SC, SimHei, SimSun,
STHeiti, STSong, WenQuanYi Zen Hei, Yu Gothic"""


def install(font_manager: Any) -> None:
    """Called once matplotlib's module of that name has been imported."""
    find = font_manager.FontManager._find_fonts_by_props
    fonts = font_manager.fontManager.ttflist
    installed = {font.name: font for font in fonts}
    fallbacks = [name for name in FALLBACKS if name in installed]

    @functools.wraps(find)
    def find_with_fallbacks(
        self: Any, prop: Any, fontext: str = "ttf", *args: Any, **options: Any
    ) -> Any:
        paths = find(self, prop, fontext, *args, **options)
        if fontext != "ttf":
            return paths
        return list(dict.fromkeys([*paths, *(path_of(name) for name in fallbacks)]))

    @functools.cache
    def path_of(name: str) -> Any:
        return font_manager.findfont(font_manager.FontProperties(family=[name]))

    font_manager.FontManager._find_fonts_by_props = find_with_fallbacks
    if CJK in installed:
        _add_substitutes(font_manager.FontManager, fonts, installed)


def _add_substitutes(manager_class: Any, fonts: list[Any], installed: dict[str, Any]) -> None:
    """Lets the image's font answer to the usual names, until the job adds a font of that name."""
    names = [name.strip() for name in CJK_NAMES.split(",")]
    substitutes = {
        name: dataclasses.replace(installed[CJK], name=name)
        for name in names
        if name not in installed
    }
    fonts += substitutes.values()
    add = manager_class.addfont

    @functools.wraps(add)
    def addfont(self: Any, path: Any) -> None:
        count = len(self.ttflist)
        add(self, path)
        replaced = [substitutes.get(font.name) for font in self.ttflist[count:]]
        self.ttflist[:] = [font for font in self.ttflist if font not in replaced]

    manager_class.addfont = addfont
