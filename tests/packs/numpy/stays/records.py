import numpy as np
from numpy.lib import recfunctions

people = np.array(
    [("Ada", 36, 1.7), ("Bo", 7, 1.2)], [("name", "U5"), ("age", int), ("height", "f4")]
)
print(
    repr(people), people.dtype.itemsize, np.sort(people, order="age"), people.view(np.recarray).age
)
print(
    np.dtype("u1,l,f4", align=True),
    people[["name", "age"]].tolist(),
    memoryview(people["age"]).format,
)
print(recfunctions.append_fields(people, "id", [1, 2], usemask=False))
