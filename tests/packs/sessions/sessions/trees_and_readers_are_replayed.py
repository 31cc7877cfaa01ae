import io

import lxml.html
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from lxml import etree
from PIL import Image

etree.register_namespace("own", "urn:own")
root = etree.fromstring("<a>\n<b x='1'><![CDATA[<]]></b></a>", etree.XMLParser(strip_cdata=False))
child, texts = root[0], root.xpath("//b/text()")
page = lxml.html.fromstring("<p>one<br>two").getroottree()
pixels = np.zeros((2, 2), "u1")
image = Image.fromarray(pixels)
chunks = pd.read_csv(io.StringIO("a\n1\n2\n3\n"), chunksize=1)
first = next(chunks)
rows = pd.DataFrame({"a": [1, 2], "b": ["x", None]}).iterrows()
next(rows)
styled = first.style.format("{:.2f}").set_uuid("id")
figure, axes = plt.subplots(dpi=30)
lines = axes.contour([[0, 1], [1, 2]])
figure.savefig(io.BytesIO(), format="pdf")
# %% by replay
open("/proc/version").close()
etree.SubElement(child, "{urn:own}c")
pixels[0] = 7
print(etree.tostring(root), child.sourceline, texts[0].getparent() is child, etree.tostring(page))
print(list(image.getdata()), first, next(chunks), next(rows), styled.to_html(), lines.levels)
figure.set_size_inches(2, 2)
print(axes.transData.transform([1, 1]))
