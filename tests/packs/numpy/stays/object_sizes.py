import pickle

import numpy as np

words = np.array([["a", "b", None], [1, 2.5, ()]], object)
print(words.itemsize, words.nbytes, words.dtype.itemsize, words.dtype.alignment)
print(words.strides, words.T.strides, words[:, ::-2].__array_interface__["strides"])
print(pickle.dumps(words).hex(), np.dtype(object).__reduce__())
text = np.array(["x", "y"], np.dtypes.StringDType())
print(text.itemsize, text.nbytes, text.strides)

rng = np.random.default_rng(3)
for kind in (object, "T"):
    letters = np.array(list("abcdefghijkl"), kind)
    rng.shuffle(letters[::2])
    np.random.RandomState(3).shuffle(letters)
    print(letters, rng.permutation(letters), rng.permuted(letters.reshape(3, 4), axis=0))
