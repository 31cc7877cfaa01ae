"""A granted module, whose imports no job's source shows."""

import pandas as pd


def total(numbers: list[int]) -> int:
    return int(pd.Series(numbers).sum())
