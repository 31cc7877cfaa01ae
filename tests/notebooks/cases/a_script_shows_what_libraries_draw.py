# {"stderr": "", "outputs": [
#     {"image/png": "iVBOR…"}, {"application/vnd.plotly.v1+json": {"data": [{"y": [1, 2]}]}},
#     {"text/html": "\n<style>…"}, {"text/html": "<b>"}]}
import io

import altair
import IPython
import matplotlib.pyplot as plt
import PIL.Image
import plotly.graph_objects as go
import seaborn
from IPython.display import HTML, display

PIL.Image.new("RGB", (2, 2)).show()
go.Figure(go.Bar(y=[1, 2])).show()
altair.Chart(altair.Data(values=[{"a": 1}])).mark_bar().encode(x="a:Q").show()
display(HTML("<b>"))
assert IPython.get_ipython() is None

# A missing glyph or font would be a warning.
for restyle in (
    lambda: plt.style.use("seaborn-v0_8"),
    seaborn.set_theme,
    plt.rcdefaults,
    lambda: plt.rc("font", family="SimHei"),
    lambda: plt.rcParams.update({"font.family": "sans-serif", "font.sans-serif": ["SimHei"]}),
    lambda: plt.rc("font", family="serif"),
):
    restyle()
    plt.figure(figsize=(2, 1)).text(0, 0, "销售额 日本語 한국어 ไทย Русский −1")
    for form in "png", "svg":
        plt.savefig(io.BytesIO(), format=form)
    plt.close()
