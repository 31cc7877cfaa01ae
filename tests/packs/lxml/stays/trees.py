import copy
import io
import os

from lxml import etree, objectify, sax
from lxml.builder import E

print(etree.LXML_VERSION, etree.LIBXML_VERSION, etree.LIBXSLT_VERSION, etree.ICONV_COMPILED_VERSION)
root = E.shop(*(E.item(f"é{n}€😀", id=str(n), price=str(n * 1.1)) for n in range(5)))
root.append(etree.fromstring('<p:x xmlns:p="urn:p"><![CDATA[a<b]]><!--c--><?d e?></p:x>'))
print(etree.tostring(root, pretty_print=True), etree.tostring(copy.deepcopy(root), method="c14n"))
for path in "sum(//@price)", "//item[last()]/text()", "string(1 div 3)", "string(2147483648 * 1e9)":
    print(root.xpath(path))
print(
    root.findall("item[@id='2']")[0].attrib, root[:2:-1][0].tag, hash(etree.QName("a")) == hash("a")
)

os.umask(0o077)
root.getroottree().write("shop.xml", encoding="utf-8", xml_declaration=True)
print(oct(os.stat("shop.xml").st_mode), etree.parse("shop.xml").docinfo.URL)
print([(event, it.tag, it.sourceline) for event, it in etree.iterparse("shop.xml", ["start"])])
with etree.xmlfile(file := io.BytesIO()) as out, out.element("a", b="1"):
    out.write(root[0])
print(file.getvalue())
handler = sax.ElementTreeContentHandler()
sax.saxify(root[1], handler)
print(etree.tostring(handler.etree))
order = objectify.fromstring("<order><count>9000000000</count><price>2.5</price></order>")
print(order.count * order.price, hash(order.count), objectify.dump(order))
