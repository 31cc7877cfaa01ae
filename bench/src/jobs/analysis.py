import csv
import json
import statistics
from collections import defaultdict


def summarise(path: str, key: str = "region") -> dict[str, dict[str, float]]:
    groups = defaultdict(list)
    with open(path, newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["units"] and not row[key].startswith("#"):
                groups[row[key].strip()].append(int(row["units"]) * float(row["price"]))
    return {
        name: {"total": round(sum(sales), 2), "median": statistics.median(sales)}
        for name, sales in sorted(groups.items(), key=lambda item: -sum(item[1]))
    }


for name, figures in summarise("sales.csv").items():
    print(f"{name:<12} {figures['total']:>10,.2f}", json.dumps(figures, sort_keys=True))
