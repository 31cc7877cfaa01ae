"""Tuples and sets: a breadth-first search of a knight's moves on a board with holes."""


def farthest(side: int) -> tuple[int, int]:
    moves = [(1, 2), (2, 1), (-1, 2), (-2, 1), (1, -2), (2, -1), (-1, -2), (-2, -1)]
    seen, frontier, steps = {(1, 1)}, [(1, 1)], 0
    while frontier:
        reached = []
        for row, column in frontier:
            for down, across in moves:
                y, x = row + down, column + across
                if 0 <= y < side and 0 <= x < side and y * x % 7 != 3 and (y, x) not in seen:
                    seen.add((y, x))
                    reached.append((y, x))
        frontier, steps = reached, steps + 1
    return steps, len(seen)


print(farthest(300))
# Prints (201, 78992)
