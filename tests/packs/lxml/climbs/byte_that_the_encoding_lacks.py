# reason: iconv
from lxml import html

print(html.tostring(html.fromstring(b'<meta charset="windows-1252"><p>a\x81b')))
