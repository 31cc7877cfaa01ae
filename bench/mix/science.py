# numpy, pandas and their like. Each cell is a job of its own: see docs/benchmark.md.

# %% solve a system with numpy
import numpy as np
a = np.array([[4.0, 1, 2], [1, 5, 1], [2, 1, 6]])
print(np.linalg.solve(a, [7, 8, 9]).round(5), np.linalg.eigvalsh(a).round(5))

# %% take percentiles of latencies
import numpy as np
latency = np.random.default_rng(5).lognormal(3, 0.6, 10_000)
print(np.percentile(latency, [50, 95, 99]).round(2), (latency > 60).mean())

# %% find a signal's frequency
import numpy as np
t = np.arange(1024) / 512
spectrum = np.abs(np.fft.rfft(np.sin(2 * np.pi * 50 * t) + 0.4 * np.sin(2 * np.pi * 120 * t)))
print(np.fft.rfftfreq(1024, 1 / 512)[np.argsort(spectrum)[-2:]])

# %% fit a parabola
import numpy as np
fit = np.polyfit([0, 1, 2, 3, 4], [1.1, 5.8, 8.2, 7.9, 5.1], 2)
print(fit.round(3), np.sort(np.roots(fit)).round(3))

# %% rank embeddings by cosine
import numpy as np
vectors = np.random.default_rng(0).normal(size=(200, 32))
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
print(np.argsort(-vectors @ vectors[17])[:5])

# %% cluster points by k-means
import numpy as np
np.random.seed(2)
points = np.vstack([np.random.randn(60, 2) + c for c in ([0, 0], [6, 1], [3, 7])])
centres = points[[0, 70, 140]]
for _ in range(10):
    nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
    centres = np.array([points[nearest == k].mean(0) for k in range(3)])
print(centres.round(2), np.bincount(nearest))

# %% check a softmax
import numpy as np
logits = np.array([[2, 1, 0.1], [1000, 1001, 999]], dtype=np.float32)
e = np.exp(logits - logits.max(axis=1, keepdims=True))
print(np.array2string(e / e.sum(axis=1, keepdims=True), precision=3), e.dtype)

# %% find the worst drawdown
import numpy as np
prices = np.array([100, 104, 99, 108, 91, 95, 112, 106])
fall = 1 - prices / np.maximum.accumulate(prices)
print(fall.argmax(), f"{fall.max():.1%}", np.diff(prices), np.convolve(prices, np.ones(3) / 3, "valid").round(1))

# %% save and load an array
import numpy as np
grid = np.arange(24).reshape(2, 3, 4)
np.savez_compressed("grid.npz", grid=grid.transpose(2, 0, 1))
back = np.load("grid.npz")["grid"]
print(back.shape, back.dtype, np.einsum("ijk->j", back))

# %% bootstrap a confidence interval
import numpy as np
sample = np.array([12.1, 9.8, 11.4, 14.0, 10.2, 13.3, 9.1, 12.7])
means = np.random.default_rng(9).choice(sample, (2000, sample.size)).mean(axis=1)
print(np.quantile(means, [0.025, 0.975]).round(2), sample.std(ddof=1).round(3))

# %% describe a data frame
import io
import pandas as pd
frame = pd.read_csv(io.StringIO("city,temp,rain\nOslo,4.5,\nRome,16.1,2\nLima,19.0,0\nPune,27.3,11"))
print(frame.describe().round(2), frame.isna().sum(), sep="\n")

# %% group and aggregate with pandas
import pandas as pd
sales = pd.DataFrame({"shop": list("aabbc"), "units": [3, 4, 1, 8, 2], "price": [2.0, 2.5, 9.0, 7.5, 4.0]})
print(sales.assign(revenue=sales.units * sales.price).groupby("shop").agg(total=("revenue", "sum"), orders=("units", "size")))

# %% resample a time series
import pandas as pd
load = pd.Series(range(96), pd.date_range("2024-01-01", periods=96, freq="h"))
print(load.resample("D").mean().pct_change().round(3))

# %% reconcile two ledgers
import pandas as pd
ours, theirs = pd.DataFrame({"id": [1, 2, 3], "sum": [10, 20, 30]}), pd.DataFrame({"id": [2, 3, 4], "sum": [20, 33, 40]})
both = ours.merge(theirs, on="id", how="outer", indicator=True)
print(both[both.sum_x != both.sum_y].to_string(index=False))

# %% clean a messy column
import pandas as pd
raw = pd.DataFrame({"name": [" ann ", "BO", "Ann", None], "paid": ["$1,200", "n/a", "$1,200", "$7"]})
raw["name"] = raw.name.str.strip().str.title()
raw["paid"] = pd.to_numeric(raw.paid.str.replace(r"[$,]", "", regex=True), errors="coerce")
print(raw.dropna(subset="name").drop_duplicates().to_json(orient="records"))

# %% cross-tabulate a survey
import pandas as pd
ages = pd.cut(pd.Series([19, 25, 37, 44, 52, 68, 31, 59]), [0, 30, 50, 99], labels=["young", "middle", "older"])
print(pd.crosstab(ages, pd.Series(list("yynynnyn"), name="agrees"), margins=True))

# %% plot a curve
import matplotlib.pyplot as plt
figure, axes = plt.subplots(figsize=(4, 3))
axes.semilogy(range(10), [2**n for n in range(10)], marker="o", label="users")
axes.legend()
figure.savefig("growth.png", dpi=80)
print(plt.imread("growth.png").shape)

# %% run a t-test
from scipy import stats
result = stats.ttest_ind([5.1, 4.9, 5.6, 5.8, 6.0], [6.2, 6.8, 5.9, 7.1, 6.6], equal_var=False)
print(round(result.statistic, 3), round(result.pvalue, 4))

# %% plan production by linear programming
from scipy.optimize import linprog
plan = linprog([-30, -45], A_ub=[[2, 4], [3, 2]], b_ub=[100, 90])
print(plan.x.round(2), round(-plan.fun))

# %% integrate symbolically
import sympy as sp
x = sp.symbols("x")
print(sp.integrate(x * sp.exp(-x), x), sp.solve(x**3 - 7 * x + 6), sp.limit(sp.sin(x) / x, x, 0))

# %% make a thumbnail
from PIL import Image, ImageDraw
image = Image.new("RGB", (640, 400), "white")
ImageDraw.Draw(image).ellipse((120, 40, 520, 360), fill="teal")
image.thumbnail((128, 128))
image.save("thumb.jpg")
print(image.size, image.getpixel((64, 40)))

# %% scrape a table with XPath
from lxml import html
page = html.fromstring("<table><tr><th>Item<th>Cost<tr><td>Tea<td>3<tr class=sale><td>Jam<td>4</table>")
print([row.xpath("td/text()") for row in page.xpath("//tr[td]")], page.xpath("//tr[@class='sale']/td[1]/text()"))
