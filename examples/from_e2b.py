"""A program for E2B, unchanged. docs/e2b.md has the three variables that point it at rung."""

from e2b_code_interpreter import Sandbox  # type: ignore

with Sandbox.create() as sandbox:
    sandbox.files.write("sales.csv", "region,amount\nnorth,120\nsouth,80\n")
    sandbox.run_code("import csv; rows = list(csv.DictReader(open('sales.csv')))")
    execution = sandbox.run_code("sum(int(row['amount']) for row in rows)")
    print("total:", execution.text)
