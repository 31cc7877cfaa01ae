# reason: iconv
from lxml import etree

print(etree.tostring(etree.XML(f"<a>個{'é' * 90000}</a>"), encoding="cp1252")[:70])
