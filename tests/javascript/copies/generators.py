"""A session's first cell. `draw()` gives what must differ between copies, and what must not."""

import copy
import os
import random
import tempfile

unseeded, seeded = random.Random(), random.Random(1)
own = {
    "Random": unseeded.random,
    "gauss": random.Random().gauss,
    "tempfile": lambda: os.path.basename(tempfile.mktemp()),
}
shared = {"Random(1)": seeded.random, "copy": copy.deepcopy(random.Random(2)).random}


def add_native():
    import ssl

    import numpy

    generator = numpy.random.default_rng()
    own["ssl"] = lambda: ssl.RAND_bytes(8).hex()
    own["default_rng"] = generator.random
    own["spawn"] = lambda: generator.spawn(1)[0].random()
    own["RandomState"] = numpy.random.RandomState().normal
    shared["default_rng(1)"] = numpy.random.default_rng(1).random


def draw():
    for kind, sources in ("own", own), ("shared", shared):
        for name, source in sources.items():
            print(kind, name, source())
