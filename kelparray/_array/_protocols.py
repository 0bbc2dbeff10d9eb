"""The protocols through which other libraries take a RealArray."""

# Each `self` is a RealArray, which mypy will not be told of a base class.
# mypy: disable-error-code="misc"

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from ._late import interop

if TYPE_CHECKING:
    from ._realarray import RealArray

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class Interop:
    """RealArray's side of NumPy's and the standard's protocols."""

    __slots__ = ()
    __array_priority__ = 1.0  # Above NumPy's array, and below those that wrap ours.

    def __array_namespace__(self: RealArray, /, *, api_version: str | None = None) -> ModuleType:
        """The `kelparray` module, which follows the array API standard."""
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"Array API version {api_version!r} is not supported. "
                f"The versions are {', '.join(API_VERSIONS)}."
            )
        return sys.modules["kelparray"]

    def __array_ufunc__(
        self: RealArray, ufunc: np.ufunc, method: str, /, *inputs: object, **kwargs: object
    ) -> Any:
        return interop.array_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(
        self: RealArray,
        function: Callable[..., object],
        types: Collection[type],
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> Any:
        return interop.array_function(self, function, types, args, kwargs)

    def __dask_tokenize__(self: RealArray) -> object:
        return interop.dask_token(self)

    def __dlpack__(
        self: RealArray,
        /,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A DLPack capsule of host memory. From a device it is a copy, and must be asked for."""
        return interop.to_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self: RealArray, /) -> tuple[int, int]:
        """DLPack's device type and number."""
        return interop.dlpack_device(self)
