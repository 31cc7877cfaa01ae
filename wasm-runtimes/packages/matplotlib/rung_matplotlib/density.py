"""seaborn's density curves without scipy, for `kdeplot`, `violinplot` and `histplot`'s `kde`.

seaborn has a copy of scipy's `gaussian_kde`, for where scipy is missing. The two agree to rounding
on one variable with a fair spread. They differ on two variables and in their errors, which climb.
"""

import functools
import importlib
import sys
from typing import Any, NoReturn

from rung_wasm.adapting import after
from rung_wasm.optional import climb_for

# How many bandwidths a value may lie from zero. Both routines scale it before they subtract.
FARTHEST = 1e6
# Numbers between this and its inverse can be squared and multiplied without overflow.
LARGEST = 1e50


@after("seaborn._statistics", "seaborn._stats.density")
def _estimate_without_scipy(module: Any) -> None:
    module.gaussian_kde = gaussian_kde


def gaussian_kde(dataset: Any, bw_method: Any = None, weights: Any = None) -> object:
    numpy = sys.modules["numpy"]
    values = numpy.asarray(dataset)
    if callable(bw_method) or not _is_plain(values) or not _is_moderate(values.std(dtype=float)):
        _climb()
    if weights is not None:
        shares = numpy.asarray(weights)
        if not _is_plain(shares) or shares.min() * FARTHEST <= shares.max():
            _climb()
    return _estimator()(dataset, bw_method, weights)


def _is_plain(array: Any) -> bool:
    """Whether it is a row of two or more numbers, none of them huge or NaN."""
    is_row = array.ndim == 1 and array.size > 1 and array.dtype.kind in "fiu"
    return bool(is_row and abs(array.astype(float)).max() < LARGEST)


def _is_moderate(number: float) -> bool:
    return 1 / LARGEST < number < LARGEST


def _climb(*args: object) -> NoReturn:
    climb_for("scipy.stats.gaussian_kde", "scipy")


@functools.cache
def _estimator() -> Any:
    numpy = sys.modules["numpy"]
    own: Any = importlib.import_module("seaborn.external.kde").gaussian_kde

    class Estimator(own):  # type: ignore[misc]
        integrate_box_1d = _climb

        def _compute_covariance(self) -> None:
            bandwidth = self.covariance_factor() * self.dataset.std(dtype=float)
            farthest = abs(self.dataset.astype(float)).max()
            if not _is_moderate(bandwidth) or farthest > FARTHEST * bandwidth:
                _climb()
            super()._compute_covariance()

        def __call__(self, points: Any) -> object:
            if not _is_plain(numpy.asarray(points)):
                _climb()
            # scipy's loop is compiled, so numpy hears of no underflow there.
            with numpy.errstate(under="ignore"):
                return self.evaluate(points)

    return Estimator
