"""What a call to NumPy's function means where the standard's function of that name differs."""

from types import EllipsisType

import numpy as np

from .._array import ArrayLike, RealArray
from .._core import is_complex
from .._ops import operand
from ._factors import EigResult, eig, eigvals
from ._least_squares import pinv, pseudo_inverse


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
    if rtol is ... and rcond is None:  # NumPy's default cutoff is not the standard's.
        return pseudo_inverse(a, 1e-15, hermitian, True)
    return pinv(a, rcond, hermitian, rtol=None if rtol is ... else rtol)


NUMPY_FORMS = {
    np.linalg.eig: _eig,
    np.linalg.eigvals: _eigvals,
    np.linalg.pinv: _pinv,
}
