"""The protocols through which other libraries take a RealArray."""

import sys
from types import ModuleType

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class Interop:
    """RealArray's side of NumPy's and the standard's protocols."""

    __slots__ = ()
    __array_ufunc__ = None

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        """The `kelparray` module, which follows the array API standard."""
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"Array API version {api_version!r} is not supported. "
                f"The versions are {', '.join(API_VERSIONS)}."
            )
        return sys.modules["kelparray"]
