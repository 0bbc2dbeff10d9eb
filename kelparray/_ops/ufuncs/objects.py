"""The ufunc class, and a subclass for each form of call."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Self, SupportsIndex, Unpack

import numpy as np

from ..._array import ArrayLike, Key, Out, RealArray, accepts_dim
from ..._core import SUPPORTED, AxisLike, DType, DTypeLike
from ..creation import operand, operands
from . import at as _at, folding
from .calling import Options, Outs, ProductOptions, call, call_product, general_kernel, targets_of
from .rules import NUMPY_NAMES, Rule, Screen

_PRODUCTS = {
    "matmul": "(n?,k),(k,m?)->(n?,m?)",
    "matvec": "(m,n),(n)->(m)",
    "vecdot": "(n),(n)->()",
    "vecmat": "(n),(n,m)->(m)",
}


class _OfInstances:
    """A `__signature__` that is worked out when it is asked for, and that the class lacks."""

    def __get__(self, instance: ufunc | None, owner: type) -> inspect.Signature | None:
        return None if instance is None else instance._spelled_out()


class ufunc:
    """The class of `add`, `sin` and every other function that is a ufunc in NumPy.

    A call takes NumPy's `out`, `where`, `dtype`, `casting` and `order`.

    >>> ka.maximum.accumulate(ka.asarray([1, 3, 2, 5])).tolist()
    [1, 3, 3, 5]
    """

    __module__ = "kelparray"
    __name__: str
    __qualname__: str
    __signature__ = _OfInstances()
    _rule: Rule
    _function: Callable[..., Any]  # The rule's, for the calls that have no options.

    def __new__(cls, *args: object) -> Self:
        raise TypeError("A ufunc cannot be made. For an element-wise kernel, use kelparray.fused.")

    @classmethod
    def _of(
        cls, name: str, function: Callable[..., Any], doc: str | None, screen: Screen | None = None
    ) -> Self:
        self = object.__new__(cls)
        # Older NumPy lacks matvec and vecmat, whose dtypes are matmul's.
        model = getattr(np, NUMPY_NAMES.get(name, name), np.matmul)
        self._rule = Rule(name, function, model, general_kernel(name, function, model.nin), screen)
        self._function, self.__doc__, self.__module__ = function, doc, "kelparray"
        self.__name__ = self.__qualname__ = name
        return self

    def __repr__(self) -> str:
        return f"<kelparray.ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError  # Each subclass has its own.

    def _spelled_out(self) -> inspect.Signature:
        """The call's signature, with each of its options by name."""
        *own, _ = inspect.signature(self.__call__).parameters.values()
        shared = inspect.signature(call if self.signature is None else call_product).parameters
        known = {parameter.name for parameter in own}
        own += [p for p in shared.values() if p.kind is p.KEYWORD_ONLY and p.name not in known]
        return inspect.signature(self.__call__).replace(parameters=own)

    @property
    def nin(self) -> int:
        """The number of operands."""
        return self._rule.model.nin

    @property
    def nout(self) -> int:
        """The number of results."""
        return self._rule.model.nout

    @property
    def nargs(self) -> int:
        """The number of operands and results together."""
        return self.nin + self.nout

    @property
    def identity(self) -> bool | int | float | None:
        """What `reduce` gives for no elements, or None if that is an error."""
        return self._rule.model.identity

    @property
    def signature(self) -> str | None:
        """The axes that a product works on, as in "(n),(n)->()". None if it is element-wise."""
        return _PRODUCTS.get(self.__name__)

    @property
    def types(self) -> list[str]:
        """The dtypes that it computes in, in NumPy's letters, as in "ff->f"."""
        letters = {"-", ">", "q", "Q", *(dtype.char for dtype in SUPPORTED)}
        return [loop for loop in self._rule.model.types if letters.issuperset(loop)]

    @property
    def ntypes(self) -> int:
        """The length of `types`."""
        return len(self.types)

    def resolve_dtypes(
        self, dtypes: tuple[DType | type | None, ...], **options: Any
    ) -> tuple[DType, ...]:
        """The dtypes that a call would compute in and give, as NumPy's method finds them."""
        return self._rule.model.resolve_dtypes(dtypes, **options)

    def _folding(self, method: str, out: Outs = None) -> Out:
        """The one `out` of a method that only element-wise functions of two operands have."""
        if self.signature is not None or (self.nin, self.nout) != (2, 1):
            error = ValueError if self.signature is None else RuntimeError
            raise error(
                f"{self.__name__} has no {method}: that is for element-wise functions with two "
                "operands and one result."
            )
        return targets_of(self._rule, out)[0]

    def reduce(
        self,
        array: ArrayLike,
        axis: AxisLike = 0,
        dtype: DTypeLike = None,
        out: Outs = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> RealArray:
        """Combine the elements along the given axes, starting from `initial`."""
        out = self._folding("reduce", out)
        return folding.reduce(
            self._rule, operand(array), axis, dtype, out, keepdims, initial, where
        )

    def accumulate(
        self, array: ArrayLike, axis: SupportsIndex = 0, dtype: DTypeLike = None, out: Outs = None
    ) -> RealArray:
        """Combine the elements along an axis, and keep every total on the way."""
        out = self._folding("accumulate", out)
        return folding.accumulate(self._rule, operand(array), axis, dtype, out)

    def reduceat(
        self,
        array: ArrayLike,
        indices: ArrayLike,
        axis: SupportsIndex = 0,
        dtype: DTypeLike = None,
        out: Outs = None,
    ) -> RealArray:
        """`reduce` from each index up to the next. If that is no larger, the one element."""
        out = self._folding("reduceat", out)
        x = operand(array, indices if isinstance(indices, RealArray) else None)
        return folding.reduceat(self._rule, x, indices, axis, dtype, out)

    def outer(
        self, A: ArrayLike, B: ArrayLike, /, out: Outs = None, **options: Unpack[Options]
    ) -> Any:
        """The function of every element of `A` with every element of `B`."""
        if self.signature is not None or self.nin != 2:
            error = ValueError if self.signature is None else TypeError
            raise error(f"{self.__name__} has no outer: that takes two operands, one by one.")
        a, b = operands(A, B)
        return self(a.reshape(a.shape + (1,) * b.ndim), b, out, **options)

    def at(self, a: ArrayLike, indices: Key, b: ArrayLike | None = None, /) -> None:
        """In place, `a[indices] = f(a[indices], b)`, once for each time that a place is named.

        >>> x = ka.zeros(3)
        >>> ka.maximum.at(x, [0, 0, 2], [4.0, 1.0, 2.0])
        >>> x.tolist()
        [4.0, 0.0, 2.0]
        """
        name = self.__name__
        if self.signature is not None or self.nout != 1:
            error = ValueError if self.signature is None else TypeError
            raise error(f"{name} has no at: that is for element-wise functions with one result.")
        if not isinstance(a, (RealArray, np.ndarray)):
            raise TypeError(f"{name}.at writes to an array, not to a {type(a).__name__}.")
        if (b is None) != (self.nin == 1):
            raise ValueError(f"{name}.at {'needs a' if b is None else 'takes no'} second operand.")
        _at.at(self._rule, operand(a), indices, () if b is None else (b,))


class Unary(ufunc):
    """A ufunc of one operand."""

    def __call__(self, x: ArrayLike, /, out: Outs = None, **options: Unpack[Options]) -> RealArray:
        if out is None and not options:
            return self._function(x)
        if type(out) is RealArray and not options:
            return self._function(x, out=out)
        return call(self._rule, (x,), out, **options)


class Binary(ufunc):
    """A ufunc of two operands."""

    def __call__(
        self, x1: ArrayLike, x2: ArrayLike, /, out: Outs = None, **options: Unpack[Options]
    ) -> RealArray:
        if (out is None or type(out) is RealArray) and not options:
            return self._function(x1, x2, out)
        return call(self._rule, (x1, x2), out, **options)


def _both(out: Outs, second: Out) -> Any:
    """Two results' destinations, which may be given as one tuple or as two arguments."""
    return (out, second) if second is not None or isinstance(out, (RealArray, np.ndarray)) else out


class UnaryPair(ufunc):
    """A ufunc of one operand, with two results."""

    def __call__(
        self, x: ArrayLike, /, out: Outs = None, out2: Out = None, **options: Unpack[Options]
    ) -> tuple[RealArray, RealArray]:
        return call(self._rule, (x,), _both(out, out2), **options)


class BinaryPair(ufunc):
    """A ufunc of two operands, with two results."""

    def __call__(
        self,
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: Outs = None,
        out2: Out = None,
        **options: Unpack[Options],
    ) -> tuple[RealArray, RealArray]:
        if out is None and out2 is None and not options:
            return self._function(x1, x2)
        return call(self._rule, (x1, x2), _both(out, out2), **options)


class Product(ufunc):
    """A ufunc of a matrix, and a vector or another matrix."""

    def __call__(
        self, x1: ArrayLike, x2: ArrayLike, /, out: Outs = None, **options: Unpack[ProductOptions]
    ) -> RealArray:
        if (out is None or type(out) is RealArray) and not options:
            return self._function(x1, x2, out)
        return call_product(self._rule, (x1, x2), out, **options)


class VectorProduct(ufunc):
    """A ufunc of two vectors."""

    @accepts_dim
    def __call__(
        self,
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: Outs = None,
        *,
        axis: SupportsIndex = -1,
        dim: SupportsIndex | None = None,
        **options: Unpack[ProductOptions],
    ) -> RealArray:
        if (out is None or type(out) is RealArray) and not options:
            return self._function(x1, x2, out, axis)
        along = None if axis == -1 else axis
        return call_product(self._rule, (x1, x2), out, axis=along, **options)
