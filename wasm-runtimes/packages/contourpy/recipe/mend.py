"""Gives contourpy's sources, in the folder argv[1], the stand-ins of include/no_threads.h."""

import sys

from edits import apply

THREADS = r"std(?=::(mutex|condition_variable|thread)\b)"

EDITS = {
    "threaded.cpp": [(THREADS, "no_threads", 4)],
    "threaded.h": [(THREADS, "no_threads", 4)],
    "util.cpp": [(THREADS, "no_threads", 1)],
}

if __name__ == "__main__":
    apply(sys.argv[1], EDITS)
