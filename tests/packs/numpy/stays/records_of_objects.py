import pickle

import numpy as np
from numpy.lib import recfunctions

for align in (False, True):
    kinds = [
        np.dtype("u1,O,i4,O", align=align),
        np.dtype([("a", "u1"), ("b", object), ("c", [("d", object), ("e", "f4")])], align=align),
        np.dtype({"names": ["a", "b"], "formats": ["i2", object]}, align=align),
        np.dtype({"names": ["a", "b"], "formats": [object, "u1"], "offsets": [8, 0]}, align=align),
    ]
    for kind in kinds:
        print(repr(kind), kind.itemsize, kind.alignment, dict(kind.fields), kind.str)
try:
    np.dtype({"names": ["a", "b"], "formats": [object, "u1"], "offsets": [0, 6]})
except TypeError as error:
    print(error)

names = np.array(["Cy", "Ada", "Bo"], object)
people = np.rec.fromarrays([[3, 36, 7], names, [0.9, 1.7, 1.2]], names="age,name,height")
print(repr(people), people.nbytes, people.strides, people.name.strides, people[1].name)
print(np.sort(people, order="name").tolist(), people[["height", "name"]].dtype)
print(np.concatenate([people, people[::-1]]), people == people[1], np.zeros(2, people.dtype))
print(
    recfunctions.drop_fields(people, "age"), recfunctions.repack_fields(people[["name", "height"]])
)
stored = pickle.dumps(people)
print(stored.hex(), pickle.loads(stored))
