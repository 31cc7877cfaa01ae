"""Attributes, methods and allocation: fills and measures a binary search tree."""


class Node:
    def __init__(self, key: int) -> None:
        self.key = key
        self.left: Node | None = None
        self.right: Node | None = None

    def add(self, key: int) -> None:
        if key < self.key:
            if self.left is None:
                self.left = Node(key)
            else:
                self.left.add(key)
        elif self.right is None:
            self.right = Node(key)
        else:
            self.right.add(key)

    def depths(self, depth: int) -> int:
        left = self.left.depths(depth + 1) if self.left else 0
        return depth + left + (self.right.depths(depth + 1) if self.right else 0)


def plant(count: int) -> int:
    root, key = Node(32_768), 1
    for _ in range(count):
        key = key * 75 % 65_537
        root.add(key)
    return root.depths(0)


print(plant(60_000))
# Prints 1104584
