"""What a call to NumPy's function means where the standard's function of that name differs."""

from types import EllipsisType

import numpy as np

from .._array import ArrayLike, RealArray
from .._core import is_complex
from .._ops import operand
from ._factors import EigResult, eig, eigvals
from ._least_squares import least_cutoff, pinv
from ._products import cross
from ._stacks import matrices


def _real_if_possible(x: ArrayLike, parts: tuple[RealArray, ...]) -> tuple[RealArray, ...]:
    """NumPy gives real eigenvalues where it can, and the standard never does."""
    if is_complex(operand(x).dtype) or bool((parts[0].imag != 0).any()):
        return parts
    return tuple(part.real.copy() for part in parts)


def _eig(a: ArrayLike) -> EigResult:
    result = eig(a)
    return type(result)(*_real_if_possible(a, result))


def _eigvals(a: ArrayLike) -> RealArray:
    return _real_if_possible(a, (eigvals(a),))[0]


def _pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    rtol: ArrayLike | EllipsisType | None = ...,
) -> RealArray:
    if rtol is ...:  # NumPy's default cutoff is not the standard's.
        a, rtol = matrices("pinv", a), None
        rcond = max(1e-15, least_cutoff(a)) if rcond is None else rcond
    return pinv(a, rcond, hermitian, rtol=rtol)


def _cross(a: ArrayLike, b: ArrayLike, axis: int | None = None) -> RealArray:
    return cross(a, b, axis=-1 if axis is None else axis)


NUMPY_FORMS = {
    np.cross: _cross,
    np.linalg.eig: _eig,
    np.linalg.eigvals: _eigvals,
    np.linalg.pinv: _pinv,
}
