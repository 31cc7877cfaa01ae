import numpy as np

for source in (
    "np.arange(3)[10**10]",
    "np.ones((2, 3)) + np.ones(4)",
    "np.ones(6).reshape(4, 2)",
    "np.ones((2, 3)) @ np.ones((4, 5))",
    "np.dot(np.ones(2), np.ones(3))",
    "np.int8(300)",
    "np.concatenate([np.ones((1, 2)), np.ones((1, 3))])",
    "np.array([1], int) + 2**70",
    "np.ones(3)[[True, False]]",
    "np.array([[1], [2, 3]])",
    "np.linalg.inv(np.zeros((2, 2)))",
    "np.ones(3).sum(axis=2)",
    "np.zeros(-1)",
    "np.frombuffer(b'abc', 'i2')",
    "np.uint64(-1)",
    "np.loadtxt(['1 2', '3'])",
    "np.loadtxt(['1 x'])",
    "np.random.randint(5, 2)",
):
    try:
        eval(source)
    except Exception as error:
        print(type(error).__name__, error)
np.ones(3)[5]
