from bs4 import BeautifulSoup

page = """<table id=t><tr><th>City<th>People</tr><tr><td><a href="/o">Oslo</a></td><td>709</td></tr>
<tr class="x"><td><a href="/z">Zürich</a></td><td>443</td></tr></table>"""
soup = BeautifulSoup(page.encode(), "html.parser")
print([(link.text, link["href"]) for link in soup.select("#t td > a")])
print(soup.find("tr", class_="x").prettify(), soup.original_encoding)
