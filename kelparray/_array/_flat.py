"""`x.flat`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np

from .._core import DTypeLike, Shape, tree
from ._late import ops

if TYPE_CHECKING:
    from ._hints import ArrayLike, Key
    from ._realarray import RealArray

_T = TypeVar("_T")
_WRITERS = (np.copyto, np.place, np.put, np.put_along_axis, np.putmask)


class flatiter:
    """What `x.flat` gives: the elements in C order, to iterate over, index or assign to.

    >>> x = ka.zeros((2, 2))
    >>> x.flat[::3] = 1
    >>> x.tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    __module__ = "kelparray"
    __slots__ = ("base", "index")

    def __init__(self, base: RealArray) -> None:
        self.base, self.index = base, 0

    @property
    def coords(self) -> Shape:
        """The coordinates of the next element."""
        return self._coordinates(self.index) if self.base.size else (0,) * self.base.ndim

    def _coordinates(self, index: int) -> Shape:
        lower = []
        for length in self.base.shape[:0:-1]:
            index, rest = divmod(index, length)
            lower.append(rest)
        return (index, *lower[::-1])[: self.base.ndim]

    def _element(self, index: int) -> Shape:
        if not -len(self) <= index < len(self):
            raise IndexError(f"Index {index} is out of bounds for size {len(self)}.")
        return self._coordinates(index % len(self))

    def copy(self) -> RealArray:
        """The elements as a new vector."""
        return self.base.flatten()

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> RealArray:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.base.data.ravel(), dtype, copy=copy)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: object, **kwargs: object
    ) -> Any:
        if tree.found(flatiter, inputs[0] if method == "at" else kwargs.get("out")):
            return NotImplemented  # The write might go to a copy.
        return getattr(ufunc, method)(*_with_vectors(inputs), **_with_vectors(kwargs))

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Collection[type],
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> Any:
        if tree.found(flatiter, args[:1] if function in _WRITERS else kwargs.get("out")):
            return NotImplemented
        kinds = [kind for kind in types if kind is not flatiter]
        return self.base.__array_function__(
            function, kinds, _with_vectors(args), _with_vectors(kwargs)
        )

    def __getitem__(self, key: Key) -> RealArray:
        if _is_integer(key):
            return self.base[self._element(operator.index(cast(int, key)))]
        result = self.base.reshape(-1)[key]
        return result.copy() if result._storage is self.base._storage else result

    def __setitem__(self, key: Key, values: ArrayLike) -> None:
        x = self.base
        if _is_integer(key):
            x[self._element(operator.index(cast(int, key)))] = values
            return
        line = x.reshape(-1)
        if not isinstance(values, (int, float, complex, np.generic)):
            values = ops.operand(values, x).reshape(-1)
            if values.size > 1:  # As in NumPy, they are repeated or cut short to fit.
                places = line.detach()[key]
                values = ops.tile(values, -(-places.size // values.size))[: places.size]
                values = values.reshape(places.shape)
            elif not values.size:
                return
        line[key] = values
        if line._storage is not x._storage:
            x[...] = line.reshape(x.shape)

    def __eq__(self, other: ArrayLike) -> RealArray:  # type: ignore[override]
        return ops.equal(self.copy(), other)

    def __ne__(self, other: ArrayLike) -> RealArray:  # type: ignore[override]
        return ops.not_equal(self.copy(), other)

    def __lt__(self, other: ArrayLike) -> RealArray:
        return ops.less(self.copy(), other)

    def __le__(self, other: ArrayLike) -> RealArray:
        return ops.less_equal(self.copy(), other)

    def __gt__(self, other: ArrayLike) -> RealArray:
        return ops.greater(self.copy(), other)

    def __ge__(self, other: ArrayLike) -> RealArray:
        return ops.greater_equal(self.copy(), other)


def flat_as_vector(value: _T) -> _T | RealArray:
    """`x.flat` as the vector that it stands for, where `x` lives. Anything else stays as it is."""
    return value.base.reshape(-1) if isinstance(value, flatiter) else value


def _with_vectors(values: object) -> Any:
    return tree.mapped(flat_as_vector, values)


def _is_integer(key: object) -> bool:
    return isinstance(key, (int, np.integer)) and not isinstance(key, bool)
