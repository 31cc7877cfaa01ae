import io
import sys

import pandas as pd

TEXT = """id,big,price,when,name,flag
1,9223372036854775807,0.1,2024-01-31,"Zoë, ""Z""\",true
2,-4294967297,1.2345678901234567e-300,2024-02-29,,false
3,4294967296,1.7976931348623157e308,,NA,true
"""


def read(text: str = TEXT, **options):
    return pd.read_csv(io.StringIO(text), **options)


frame = read(parse_dates=["when"])
print(frame, frame.dtypes, sep="\n")
for precision in "high", "legacy", "round_trip":
    print([it.hex() for it in read(float_precision=precision, nrows=2).price])
for rows in 2, 2**32 + 1, sys.maxsize:
    print(len(read(nrows=rows)), len(read(nrows=rows, low_memory=False)))
print([len(it) for it in read(chunksize=2)], read(skiprows=lambda row: row == 2).id.tolist())
print(read(engine="python", sep=None).equals(read()), read(dtype="category").dtypes.tolist())
print(read(dtype_backend="numpy_nullable").dtypes.tolist())
print(read("a\n18446744073709551615\n").dtypes.a, read("a\n18446744073709551616\n").dtypes.a)
print(read("a;b\n1.234,5;x\n", sep=";", decimal=",", thousands="."))
for bad in "a,b\n1,2\n1,2,3,4\n", 'a\n"open\n', "":
    try:
        read(bad)
    except ValueError as error:
        print(repr(error))

frame.to_csv("plain.csv")
frame.to_csv("packed.csv.gz", index=False, compression={"method": "gzip", "mtime": 0})
print(pd.read_csv("packed.csv.gz").shape, pd.read_fwf(io.StringIO("a  b\n1  2.5\n")))
