"""Imports a template's modules, in either tier, before there is a job."""

import sys

from rung_cell.records import Request

# What a package leaves until its first use, so that each job would else wait for it.
DEFERRED = {
    "sympy": "assumptions.wrapper combinatorics sets.setexpr tensor.tensor",
}


def load(request: Request) -> None:
    for name in request.values(b"module"):
        __import__(name)
    for package in DEFERRED.keys() & sys.modules.keys():
        for name in DEFERRED[package].split():
            try:
                __import__(f"{package}.{name}")
            except ModuleNotFoundError:
                # Another version has other modules.
                continue
