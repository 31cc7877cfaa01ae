import csv
import io
import json
import re

lines = [f'{n},"user{n}@host{n % 3}.test",{n * 7 % 20}.50' for n in range(30)]
totals: dict[str, float] = {}
for row in csv.DictReader(io.StringIO("\n".join(["id,email,amount", *lines]))):
    if match := re.search(r"@(\w+)\.", row["email"]):
        totals[match[1]] = totals.get(match[1], 0) + float(row["amount"])
print(json.dumps(json.loads(json.dumps(totals)), sort_keys=True))
# Prints {"host0": 50.0, "host1": 120.0, "host2": 110.0}
