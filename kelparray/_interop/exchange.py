"""Sharing memory: DLPack both ways, and NumPy's `view(dtype)`.

An OpenCL handle means nothing outside its context, so DLPack shares only host memory; a device
array goes as a copy, to a consumer that asks for the host.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .._array import RealArray, needs_grad
from .._core import DTypeLike, is_bfloat16, make_layout
from .._ops import asarray, dtype_on
from ..banks import DeviceLike

__all__ = ["from_dlpack"]

# Device types from dlpack.h.
_CPU, _OPENCL, _OTHER = 1, 4, 12
_HOST_MEMORY = (_CPU, 3, 11, 13)  # Pinned and managed memory too.


class SupportsDLPack(Protocol):
    """An array of any library that can export through DLPack."""

    @property
    def __dlpack__(self) -> Callable[..., Any]: ...  # Its keywords depend on DLPack's version.

    def __dlpack_device__(self) -> tuple[int, int]: ...


def dlpack_device(x: RealArray) -> tuple[int, int]:
    """DLPack's device type and number for `x`."""
    if not x.is_gpu:
        return _CPU, 0
    number = int(str(x.device).rpartition(":")[2])
    return _OPENCL if hasattr(x._bank, "cl_device") else _OTHER, number


def to_dlpack(
    x: RealArray,
    stream: object,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """The body of `RealArray.__dlpack__`."""
    if stream is not None:
        raise ValueError(f"__dlpack__: there are no streams to choose, but got {stream!r}.")
    if is_bfloat16(x.dtype):
        raise BufferError(
            "bfloat16 cannot be exported through DLPack. Export .astype(ka.float32), or "
            ".view(ka.int16) and view the result as bfloat16."
        )
    to_host = not x.is_gpu if dl_device is None else tuple(dl_device) == (_CPU, 0)
    if not to_host:
        raise BufferError(
            f"This array is on {x.device}, and DLPack can export it only to the host. Ask for "
            'that, as in np.from_dlpack(x, device="cpu"), or use .numpy() or .to_cpu().'
        )
    if x.is_gpu and copy is False:
        raise BufferError(f"copy=False, but exporting from {x.device} to the host copies.")
    values = x.numpy() if x.is_gpu else x._host_view()
    return values.__dlpack__(max_version=max_version, copy=copy)


def from_dlpack(
    x: SupportsDLPack, /, *, device: DeviceLike = None, copy: bool | None = None
) -> RealArray:
    """An array with the data of another library's array, sharing its memory if on the host.

    It stays where it is unless `device` names another place. `copy` is as in `asarray`.
    """
    if isinstance(x, RealArray):
        return asarray(x.detach(), device=device, copy=copy)
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(
            f"from_dlpack: {type(x).__name__} has no __dlpack__ method. Use asarray() instead."
        )
    if str(getattr(x, "dtype", "")).endswith("bfloat16"):
        raise BufferError(
            "from_dlpack: bfloat16 cannot be imported. Convert it to float32, or import a view "
            "of it as int16 and take .view(ka.bfloat16) of the result."
        )
    kind = x.__dlpack_device__()[0]
    if kind in _HOST_MEMORY:
        return asarray(np.from_dlpack(x), device="cpu" if device is None else device, copy=copy)
    if device is None or copy is False:
        raise BufferError(
            f"from_dlpack: memory on a device of DLPack type {int(kind)} cannot be shared. "
            'Pass device="cpu" or device="gpu" to copy it through the host.'
        )
    return asarray(np.from_dlpack(x, device="cpu", copy=True), device=device)


def reinterpreted(x: RealArray, dtype: DTypeLike = None) -> RealArray:
    """The same bytes as another dtype. A change of width changes the last axis's length."""
    dtype, layout = dtype_on(x._bank, dtype, x.dtype), x._layout
    if dtype == x.dtype:
        return x._view(layout)
    if needs_grad(x):
        raise TypeError(f"view: no gradient flows through {dtype} bytes. Use detach() first.")
    old, new = x.itemsize, dtype.itemsize
    shape, strides = layout.shape, layout.strides
    if old != new:
        packed = x.ndim and (strides[-1] == 1 or shape[-1] == 1 or not x.size)
        if not packed or any(n * old % new for n in (x._offset, shape[-1], *strides[:-1])):
            raise ValueError(
                f"view: the last axis of this {x.dtype} array of shape {shape} is not a "
                f"contiguous, aligned run of whole {dtype} elements."
            )
        shape = (*shape[:-1], shape[-1] * old // new)
        strides = (*(stride * old // new for stride in strides[:-1]), 1)
    view = x.detach()
    view._offset = x._offset * old // new
    view._layout = make_layout(dtype, shape, strides).at(view._offset)
    view._viewed = weakref.ref(x if (base := x._first_base()) is None else base)
    return view
