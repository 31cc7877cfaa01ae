from bs4 import BeautifulSoup

PAGE = "<title>Café</title><ul><li class=a>one<li><a href=/2>two</ul><table><td>1<td>2"
for source in PAGE, PAGE.encode(), PAGE.encode("cp1252"):
    soup = BeautifulSoup(source, "lxml")
    print(soup.original_encoding, soup, soup.select("li.a"), soup.get_text("|"))
print(BeautifulSoup(PAGE).builder.NAME, BeautifulSoup("<a><b>1</b><b>", "xml").prettify())
