"""NumPy's settings for floating-point errors. Kernels never report one, so only "ignore" holds."""

from __future__ import annotations

from typing import Literal

import numpy as np

from ..._core import warn

__all__ = ["errstate", "geterr", "seterr"]

Treatment = Literal["ignore", "warn", "raise", "call", "print", "log"] | None

_ERRORS = ("divide", "over", "under", "invalid")


def _check(name: str, general: Treatment, *particular: Treatment) -> None:
    asked = {error: own or general for error, own in zip(_ERRORS, particular, strict=True)}
    for error, treatment in asked.items():
        if treatment in ("raise", "call", "print", "log"):
            raise NotImplementedError(
                f"{name}: kelparray does not detect floating-point errors, so it cannot honour "
                f"{error}={treatment!r}. Test the result with isfinite() or asarray_chkfinite()."
            )
        if treatment not in (None, "ignore", "warn"):
            raise ValueError(f'{name}: {error} must be "ignore" or "warn", not {treatment!r}.')
    if "warn" in asked.values():
        warn(f"{name}: kelparray does not detect floating-point errors, so its arrays never warn.")


def geterr() -> dict[str, str]:
    """How operations on our arrays treat each floating-point error, which is always "ignore"."""
    return dict.fromkeys(_ERRORS, "ignore")


def seterr(
    all: Treatment = None,
    divide: Treatment = None,
    over: Treatment = None,
    under: Treatment = None,
    invalid: Treatment = None,
) -> dict[str, str]:
    """Accept "ignore", and return `geterr()`. "warn" warns that it has no effect; others raise."""
    _check("seterr", all, divide, over, under, invalid)
    return geterr()


class errstate(np.errstate):
    """`numpy.errstate` for NumPy's own arrays and scalars, with the checks of `seterr` for ours."""

    __module__ = "kelparray"
    __slots__ = ()

    def __init__(
        self,
        *,
        all: Treatment = None,
        divide: Treatment = None,
        over: Treatment = None,
        under: Treatment = None,
        invalid: Treatment = None,
    ) -> None:
        _check("errstate", all, divide, over, under, invalid)
        super().__init__(all=all, divide=divide, over=over, under=under, invalid=invalid)
