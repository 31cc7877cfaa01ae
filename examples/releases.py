# How long each Debian release took to make. The data is Debian's own, from distro-info-data:
#
#   rung run -v --cells --file /usr/share/distro-info/debian.csv --out charts examples/releases.py

# %% Read it, in wasm. Its rows are ragged, and some releases are still to come.
import csv
import statistics
from dataclasses import dataclass
from datetime import date


@dataclass
class Release:
    name: str
    begun: date
    released: date

    @property
    def months(self) -> float:
        return (self.released - self.begun).days / 30.44


with open("debian.csv", newline="") as file:
    rows = list(csv.DictReader(file))
releases = [
    Release(row["codename"], *map(date.fromisoformat, (row["created"], row["release"])))
    for row in rows
    if row["release"]
]

# %% Explore it, still in wasm.
typical = statistics.median(release.months for release in releases)
slowest = max(releases, key=lambda release: release.months)
print(f"{len(releases)} releases took {typical:.0f} months as a rule; {slowest.name} took longest")

# %% pandas runs in wasm too. Without the data pack, the session climbs, with its variables.
import pandas  # noqa: E402

table = pandas.DataFrame({"months": [release.months for release in releases]})
table.index = [release.name for release in releases]
print(table.nlargest(3, "months").round(1))

# %% Save a chart.
axes = table.plot.bar(legend=False, ylabel="months in the making", title="Debian releases")
axes.axhline(typical, color="grey", linestyle="--")
axes.figure.savefig("releases.png", bbox_inches="tight")
