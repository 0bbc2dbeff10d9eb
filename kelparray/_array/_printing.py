"""An array's repr, which fetches only the elements that it shows."""

import numpy as np

from .._core import DeviceError, in_worker
from .._runtime import View, transfer
from ._realarray import RealArray


def describe(x: RealArray) -> str:
    """The values as NumPy prints them, then the dtype and device."""
    prefix = f"{type(x).__name__}("
    try:
        values, summarised = _shown(x)
    except DeviceError:
        if not in_worker():
            raise
        # A pool's worker describes a result that it cannot send. Failing here, it hangs the pool.
        return f"{prefix}<unreadable>, shape={x.shape}, dtype={x.dtype}, device='{x.device}')"
    threshold = 0 if summarised else None
    body = np.array2string(values, separator=", ", prefix=prefix, threshold=threshold)
    shape = f", shape={x.shape}" if summarised or not x.size else ""
    grad = ", requires_grad=True" if x.requires_grad else ""
    return f"{prefix}{body}{shape}, dtype={x.dtype}, device='{x.device}'{grad})"


def values_text(x: RealArray) -> str:
    """The values alone, exactly as `print` shows a NumPy array."""
    values, summarised = _shown(x)
    return np.array2string(values, threshold=0) if summarised and x.ndim else str(values)


def _shown(x: RealArray) -> tuple[np.ndarray, bool]:
    options = np.get_printoptions()
    summarised = x.size > options["threshold"]
    return _corners(x, options["edgeitems"]) if summarised else x.numpy(), summarised


def _corners(x: RealArray, edge: int) -> np.ndarray:
    """Both ends of each long axis, with one filler between them for NumPy to print as dots."""
    shape: list[int] = []
    strides: list[int] = []
    for length, stride in zip(x.shape, x._layout.strides, strict=True):
        long = length > 2 * edge
        shape += [2, edge] if long else [length]
        strides += [(length - edge) * stride, stride] if long else [stride]
    values = transfer.read(View(x._storage, x._layout.with_axes(shape, strides), x._offset))
    values = values.reshape([min(length, 2 * edge) for length in x.shape])
    for axis, length in enumerate(x.shape):
        if length > 2 * edge:
            values = np.insert(values, edge, 0, axis)
    return values
