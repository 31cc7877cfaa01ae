from lxml import etree

etree.fromstring("<a><b></a>")
