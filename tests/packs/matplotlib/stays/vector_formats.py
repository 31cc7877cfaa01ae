import os

import matplotlib.pyplot as plt
from matplotlib.backends.backend_pdf import PdfPages

os.environ["SOURCE_DATE_EPOCH"] = "0"
plt.rcParams["svg.hashsalt"] = "fixed"
plt.bar(["一", "two", "три"], [3, 1, 2], hatch="o")
plt.plot([0, 1, 2], [1, 3, 2], "s--", label=r"$x^2$")
plt.legend()
for suffix in "svg", "pdf", "eps":
    plt.savefig(f"chart.{suffix}", bbox_inches="tight")
with plt.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
    plt.savefig("words.svg")
    with PdfPages("pages.pdf") as pages:
        pages.savefig()
        pages.savefig()
