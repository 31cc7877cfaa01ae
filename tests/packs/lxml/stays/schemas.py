import io

from lxml import etree, isoschematron

SCHEMA = (
    """<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="a" type="{}"/></schema>"""
)
VALUES = ["9223372036854775807", "9223372036854775808", "1.5", "P9999999999Y", "3000000000-01-01"]

for kind in "long unsignedLong decimal duration date".split():
    schema = etree.XMLSchema(etree.XML(SCHEMA.format(kind)))
    for value in VALUES:
        print(schema.validate(etree.XML(f"<a>{value}</a>")), schema.error_log)

RULES = """<schema xmlns="http://purl.oclc.org/dsdl/schematron"><pattern><rule context="a">
<assert test="b">no b</assert></rule></pattern></schema>"""
GRAMMAR = '<element name="a" xmlns="http://relaxng.org/ns/structure/1.0"><empty/></element>'
for validator in (
    etree.DTD(io.StringIO("<!ELEMENT a (b)>")),
    etree.RelaxNG(etree.XML(GRAMMAR)),
    isoschematron.Schematron(etree.XML(RULES)),
):
    print(validator.validate(etree.XML("<a><c/></a>")), validator.error_log)
