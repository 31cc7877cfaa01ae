from lxml import etree

SINGLE_BYTE = """latin1 iso-8859-1 ISO8859-1 iso-8859-2 iso-8859-5 iso-8859-9 iso-8859-15
koi8-r cp1250 cp1251 cp1252 windows-1250 windows-1251 windows-1252""".split()

root = etree.Element("a")
for encoding in [*SINGLE_BYTE, "utf8", "utf-16", "ascii", "UTF-32LE"]:
    letters = (
        bytes(range(128, 256)).decode(encoding, "ignore") if encoding in SINGLE_BYTE else "é个😀"
    )
    root.text = letters * 500
    data = etree.tostring(root, encoding=encoding, xml_declaration=True)
    print(encoding, len(data), data[-140:], etree.fromstring(data).text == root.text)

for encoding in "ISO-10646-UCS-4", "latin-1", "utf-8-sig", "utf_8", "UCS-4":
    try:
        print(etree.tostring(etree.XML("<a>é</a>"), encoding=encoding))
    except LookupError as error:
        print(error)
