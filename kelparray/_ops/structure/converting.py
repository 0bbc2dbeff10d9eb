"""Arrays that meet some requirement, and NumPy's arrays from ours."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._array import ArrayLike, RealArray, flatiter, fused, fused_reduce
from ..._core import (
    DTypeLike,
    Failure,
    Order,
    Symbol,
    functions as fn,
    is_complex,
    is_inexact,
    state,
    tree,
)
from ...banks import DeviceLike
from ..creation import ArraySource, asarray, operand
from ..elementwise import real
from ..indexing import size_from
from ..manipulation import atleast_1d
from .arguments import device_for

__all__ = [
    "asanyarray", "asarray_chkfinite", "asfortranarray", "asnumpy", "ndarray", "real_if_close",
    "require",
]  # fmt: skip

ndarray = RealArray
asanyarray = asarray

_NOT_FINITE = Failure(ValueError, "asarray_chkfinite: the array holds an infinity or a NaN.")
_REQUIREMENTS = {
    **{letter: letter for letter in "CFAWOE"},
    **{"C_CONTIGUOUS": "C", "CONTIGUOUS": "C", "F_CONTIGUOUS": "F", "FORTRAN": "F"},
    **{"ALIGNED": "A", "WRITEABLE": "W", "OWNDATA": "O", "ENSUREARRAY": "E"},
}


def asfortranarray(
    a: ArraySource,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
) -> RealArray:
    """`a` if it lies in Fortran order without gaps, and otherwise a copy that does."""
    device = device_for(device, like)
    return atleast_1d(asarray(a, dtype, "F", device=device))


@fused
def _finite(x: Symbol) -> Symbol:
    return fn.where(fn.checked(True, fn.isfinite(x), _NOT_FINITE), x, 0)


@fused_reduce
def _all_finite(x: Symbol) -> Symbol:
    return fn.over("min", fn.isfinite(x))


def asarray_chkfinite(
    a: ArraySource,
    dtype: DTypeLike = None,
    order: Order | None = None,
    *,
    device: DeviceLike = None,
) -> RealArray:
    """`asarray`, with a ValueError for an infinity or a NaN. It waits for the answer.

    In a captured function it gives a copy, and the error comes by the next read.
    """
    x = asarray(a, dtype, order, device=device)
    if not (x.size and is_inexact(x.dtype)):
        return x
    if state.listener.recording:
        return _finite(x)
    if not size_from(_all_finite(x, axes=tuple(range(x.ndim)))):
        raise ValueError(str(_NOT_FINITE))
    return x


def require(
    a: ArraySource,
    dtype: DTypeLike = None,
    requirements: Iterable[str] | None = None,
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
) -> RealArray:
    """`a`, or a copy if it is not in "C" or "F" order, writeable ("W") or its own ("O") as asked.

    Every array is aligned ("A") and a RealArray ("E").
    """
    device = device_for(device, like)
    wanted = {_REQUIREMENTS[name.upper()] for name in requirements or ()}
    if {"C", "F"} <= wanted:
        raise ValueError('require: ask for "C" order or for "F" order, not for both.')
    order: Order = "C" if "C" in wanted else "F" if "F" in wanted else "K"
    x = asarray(a, dtype, order, device=device)
    if ("W" in wanted and not x.flags.writeable) or ("O" in wanted and not x.flags.owndata):
        return x.copy(order)
    return x


@fused_reduce
def _nearly_real(x: Symbol, tolerance: Symbol) -> Symbol:
    return fn.over("min", abs(fn.imag(x)) < tolerance)


def real_if_close(a: ArrayLike, tol: float = 100) -> RealArray:
    """The real parts if every imaginary one is below `tol`, and otherwise `a`.

    A `tol` above one counts the dtype's epsilons. It waits, because the answer decides the dtype.
    """
    x = operand(a)
    if not is_complex(x.dtype):
        return x
    tolerance = float(np.finfo(x.dtype).eps * tol if tol > 1 else tol)
    close = not x.size or size_from(_nearly_real(x, tolerance, axes=tuple(range(x.ndim))))
    return real(x) if close else x


def downloaded(value: object) -> Any:
    """`value` with a NumPy copy in place of each of our arrays, in any containers."""
    if isinstance(value, (RealArray, flatiter)):
        return operand(value).numpy()
    ours = any(isinstance(x, (RealArray, flatiter)) for x in tree.walk(value))
    return tree.mapped(downloaded, value) if ours else value


def asnumpy(
    a: object, stream: None = None, order: Order = "C", out: np.ndarray | None = None
) -> np.ndarray:
    """A NumPy array from anything. One of ours is copied, wherever it lives; `out` receives it."""
    if stream is not None:
        raise ValueError(f"asnumpy: there are no streams to choose, but got {stream!r}.")
    values = np.asarray(downloaded(a), order=order)
    if out is None:
        return values
    if out.shape != values.shape:
        raise ValueError(f"asnumpy: out has shape {out.shape}, not {values.shape}.")
    np.copyto(out, values, "no")
    return out
