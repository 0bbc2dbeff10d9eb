"""The rules that choose a number of bins from the data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _ops as xp
from .._array import RealArray
from .._core import is_whole, warn
from .._runtime import transfer
from .bins import NOT_FINITE, Range, bins_for, outer_edges, tally

ESTIMATORS = ("auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges")


def _read(value: Any) -> Any:
    """A NumPy number for one that decides how many bins there are. Reading it waits."""
    return transfer.read(value, size_word=True)[()] if isinstance(value, RealArray) else value


def _difference(low: Any, high: Any) -> Any:
    whole = all(isinstance(end, (int, np.integer)) for end in (low, high))
    return int(high) - int(low) if whole else np.subtract(high, low)


def _stone_width(x: RealArray, spread: float, ends: list[Any]) -> float:
    """The width with the least cross-validated squared error."""
    n, most = x.size, max(100, math.isqrt(x.size))
    counts = (
        tally([x], [bins_for("histogram", x, k, ends, True)], None) for k in range(1, most + 1)
    )
    squares = xp.stack([xp.sum(c * c) for c in counts]) / float(n * n)
    errors = (2 - (n + 1) * squares) * xp.arange(1, most + 1, device=x.device)
    best = int(_read(xp.argmin(errors))) + 1
    if best == most:
        warn(f"histogram: the estimator 'stone' stopped at its limit of {most} bins.")
    return spread / best


def _width(rule: str, x: RealArray, spread: Any, ends: list[Any]) -> Any:
    """The bin width that `rule` gives for values that span `spread`."""
    n = x.size
    if rule == "auto":
        fd, sqrt, sturges = (_width(r, x, spread, ends) for r in ("fd", "sqrt", "sturges"))
        return min(max(fd, sqrt / 2), sturges)
    if rule == "fd":
        upper, lower = (_read(xp.percentile(x, np.float64(q))) for q in (75, 25))
        return 2 * (upper - lower) * n ** (-1 / 3)
    if rule == "scott":
        return (24 * math.sqrt(math.pi) / n) ** (1 / 3) * _read(xp.std(x))
    if rule == "stone":
        return _stone_width(x, spread, ends)
    if rule == "doane":
        if n < 3:
            return 0
        skew = abs(_read(xp.mean(((x - xp.mean(x)) / xp.std(x)) ** 3)))
        error = np.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
        return spread / (1 + np.log2(n) + np.log2(1 + skew / error))
    return spread / {"sqrt": np.sqrt(n), "sturges": np.log2(n) + 1, "rice": 2 * n ** (1 / 3)}[rule]


def estimated_count(name: str, x: RealArray, rule: str, limits: Range) -> int:
    """The number of bins by one of NumPy's estimators. It waits for the device."""
    x = x.detach()
    first, last = ends = [_read(end) for end in outer_edges(name, x, limits)]
    if not (math.isfinite(first) and math.isfinite(last)):
        raise ValueError(str(NOT_FINITE))
    if limits is not None:
        x = x[(x >= first) & (x <= last)]
    if not x.size:
        return 1
    spread = _difference(*(ends if limits is None else map(_read, outer_edges(name, x, None))))
    width = spread and _width(rule, x, spread, ends)
    if not width:
        return 1
    return math.ceil(_difference(first, last) / (max(width, 1) if is_whole(x.dtype) else width))
