class Cached:
    """Works its hash out once, as many immutable classes do."""

    def __init__(self, *parts):
        self.parts = parts
        self.hash = hash(parts)

    def __hash__(self):
        return self.hash

    def __eq__(self, other):
        return self.parts == other.parts


table = {Cached("a", 1): "found"}
