"""Arrays from Python's and NumPy's values, with PyTorch's dtypes."""

from __future__ import annotations

from typing import TypeGuard

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray, no_grad
from .._core import DTypeLike
from ..banks import DeviceLike

__all__ = ["as_tensor", "clone", "from_numpy", "is_tensor", "tensor"]

_SINGLE = {"float64": "float32", "complex128": "complex64"}


def _is_pythons(data: object) -> bool:
    """Whether the first number is Python's own, which has no dtype to keep."""
    while isinstance(data, (list, tuple)) and data:
        data = data[0]
    return type(data) in (bool, int, float, complex, list, tuple)


def _dtype_of(data: ArrayLike, dtype: DTypeLike) -> DTypeLike:
    if dtype is not None or not _is_pythons(data):
        return dtype
    return _SINGLE.get(np.asarray(data).dtype.name)


def tensor(
    data: ArrayLike,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """A copy of `data`, outside any graph. Python's floats become float32, as in PyTorch.

    >>> print(ka.tensor([1.5, 2]).dtype, ka.asarray([1.5, 2]).dtype)
    float32 float64
    """
    with no_grad():
        return xp.array(data, _dtype_of(data, dtype), device=device).requires_grad_(requires_grad)


def as_tensor(data: ArrayLike, dtype: DTypeLike = None, device: DeviceLike = None) -> RealArray:
    """`asarray`, except that Python's floats become float32."""
    return xp.asarray(data, _dtype_of(data, dtype), device=device)


def from_numpy(ndarray: np.ndarray) -> RealArray:
    """An array on the host that shares a NumPy array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, not {type(ndarray).__name__}.")
    return xp.asarray(ndarray, device="cpu")


def clone(input: ArrayLike) -> RealArray:
    """`copy`: a differentiable copy, laid out as `input` is."""
    return xp.copy(input)


def is_tensor(obj: object, /) -> TypeGuard[RealArray]:
    """Whether `obj` is a `RealArray`."""
    return isinstance(obj, RealArray)
