"""Runs the body of an XSLT template."""

from lxml import etree

SHEET = """<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform"
    xmlns:crypto="http://exslt.org/crypto" xmlns:date="http://exslt.org/dates-and-times"
    xmlns:math="http://exslt.org/math" xmlns:str="http://exslt.org/strings">
<output method="text"/><template match="/">{}</template></stylesheet>"""


def transform(body: str) -> str:
    return str(
        etree.XSLT(etree.XML(SHEET.format(body)))(etree.XML("<a><b>z</b><b>É</b><b>e</b></a>"))
    )


def value(expression: str) -> str:
    return transform(f'<value-of select="{expression}"/>')
