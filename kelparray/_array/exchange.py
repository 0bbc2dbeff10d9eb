"""DLPack, both ways. An OpenCL handle means nothing outside its context, so only host memory is
shared; a device array goes as a copy, to a consumer that asks for the host."""

from typing import Any

import numpy as np

from ._realarray import RealArray
from .creation import asarray

__all__ = ["from_dlpack"]

# Device types from dlpack.h.
_CPU, _OPENCL, _OTHER = 1, 4, 12
_HOST_MEMORY = (_CPU, 3, 11, 13)  # Pinned and managed memory too.


def dlpack_device(x: RealArray) -> tuple[int, int]:
    """DLPack's device type and number for `x`."""
    if not x.is_gpu:
        return _CPU, 0
    number = int(str(x.device).rpartition(":")[2])
    return _OPENCL if hasattr(x._bank, "cl_device") else _OTHER, number


def to_dlpack(x: RealArray, stream: Any, max_version: Any, dl_device: Any, copy: Any) -> Any:
    """The body of `RealArray.__dlpack__`."""
    if stream is not None:
        raise ValueError(f"__dlpack__: there are no streams to choose, but got {stream!r}.")
    to_host = not x.is_gpu if dl_device is None else tuple(dl_device) == (_CPU, 0)
    if not to_host:
        raise BufferError(
            f"This array is on {x.device}, and DLPack can export it only to the host. Ask for "
            'that, as in np.from_dlpack(x, device="cpu"), or use .numpy() or .to_cpu().'
        )
    if x.is_gpu and copy is False:
        raise BufferError(f"copy=False, but exporting from {x.device} to the host copies.")
    values = x.numpy() if x.is_gpu else x.data
    return values.__dlpack__(max_version=max_version, copy=copy)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> RealArray:
    """An array with the data of another library's array, sharing its memory if on the host.

    It stays where it is unless `device` names another place. `copy` is as in `asarray`.
    """
    if isinstance(x, RealArray):
        return asarray(x.detach(), device=device, copy=copy)
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(
            f"from_dlpack: {type(x).__name__} has no __dlpack__ method. Use asarray() instead."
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
