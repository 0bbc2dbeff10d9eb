"""Names for the arrays that public functions accept."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np

from .._core import Number
from ._realarray import RealArray


class SupportsArray(Protocol):
    """Another library's array."""

    def __array__(self) -> np.ndarray: ...


_Leaf: TypeAlias = RealArray | np.ndarray | Number | SupportsArray
# Not recursive, since a str is a sequence of itself and would pass.
ArrayLike: TypeAlias = _Leaf | Sequence[_Leaf | Sequence[_Leaf | list[Any] | tuple[Any, ...]]]
Out: TypeAlias = RealArray | np.ndarray | None
_Index: TypeAlias = SupportsIndex | slice | EllipsisType | ArrayLike | None
Key: TypeAlias = _Index | tuple[_Index, ...]
