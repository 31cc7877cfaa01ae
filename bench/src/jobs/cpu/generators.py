"""Generators, closures and sorting: finds the runs in a stream of readings."""

from collections.abc import Iterator


def readings(count: int) -> Iterator[int]:
    state = 7
    for _ in range(count):
        state = (state * 1103 + 12345) % 32_749
        yield state % 100


def rises(values: Iterator[int]) -> Iterator[list[int]]:
    run: list[int] = []
    for value in values:
        if run and value <= run[-1]:
            yield run
            run = []
        run.append(value)
    yield run


runs = sorted(rises(readings(140_000)), key=lambda run: (len(run), sum(run)))
print(len(runs), sum(run[-1] - run[0] for run in runs if len(run) > 2))
# Prints 70969 1051694
