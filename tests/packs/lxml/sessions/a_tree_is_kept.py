from lxml import etree

root = etree.XML("<a><b>1</b></a>")
child = root[0]
# %% by replay
open("/proc/version").close()
child.text = "2"
print(etree.tostring(root))
