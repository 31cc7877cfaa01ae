import pickle

import numpy as np

words = np.array([["a", "b", None], [1, 2.5, ()]], object)
print(words.itemsize, words.nbytes, words.dtype.itemsize, words.dtype.alignment)
print(words.strides, words.T.strides, words[:, ::-2].__array_interface__["strides"])
print(pickle.dumps(words).hex(), np.dtype(object).__reduce__())
text = np.array(["x", "y"], np.dtypes.StringDType())
print(text.itemsize, text.nbytes, text.strides)
