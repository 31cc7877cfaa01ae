import random

from lxml import etree, html
from lxml.html import diff

PIECES = """<p> </p> <b> </i> <table> <td> <tr> </table> <li> <br/> <a href='é b'> <a b=c b> <main>
<script> </script> <title> <body> </html> <!-- --> <!x> <![CDATA[ ]]> <?a < > & &amp &#x0; &copy;
text é € 😀 <meta\tcharset=utf-8> <!doctype\thtml> <option> <svg:g/> \0""".replace("\n", " ").split(
    " "
)

choose = random.Random(1).choices
for _ in range(300):
    text = "".join(choose(PIECES, k=8))
    for source in text, text.encode():
        parser = html.HTMLParser()
        try:
            print(html.tostring(html.document_fromstring(source, parser)))
        except (etree.LxmlError, UnicodeError) as error:
            print(repr(error))
        print(ascii([(it.message, it.line, it.column) for it in parser.error_log]))
print(diff.htmldiff("<p>one two</p>", "<p>one <b>three</b></p>"))
