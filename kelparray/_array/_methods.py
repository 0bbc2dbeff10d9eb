"""NumPy's array methods, as calls to the namespace."""

from typing import TYPE_CHECKING, Any

from .. import _array as xp
from ._aliases import accepts_dim

if TYPE_CHECKING:
    from ._realarray import RealArray


def _one_or_many(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


class Methods:
    """The methods that RealArray shares with NumPy's array."""

    __slots__ = ()

    @property
    def T(self) -> "RealArray":
        """A view with the axes reversed."""
        return xp.transpose(self)

    @property
    def mT(self) -> "RealArray":
        """A view with the last two axes exchanged."""
        return xp.matrix_transpose(self)

    def astype(self, dtype: Any, *, copy: bool = True) -> "RealArray":
        """The values converted to `dtype`."""
        return xp.astype(self, dtype, copy=copy)

    def copy(self, order: str = "C") -> "RealArray":
        """A copy on the same device."""
        return xp.copy(self, order)

    def fill(self: Any, value: Any) -> None:
        """Set every element to `value`."""
        self[...] = value

    def reshape(self, *shape: Any, copy: bool | None = None) -> "RealArray":
        """The same elements under another shape."""
        return xp.reshape(self, _one_or_many(shape), copy=copy)

    def transpose(self, *axes: Any) -> "RealArray":
        """A view with the axes reversed, or in the given order, as in NumPy."""
        return xp.transpose(self, _one_or_many(axes) if axes else None)

    def swapaxes(self, axis1: int, axis2: int) -> "RealArray":
        """A view with two axes exchanged."""
        return xp.swapaxes(self, axis1, axis2)

    @accepts_dim
    def squeeze(self, axis: Any = None) -> "RealArray":
        """A view without axes of length one."""
        return xp.squeeze(self, axis)

    @accepts_dim
    def sum(
        self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> "RealArray":
        """The sum over the given axes, or over all."""
        return xp.sum(self, axis, dtype, out, keepdims)

    @accepts_dim
    def mean(
        self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> "RealArray":
        """The mean over the given axes, or over all."""
        return xp.mean(self, axis, dtype, out, keepdims)

    @accepts_dim
    def max(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> "RealArray":
        """The largest element over the given axes, or over all."""
        return xp.max(self, axis, out, keepdims)

    @accepts_dim
    def min(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> "RealArray":
        """The smallest element over the given axes, or over all."""
        return xp.min(self, axis, out, keepdims)

    @accepts_dim
    def argmax(self, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> "RealArray":
        """The position of the first largest element."""
        return xp.argmax(self, axis, out, keepdims=keepdims)

    @accepts_dim
    def argmin(self, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> "RealArray":
        """The position of the first smallest element."""
        return xp.argmin(self, axis, out, keepdims=keepdims)
