"""Python's operators, as calls to the namespace."""

# Each `self` is a RealArray, which mypy will not be told of a base class.
# mypy: disable-error-code="misc"

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ._flat import flatiter
from ._late import ops

if TYPE_CHECKING:
    from ._hints import ArrayLike
    from ._realarray import RealArray

_Binary = Callable[["Operators", "ArrayLike"], "RealArray"]


def _binary(name: str, reflected: bool = False, in_place: bool = False) -> _Binary:
    def operator(self: Operators, other: ArrayLike, /) -> RealArray:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        function = getattr(ops, name)._function  # An operator has no options to look at.
        if reflected:
            return function(other, self)
        return function(self, other, self) if in_place else function(self, other)

    return operator


def _forms(name: str) -> tuple[_Binary, _Binary, _Binary]:
    return _binary(name), _binary(name, reflected=True), _binary(name, in_place=True)


class Operators:
    """RealArray's operators."""

    __slots__ = ()

    __add__, __radd__, __iadd__ = _forms("add")
    __sub__, __rsub__, __isub__ = _forms("subtract")
    __mul__, __rmul__, __imul__ = _forms("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _forms("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms("floor_divide")
    __mod__, __rmod__, __imod__ = _forms("remainder")
    __pow__, __rpow__, __ipow__ = _forms("pow")
    __matmul__, __rmatmul__, __imatmul__ = _forms("matmul")
    __lshift__, __rlshift__, __ilshift__ = _forms("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _forms("bitwise_right_shift")
    __xor__, __rxor__, __ixor__ = _forms("bitwise_xor")
    __and__, __rand__, __iand__ = _forms("bitwise_and")
    __or__, __ror__, __ior__ = _forms("bitwise_or")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__: ClassVar[_Binary] = _binary("equal")  # type: ignore[assignment]
    __ne__: ClassVar[_Binary] = _binary("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__  # As in PyTorch, so that parameters can be dictionary keys.

    def __neg__(self: RealArray) -> RealArray:
        return ops.negative._function(self)

    def __pos__(self: RealArray) -> RealArray:
        return ops.positive(self)

    def __abs__(self: RealArray) -> RealArray:
        return ops.abs._function(self)

    def __invert__(self: RealArray) -> RealArray:
        return ops.bitwise_invert._function(self)

    def __divmod__(self: RealArray, other: ArrayLike) -> tuple[RealArray, RealArray]:
        return ops.divmod(self, other)

    def __rdivmod__(self: RealArray, other: ArrayLike) -> tuple[RealArray, RealArray]:
        return ops.divmod(other, self)

    def __round__(self: RealArray, ndigits: int | None = None) -> Any:
        # A reduction gives a 0-d array where NumPy gives a scalar, which round() makes an int of.
        if ndigits is None and not self.ndim:
            return round(self.item())
        return ops.round(self, ndigits or 0)


_OPERANDS = (Operators, int, float, complex, np.generic, np.ndarray, list, tuple, range, flatiter)
