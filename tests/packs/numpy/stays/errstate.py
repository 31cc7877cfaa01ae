import numpy as np


def attempt(function, *values):
    try:
        with np.errstate(all="raise"):
            print(function(*map(np.array, values)))
    except FloatingPointError as error:
        print(error)


attempt(np.divide, 1.0, 0.0)
attempt(np.divide, 0.0, 0.0)
attempt(np.multiply, 1e-200, 1e-200)
attempt(np.multiply, 0.0, 1e-200)
attempt(np.exp, -1000.0)
attempt(np.power, 0.0, -1.0)
attempt(np.power, -8.0, 0.5)
attempt(np.divide, 1j, 0j)
with np.errstate(divide="ignore", invalid="call", call=print):
    print(np.array([1.0, 0.0]) / 0)
