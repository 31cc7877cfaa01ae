"""The work that stack_rehearsal.py does with a stack's libraries. It touches no file."""

import io
from collections.abc import Callable
from typing import Any

ROWS = 60
TABLE = "date,kind,price,count\n" + "".join(
    f"2024-{row % 12 + 1:02}-{row % 28 + 1:02},{'abc'[row % 3]},{row * 1.5},{row % 7}\n"
    for row in range(ROWS)
)


def _arrays() -> None:
    import numpy as np

    values = np.linspace(0, 1, ROWS).reshape(-1, 3)
    summary = np.array([values.mean(), values.std(), np.median(values), np.sum(values)])
    repr((values, summary.round(2), np.unique(np.arange(ROWS) % 3)))


def _read_table() -> Any:
    import pandas as pd

    return pd.read_csv(io.BytesIO(TABLE.encode()), parse_dates=["date"])


def _frames() -> None:
    frame = _read_table()
    totals = frame.groupby("kind")["price"].sum().sort_values(ascending=False)
    months = frame.groupby(frame["date"].dt.to_period("M"))[["price", "count"]].mean()
    chosen = frame[frame["count"] > 2].dropna().merge(totals.reset_index(), on="kind")
    repr((totals, months.describe().round(1), chosen.head(), frame["kind"].value_counts()))
    frame.groupby("kind").agg({"price": "mean", "count": "max"}).to_csv()


def _charts() -> None:
    import matplotlib.pyplot as plt

    frame = _read_table()
    figure, (bars, lines) = plt.subplots(2, figsize=(4, 4), dpi=30)
    frame.groupby("kind")[["price", "count"]].mean().plot.bar(ax=bars, title="Mean", ylabel="€")
    lines.plot(frame["price"], frame["count"] + 1, marker="o")
    # A logarithmic axis has labels in mathtext, whose grammar is slow to build.
    lines.set_yscale("log")
    plt.tight_layout()
    plt.savefig(io.BytesIO(), bbox_inches="tight")
    plt.close(figure)


# For each set of libraries: what is done if the stack has them all.
EXERCISES: dict[str, Callable[[], None]] = {
    "numpy": _arrays,
    "pandas": _frames,
    "pandas matplotlib": _charts,
}
