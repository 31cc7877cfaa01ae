# reason: zlib
from lxml import etree

etree.ElementTree(etree.Element("a")).write("a.xml.gz", compression=9)
print(etree.parse("a.xml.gz").getroot().tag)
