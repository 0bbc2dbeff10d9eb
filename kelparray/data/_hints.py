"""Names for what the public functions of `data` accept."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np

from .._array import RealArray
from ..banks import Device


class Dataset(Protocol):
    """Samples by index. It needs `len` too, which PyTorch's `Dataset` does not declare."""

    def __getitem__(self, index: int, /) -> object: ...


Devices: TypeAlias = str | Device | Iterable[str | Device] | None
# One length for all sides, or one for each.
Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | np.ndarray
# An integer, or a whole float such as 2e9.
Count: TypeAlias = SupportsIndex | float
# A function of a batch. Within a list, only the last may return something other than an array.
Transform: TypeAlias = Callable[[RealArray], Any]
_Chain: TypeAlias = Transform | Sequence[Transform] | None
Transforms: TypeAlias = _Chain | Mapping[int, _Chain] | Mapping[str, _Chain]
# From a list of samples to a batch.
Collate: TypeAlias = Callable[[list[Any]], object]
