"""What pandas needs in wasm beside its compiled code, and what of it is preloaded."""

from rung_pandas import arrow, sizes

__all__ = ["PRELOADED", "arrow", "sizes"]

# What pandas imports on first use, beyond what every tier's stack has.
PRELOADED = """pandas.io.formats.excel pandas.io.formats.style pandas.io.formats.xml
pandas.tseries.holiday tabulate xlsxwriter""".split()
