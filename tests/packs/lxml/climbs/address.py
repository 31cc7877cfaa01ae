# reason: socket
from lxml import etree

try:
    etree.parse("http://127.0.0.1:9/a.xml", etree.XMLParser(no_network=False))
except OSError as error:
    print(error)
