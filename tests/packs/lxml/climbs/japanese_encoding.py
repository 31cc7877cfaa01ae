# reason: iconv
from lxml import etree

try:
    print(etree.tostring(etree.XML("<a>収入</a>"), encoding="shift_jis"))
except LookupError:
    print("hidden")
