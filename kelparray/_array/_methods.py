"""NumPy's array methods, and those of PyTorch that do not clash, as calls to the namespace."""

import math
from typing import TYPE_CHECKING, Any

from .._core import as_axis, as_ints, is_bool, is_complex
from ..banks import Stray
from ._aliases import accepts_dim
from ._late import interop, ops

if TYPE_CHECKING:
    from ._realarray import RealArray


def _one_or_many(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


_NOT_A_VIEW = Stray(
    "This writes to a copy, and not to the array that view() was called on, whose elements lie in "
    "another order. Write to that array itself, or take the view of its .contiguous()."
)


class Methods:
    """The methods that RealArray shares with NumPy's array and PyTorch's tensor."""

    __slots__ = ()

    # Conversion and copying

    def astype(self, dtype: Any, *, copy: bool = True) -> "RealArray":
        """The values converted to `dtype`."""
        return ops.astype(self, dtype, copy=copy)

    def copy(self, order: str = "C") -> "RealArray":
        """A copy on the same device."""
        return ops.copy(self, order)

    def fill(self: Any, value: Any) -> None:
        """Set every element to `value`."""
        self[...] = value

    # Shape

    @property
    def T(self) -> "RealArray":
        """A view with the axes reversed."""
        return ops.transpose(self)

    @property
    def mT(self) -> "RealArray":
        """A view with the last two axes exchanged."""
        return ops.matrix_transpose(self)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> "RealArray":
        """The same elements under another shape."""
        return ops.reshape(self, _one_or_many(shape), order, copy=copy)

    def ravel(self, order: str = "C") -> "RealArray":
        """The elements along one axis: a view if they lie in that order without gaps."""
        return ops.ravel(self, order)

    def flatten(
        self: Any, start_dim: int | str = 0, end_dim: int = -1, *, order: str = "C"
    ) -> "RealArray":
        """A copy along one axis, as in NumPy; given axes, those merged, as in PyTorch."""
        if isinstance(start_dim, str):
            return self.flatten(order=start_dim)
        if (start_dim, end_dim) == (0, -1):
            return ops.reshape(self, self.size, order, copy=True)
        shape = self.shape or (1,)
        start, stop = as_axis(start_dim, len(shape)), as_axis(end_dim, len(shape)) + 1
        if start >= stop:
            raise ValueError(f"flatten: axis {start_dim} comes after axis {end_dim} of {shape}.")
        merged = (*shape[:start], math.prod(shape[start:stop]), *shape[stop:])
        return ops.reshape(self, merged, order)

    def transpose(self, *axes: Any) -> "RealArray":
        """A view with the axes reversed, or in the given order, as in NumPy."""
        return ops.transpose(self, _one_or_many(axes) if axes else None)

    def swapaxes(self, axis1: int, axis2: int) -> "RealArray":
        """A view with two axes exchanged."""
        return ops.swapaxes(self, axis1, axis2)

    @accepts_dim
    def squeeze(self, axis: Any = None) -> "RealArray":
        """A view without axes of length one."""
        return ops.squeeze(self, axis)

    @accepts_dim
    def repeat(self, repeats: Any, axis: int | None = None) -> "RealArray":
        """Each element repeated, as in NumPy. PyTorch's `repeat` is `kelparray.tile`."""
        return ops.repeat(self, repeats, axis)

    # Element by element

    @property
    def real(self) -> "RealArray":
        """A view of the real parts."""
        return ops.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        ops.real(self)[...] = value

    @property
    def imag(self) -> "RealArray":
        """A view of the imaginary parts; read-only zeros if the array is not complex."""
        return ops.imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        if not is_complex(self.dtype):
            raise TypeError(f"A {self.dtype} array has no imaginary part to set.")
        ops.imag(self)[...] = value

    def conj(self: Any) -> "RealArray":
        """The complex conjugate of each element."""
        return ops.copy(self) if is_bool(self.dtype) else ops.conj(self)

    conjugate = conj

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> "RealArray":
        """Each element raised to `min` and then lowered to `max`."""
        return ops.clip(self, min, max, out)

    def round(self, decimals: int = 0, out: Any = None) -> "RealArray":
        """Each element rounded to that many decimals; a half goes to the even neighbour."""
        return ops.round(self, decimals, out)

    # Reductions

    @accepts_dim
    def sum(
        self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> "RealArray":
        """The sum over the given axes, or over all."""
        return ops.sum(self, axis, dtype, out, keepdims)

    @accepts_dim
    def prod(
        self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> "RealArray":
        """The product over the given axes, or over all."""
        return ops.prod(self, axis, dtype, out, keepdims)

    @accepts_dim
    def mean(
        self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> "RealArray":
        """The mean over the given axes, or over all."""
        return ops.mean(self, axis, dtype, out, keepdims)

    def var(self, *args: Any, **options: Any) -> "RealArray":
        """The variance. It takes the arguments of `kelparray.var`."""
        return ops.var(self, *args, **options)

    def std(self, *args: Any, **options: Any) -> "RealArray":
        """The standard deviation. It takes the arguments of `kelparray.std`."""
        return ops.std(self, *args, **options)

    @accepts_dim
    def max(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> "RealArray":
        """The largest element over the given axes, or over all."""
        return ops.max(self, axis, out, keepdims)

    @accepts_dim
    def min(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> "RealArray":
        """The smallest element over the given axes, or over all."""
        return ops.min(self, axis, out, keepdims)

    @accepts_dim
    def all(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> "RealArray":
        """Whether every element over the given axes is nonzero."""
        return ops.all(self, axis, out, keepdims)

    @accepts_dim
    def any(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> "RealArray":
        """Whether some element over the given axes is nonzero."""
        return ops.any(self, axis, out, keepdims)

    @accepts_dim
    def argmax(self, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> "RealArray":
        """The position of the first largest element."""
        return ops.argmax(self, axis, out, keepdims=keepdims)

    @accepts_dim
    def argmin(self, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> "RealArray":
        """The position of the first smallest element."""
        return ops.argmin(self, axis, out, keepdims=keepdims)

    def cumsum(self, *args: Any, **options: Any) -> "RealArray":
        """The running sum. It takes the arguments of `kelparray.cumsum`."""
        return ops.cumsum(self, *args, **options)

    def cumprod(self, *args: Any, **options: Any) -> "RealArray":
        """The running product. It takes the arguments of `kelparray.cumprod`."""
        return ops.cumprod(self, *args, **options)

    # Sorting, searching and choosing

    def sort(self: Any, *args: Any, **options: Any) -> None:
        """Sort in place, as in NumPy. It takes the arguments of `kelparray.sort`."""
        self[...] = ops.sort(self, *args, **options)

    def argsort(self, *args: Any, **options: Any) -> "RealArray":
        """The positions that would sort the array. It takes those of `kelparray.argsort`."""
        return ops.argsort(self, *args, **options)

    def searchsorted(self, *args: Any, **options: Any) -> "RealArray":
        """Where values belong in this sorted array, as `kelparray.searchsorted` finds it."""
        return ops.searchsorted(self, *args, **options)

    def nonzero(self) -> tuple["RealArray", ...]:
        """The coordinates of the nonzero elements, one array for each axis."""
        return ops.nonzero(self)

    def take(self, *args: Any, **options: Any) -> "RealArray":
        """The elements at some positions. It takes the arguments of `kelparray.take`."""
        return ops.take(self, *args, **options)

    # Linear algebra

    def dot(self, *args: Any, **options: Any) -> "RealArray":
        """NumPy's dot product. It takes the arguments of `kelparray.dot`."""
        return ops.dot(self, *args, **options)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> "RealArray":
        """A view of a diagonal of two axes."""
        return ops.diagonal(self, offset=offset, axis1=axis1, axis2=axis2)

    def trace(self, *args: Any, **options: Any) -> "RealArray":
        """The sum of a diagonal. It takes the arguments of `kelparray.trace`."""
        return ops.trace(self, *args, **options)

    # PyTorch's habits

    def dim(self: Any) -> int:
        """`ndim`, under PyTorch's name."""
        return self.ndim

    def numel(self: Any) -> int:
        """`size`, under PyTorch's name."""
        return self.size

    def clone(self) -> "RealArray":
        """A differentiable copy, laid out as this array is."""
        return ops.copy(self)

    def contiguous(self: Any) -> "RealArray":
        """This array if it lies in C order without gaps, and otherwise a copy that does."""
        return self if self._layout.contiguous else ops.copy(self, "C")

    def view(self: Any, *shape: Any) -> "RealArray":
        """With a dtype, the same bytes read as that, as in NumPy.

        With a shape it is `reshape`, as in PyTorch. Layers may lay their results out otherwise than
        PyTorch's do, so with three axes or more it copies if it must, and a write to that warns.
        """
        if not shape or isinstance(shape[0], (type, str, ops.dtype)):
            return interop.reinterpreted(self, *shape)
        result = ops.reshape(self, _one_or_many(shape), copy=None if self.ndim > 2 else False)
        if result._storage is not self._storage:
            result._storage.buffer.stray = _NOT_A_VIEW
        return result

    @accepts_dim
    def unsqueeze(self, axis: int) -> "RealArray":
        """A view with a new axis of length one."""
        return ops.expand_dims(self, axis)

    def permute(self, *axes: Any) -> "RealArray":
        """A view with the axes in the given order."""
        return ops.permute_dims(self, _one_or_many(axes))

    def expand(self: Any, *shape: Any) -> "RealArray":
        """A read-only broadcast view. A length of -1 keeps that axis as it is."""
        lengths = as_ints(_one_or_many(shape))
        own = dict(enumerate(self.shape, len(lengths) - self.ndim))
        return ops.broadcast_to(
            self, [own.get(a, n) if n == -1 else n for a, n in enumerate(lengths)]
        )

    clamp = clip

    def abs(self) -> "RealArray":
        """The absolute value of each element."""
        return ops.abs(self)

    def exp(self) -> "RealArray":
        """The exponential of each element."""
        return ops.exp(self)

    def log(self) -> "RealArray":
        """The natural logarithm of each element."""
        return ops.log(self)

    def sqrt(self) -> "RealArray":
        """The square root of each element."""
        return ops.sqrt(self)

    def square(self) -> "RealArray":
        """The square of each element."""
        return ops.square(self)

    def tanh(self) -> "RealArray":
        """The hyperbolic tangent of each element."""
        return ops.tanh(self)

    def pow(self, exponent: Any) -> "RealArray":
        """`self ** exponent`."""
        return ops.pow(self, exponent)
