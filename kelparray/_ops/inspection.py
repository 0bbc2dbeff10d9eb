"""What the namespace supports, in the form that the array API standard asks for."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import COMPLEX128, FLOAT16, FLOAT64, INT64, MAX_RANK, NARROWED, SUPPORTED, DType
from ..banks import Device, DeviceLike, all_banks, find_bank
from .creation import dtype_on
from .data_types import DTypeKind

__all__ = ["__array_api_version__", "__array_namespace_info__"]

__array_api_version__ = "2025.12"


class __array_namespace_info__:
    """The devices, dtypes and optional features on offer."""

    __module__ = "kelparray"

    def capabilities(self) -> dict[str, Any]:
        """The optional features of the standard that are present."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Device:
        """Where new arrays go at present."""
        return find_bank(None).device

    def devices(self) -> tuple[Device, ...]:
        """Every device, the host first."""
        return tuple(bank.device for bank in all_banks())

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        """The dtype that each kind of Python number becomes on a device."""
        bank = find_bank(device)
        return {
            "real floating": dtype_on(bank, None, FLOAT64),
            "complex floating": dtype_on(bank, None, COMPLEX128),
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(
        self, *, device: DeviceLike = None, kind: DTypeKind | tuple[DTypeKind, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes that a device can hold, by name. float16 is not the standard's."""
        absent = [FLOAT16] if find_bank(device).has_float64 else [FLOAT16, *NARROWED]
        return {
            dtype.name: dtype
            for dtype in SUPPORTED
            if dtype not in absent and (kind is None or np.isdtype(dtype, kind))
        }
