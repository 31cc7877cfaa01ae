import os

from lxml import etree

LAUGHS = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(9))
DOCUMENTS = [
    *("", "text", "<a>", "<a><b></a>", "<a b=1/>", "<a>&nbsp;</a>", "<p:a/>", b"<a>\xff</a>"),
    "<a>" * 300 + "</a>" * 300,
    f'<!DOCTYPE r [<!ENTITY a0 "ha">{LAUGHS}]><r>&a9;</r>',
    '<!DOCTYPE r [<!ENTITY x SYSTEM "empty.xml">]><r>&x;</r>',
]

open("empty.xml", "w").close()
os.mkdir("folder")
attempts = [(etree.fromstring, it) for it in DOCUMENTS]
attempts += [(etree.parse, it) for it in ("absent.xml", "empty.xml", "folder")]
attempts += [(etree.XPath, "//a["), (etree.Element, "1 a")]
attempts += [(etree.ElementTree(etree.Element("a")).write, it) for it in ("absent/a.xml", "folder")]
for function, argument in attempts:
    try:
        print(function(argument))
    except Exception as error:
        print(ascii(error))
