"""PyTorch's methods that end in an underscore: each writes to the array, and returns it."""

# Each `self` is a RealArray, which mypy will not be told of a base class.
# mypy: disable-error-code="misc"

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from .._core import FLOAT32, as_axis, is_inexact
from ._late import namespace, ops

if TYPE_CHECKING:
    from ._hints import ArrayLike
    from ._realarray import RealArray

Rounding = Literal["floor", "trunc"] | None


def scaled(other: ArrayLike, alpha: float) -> ArrayLike:
    """`alpha * other`. A Python number stays one, so that it decides no dtype or device."""
    if isinstance(alpha, (int, float)) and alpha == 1:
        return other
    return other * alpha if isinstance(other, (int, float, complex)) else ops.multiply(other, alpha)


def divided(x: ArrayLike, other: ArrayLike, rounding: Rounding, out: RealArray | None) -> RealArray:
    """The body of `div` and `div_`."""
    if rounding is None:
        return ops.divide(x, other, out=out)
    if rounding == "floor":
        return ops.floor_divide(x, other, out=out)
    if rounding != "trunc":
        raise ValueError(f'div: rounding_mode is None, "floor" or "trunc", not {rounding!r}.')
    rest = ops.fmod(x, other)
    if is_inexact(rest.dtype):
        return ops.trunc(ops.divide(x, other), out=out)
    return ops.floor_divide(ops.subtract(x, rest), other, out=out)


class InPlace:
    """As with `+=`, a leaf that requires grad can be written to only inside `no_grad`."""

    __slots__ = ()

    def fill_(self: RealArray, value: ArrayLike) -> RealArray:
        """Set every element to `value`. A 0-d array on the host is uploaded, as by `copy_`."""
        if isinstance(value, ops.ndarray) and not value.ndim and self.is_gpu and not value.is_gpu:
            value = value.to(self)
        self[...] = value
        return self

    def zero_(self: RealArray) -> RealArray:
        """Set every element to zero."""
        return self.fill_(0)

    def copy_(self: RealArray, src: ArrayLike, non_blocking: bool = False) -> RealArray:
        """Take the values of `src`, which are copied from another device if need be."""
        source = ops.operand(src, self)
        return self.fill_(source if source._bank is self._bank else source.to(self))

    def add_(self: RealArray, other: ArrayLike, *, alpha: float = 1) -> RealArray:
        """`self += alpha * other`."""
        return ops.add(self, scaled(other, alpha), out=self)

    def sub_(self: RealArray, other: ArrayLike, *, alpha: float = 1) -> RealArray:
        """`self -= alpha * other`."""
        return ops.subtract(self, scaled(other, alpha), out=self)

    def mul_(self: RealArray, other: ArrayLike) -> RealArray:
        """`self *= other`."""
        return ops.multiply(self, other, out=self)

    def div_(self: RealArray, other: ArrayLike, *, rounding_mode: Rounding = None) -> RealArray:
        """`self /= other`, rounded if `rounding_mode` is "floor" or "trunc"."""
        return divided(self, other, rounding_mode, self)

    def pow_(self: RealArray, exponent: ArrayLike) -> RealArray:
        """`self **= exponent`."""
        return ops.pow(self, exponent, out=self)

    def addcmul_(
        self: RealArray, tensor1: ArrayLike, tensor2: ArrayLike, *, value: float = 1
    ) -> RealArray:
        """`self += value * tensor1 * tensor2`."""
        return self.add_(ops.multiply(scaled(tensor1, value), tensor2))

    def addcdiv_(
        self: RealArray, tensor1: ArrayLike, tensor2: ArrayLike, *, value: float = 1
    ) -> RealArray:
        """`self += value * tensor1 / tensor2`."""
        return self.add_(ops.divide(scaled(tensor1, value), tensor2))

    def lerp_(self: RealArray, end: ArrayLike, weight: ArrayLike) -> RealArray:
        """`self += weight * (end - self)`."""
        return self.add_(ops.multiply(ops.subtract(end, self), weight))

    def clamp_(
        self: RealArray, min: ArrayLike | None = None, max: ArrayLike | None = None
    ) -> RealArray:
        """Raise each element to `min`, and then lower it to `max`."""
        return ops.clip(self, min, max, self)

    def neg_(self: RealArray) -> RealArray:
        """Negate each element."""
        return ops.negative(self, out=self)

    def abs_(self: RealArray) -> RealArray:
        """Replace each element by its absolute value."""
        return ops.abs(self, out=self)

    def exp_(self: RealArray) -> RealArray:
        """Replace each element by its exponential."""
        return ops.exp(self, out=self)

    def sqrt_(self: RealArray) -> RealArray:
        """Replace each element by its square root."""
        return ops.sqrt(self, out=self)

    def tanh_(self: RealArray) -> RealArray:
        """Replace each element by its hyperbolic tangent."""
        return ops.tanh(self, out=self)

    def sigmoid_(self: RealArray) -> RealArray:
        """Replace each element by its `sigmoid`."""
        return self.fill_(self.sigmoid())

    def relu_(self: RealArray) -> RealArray:
        """Replace each negative element by zero."""
        return namespace.nn.functional.relu(self, inplace=True)

    def masked_fill_(self: RealArray, mask: ArrayLike, value: ArrayLike) -> RealArray:
        """Put `value` wherever `mask` is true."""
        return namespace._habits.fill_under(self, mask, value, self)

    def scatter_(
        self: RealArray,
        dim: int,
        index: ArrayLike,
        src: ArrayLike | None = None,
        *,
        value: ArrayLike | None = None,
    ) -> RealArray:
        """Put `src`, an array or a number, in the places that `gather` would read."""
        return namespace._habits.scatter_into(self, dim, index, src, value)

    def scatter_add_(self: RealArray, dim: int, index: ArrayLike, src: ArrayLike) -> RealArray:
        """Add `src` in the places that `gather` would read."""
        return namespace._habits.scatter_into(self, dim, index, src, None, add=True)

    def index_add_(
        self: RealArray, dim: int, index: ArrayLike, source: ArrayLike, *, alpha: float = 1
    ) -> RealArray:
        """Add the slices of `alpha * source` to those that `index_select` would read."""
        return namespace._habits.add_slices(self, as_axis(dim, self.ndim), index, source, alpha)

    def normal_(self: RealArray, mean: float = 0.0, std: float = 1.0) -> RealArray:
        """Fill with draws from a normal distribution."""
        draw = namespace.random.normal
        return self.fill_(draw(mean, std, self.shape, dtype=self.dtype, device=self.device))

    def uniform_(self: RealArray, low: float = 0.0, high: float = 1.0, /) -> RealArray:
        """Fill with floats spread evenly over [low, high)."""
        draw = namespace.random.uniform
        return self.fill_(draw(low, high, self.shape, dtype=self.dtype, device=self.device))

    def random_(self: RealArray, low: int, high: int | None = None, /) -> RealArray:
        """Fill with integers in [low, high), or in [0, low)."""
        draw = namespace.randint
        return self.fill_(draw(low, high, self.shape, dtype=self.dtype, device=self.device))

    def bernoulli_(self: RealArray, p: ArrayLike = 0.5) -> RealArray:
        """Fill with ones at probability `p`, and otherwise zeros."""
        if isinstance(p, (int, float)):
            p = self.new_full((), p, dtype=FLOAT32)
        return self.fill_(namespace.bernoulli(ops.operand(p, self).expand_as(self)))
