"""Sums made-up sales by region. It needs only the standard library, so it runs in wasm."""

import csv
from collections import defaultdict
from decimal import Decimal

revenue: defaultdict[str, Decimal] = defaultdict(Decimal)
with open("sales.csv", newline="") as file:
    for sale in csv.DictReader(file):
        revenue[sale["region"]] += int(sale["units"]) * Decimal(sale["unit_price"])

for region, total in sorted(revenue.items(), key=lambda item: -item[1]):
    print(f"{region:<6}{total:>10,}  {'#' * int(total / 50)}")
