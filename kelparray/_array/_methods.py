"""NumPy's array methods, and those of PyTorch that do not clash, as calls to the namespace."""

# Each `self` is a RealArray, which mypy will not be told of a base class.
# mypy: disable-error-code="misc"

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from .._core import AxisLike, DTypeLike, Order, ShapeLike, as_axis, as_ints, is_bool, is_complex
from ..banks import Stray
from ._aliases import accepts_dim
from ._aliasing import in_place_of_view
from ._late import interop, ops
from ._reductions import Reductions

if TYPE_CHECKING:
    from .._ops import Casting, Options
    from ._hints import ArrayLike, Out
    from ._realarray import RealArray


def _one_or_many(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


_NOT_A_VIEW = Stray(
    "This writes to a copy, and not to the array that view() was called on, whose elements lie in "
    "another order. Write to that array itself, or take the view of its .contiguous()."
)


class Methods(Reductions):
    """The methods that RealArray shares with NumPy's array and PyTorch's tensor."""

    __slots__ = ()

    # Conversion and copying

    def astype(
        self: RealArray,
        dtype: DTypeLike,
        order: Order | None = "K",
        casting: Casting = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> RealArray:
        """The values converted to `dtype`, if NumPy's rule `casting` allows it."""
        if casting != "unsafe" and not ops.can_cast(self, dtype, casting):
            raise TypeError(
                f"Cannot convert {self.dtype} to {ops.dtype(dtype)} by the rule {casting!r}."
            )
        if order == "K":
            return ops.astype(self, dtype, copy=copy)
        return ops.array(self, dtype, copy=copy or None, order=order)

    def copy(self: RealArray, order: Order = "C") -> RealArray:
        """A copy on the same device."""
        return ops.copy(self, order)

    def fill(self: RealArray, value: ArrayLike) -> None:
        """Set every element to `value`."""
        self[...] = value

    # Shape

    @property
    def T(self: RealArray) -> RealArray:
        """A view with the axes reversed."""
        return ops.transpose(self)

    @property
    def mT(self: RealArray) -> RealArray:
        """A view with the last two axes exchanged."""
        return ops.matrix_transpose(self)

    def reshape(
        self: RealArray, *shape: ShapeLike, order: Order = "C", copy: bool | None = None
    ) -> RealArray:
        """The same elements under another shape."""
        return ops.reshape(self, _one_or_many(shape), order, copy=copy)

    def ravel(self: RealArray, order: Order = "C") -> RealArray:
        """The elements along one axis: a view if they lie in that order without gaps."""
        return ops.ravel(self, order)

    def flatten(
        self: RealArray, start_dim: int | Order = 0, end_dim: int = -1, *, order: Order = "C"
    ) -> RealArray:
        """A copy along one axis, as in NumPy; given axes, those merged, as in PyTorch."""
        if isinstance(start_dim, str):
            return self.flatten(order=start_dim)
        if (start_dim, end_dim) == (0, -1):
            if order in ("K", "k"):
                return ops.ravel(ops.copy(self), order)
            return ops.reshape(self, self.size, order, copy=True)
        shape = self.shape or (1,)
        start, stop = as_axis(start_dim, len(shape)), as_axis(end_dim, len(shape)) + 1
        if start >= stop:
            raise ValueError(f"flatten: axis {start_dim} comes after axis {end_dim} of {shape}.")
        merged = (*shape[:start], math.prod(shape[start:stop]), *shape[stop:])
        return in_place_of_view(ops.reshape(self, merged, order), self, "flatten")

    def transpose(self: RealArray, *axes: AxisLike) -> RealArray:
        """A view with the axes reversed, or in the given order, as in NumPy."""
        return ops.transpose(self, _one_or_many(axes) if axes else None)

    def swapaxes(self: RealArray, axis1: int, axis2: int) -> RealArray:
        """A view with two axes exchanged."""
        return ops.swapaxes(self, axis1, axis2)

    @accepts_dim
    def squeeze(self: RealArray, axis: AxisLike = None, *, dim: AxisLike = None) -> RealArray:
        """A view without axes of length one."""
        return ops.squeeze(self, axis)

    @accepts_dim
    def repeat(
        self: RealArray, repeats: ArrayLike, axis: int | None = None, *, dim: int | None = None
    ) -> RealArray:
        """Each element repeated, as in NumPy. PyTorch's `repeat` is `kelparray.tile`."""
        return ops.repeat(self, repeats, axis)

    # Element by element

    @property
    def real(self: RealArray) -> RealArray:
        """A view of the real parts."""
        return ops.real(self)

    @real.setter
    def real(self: RealArray, value: ArrayLike) -> None:
        ops.real(self)[...] = value

    @property
    def imag(self: RealArray) -> RealArray:
        """A view of the imaginary parts; read-only zeros if the array is not complex."""
        return ops.imag(self)

    @imag.setter
    def imag(self: RealArray, value: ArrayLike) -> None:
        if not is_complex(self.dtype):
            raise TypeError(f"A {self.dtype} array has no imaginary part to set.")
        ops.imag(self)[...] = value

    def conj(self: RealArray) -> RealArray:
        """The complex conjugate of each element."""
        return ops.copy(self) if is_bool(self.dtype) else ops.conj(self)

    conjugate = conj

    def clip(
        self: RealArray,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
        out: Out = None,
        **options: Unpack[Options],
    ) -> RealArray:
        """Each element raised to `min` and then lowered to `max`."""
        return ops.clip(self, min, max, out, **options)

    def round(self: RealArray, decimals: int = 0, out: Out = None) -> RealArray:
        """Each element rounded to that many decimals; a half goes to the even neighbour."""
        return ops.round(self, decimals, out)

    # Linear algebra

    def dot(self: RealArray, b: ArrayLike, /, out: Out = None) -> RealArray:
        """NumPy's dot product. It takes the arguments of `kelparray.dot`."""
        return ops.dot(self, b, out)

    def diagonal(self: RealArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> RealArray:
        """A view of a diagonal of two axes."""
        return ops.diagonal(self, offset=offset, axis1=axis1, axis2=axis2)

    def trace(
        self: RealArray,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: DTypeLike = None,
        out: Out = None,
    ) -> RealArray:
        """The sum of a diagonal. It takes the arguments of `kelparray.trace`."""
        return ops.trace(self, offset, axis1, axis2, dtype, out)

    # PyTorch's habits

    def dim(self: RealArray) -> int:
        """`ndim`, under PyTorch's name."""
        return self.ndim

    def numel(self: RealArray) -> int:
        """`size`, under PyTorch's name."""
        return self.size

    def clone(self: RealArray) -> RealArray:
        """A differentiable copy, laid out as this array is."""
        return ops.copy(self)

    def contiguous(self: RealArray) -> RealArray:
        """This array if it lies in C order without gaps, and otherwise a copy that does."""
        if self._layout.contiguous:
            return self
        return in_place_of_view(ops.copy(self, "C"), self, "contiguous")

    def view(self: RealArray, *shape: ShapeLike | DTypeLike, dtype: DTypeLike = None) -> RealArray:
        """With a dtype, the same bytes read as that, as in NumPy.

        With a shape it is `reshape`, as in PyTorch. Layers may lay their results out otherwise than
        PyTorch's do, so it copies if it must, and a write to that copy warns.
        """
        shape = shape if dtype is None else (*shape, ops.dtype(dtype))
        if not shape or isinstance(shape[0], (type, str, ops.dtype)):
            return interop.reinterpreted(self, *cast("tuple[DTypeLike]", shape))
        result = ops.reshape(self, _one_or_many(shape))
        if result._storage is not self._storage:
            result._storage.buffer.stray = _NOT_A_VIEW
        return result

    @overload
    def unsqueeze(self: RealArray, axis: int) -> RealArray: ...
    @overload
    def unsqueeze(self: RealArray, *, dim: int) -> RealArray: ...

    @accepts_dim
    def unsqueeze(self: RealArray, axis: int) -> RealArray:
        """A view with a new axis of length one."""
        return ops.expand_dims(self, axis)

    def permute(self: RealArray, *axes: ShapeLike) -> RealArray:
        """A view with the axes in the given order."""
        return ops.permute_dims(self, _one_or_many(axes))

    def expand(self: RealArray, *shape: ShapeLike) -> RealArray:
        """A read-only broadcast view. A length of -1 keeps that axis as it is."""
        lengths = as_ints(_one_or_many(shape))
        own = dict(enumerate(self.shape, len(lengths) - self.ndim))
        return ops.broadcast_to(
            self, [own.get(a, n) if n == -1 else n for a, n in enumerate(lengths)]
        )

    clamp = clip

    def abs(self: RealArray) -> RealArray:
        """The absolute value of each element."""
        return ops.abs(self)

    def exp(self: RealArray) -> RealArray:
        """The exponential of each element."""
        return ops.exp(self)

    def log(self: RealArray) -> RealArray:
        """The natural logarithm of each element."""
        return ops.log(self)

    def sqrt(self: RealArray) -> RealArray:
        """The square root of each element."""
        return ops.sqrt(self)

    def square(self: RealArray) -> RealArray:
        """The square of each element."""
        return ops.square(self)

    def tanh(self: RealArray) -> RealArray:
        """The hyperbolic tangent of each element."""
        return ops.tanh(self)

    def pow(self: RealArray, exponent: ArrayLike) -> RealArray:
        """`self ** exponent`."""
        return ops.pow(self, exponent)
