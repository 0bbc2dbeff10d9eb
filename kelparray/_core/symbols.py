"""Building expressions with Python's operators and NumPy's promotion."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INT64,
    UINT64,
    DType,
    as_dtype,
    computed_as,
    is_complex,
    is_inexact,
    kind_of,
)
from .expr import Expr, cast, constant, result_of, rewrite
from .hints import DTypeLike, Number
from .operations import Term
from .state import state

_DEFAULTS: dict[type, DType] = {int: INT64, float: FLOAT64, complex: COMPLEX128}
_WEAK_KINDS: dict[str, type] = {"i": int, "f": float, "c": complex}

FUNCTIONS: dict[str, "Function"] = {}


def _operator(name: str, reflected: bool = False) -> Callable[..., "Symbol"]:
    def apply(*args: "Element") -> "Symbol":
        return FUNCTIONS[name](*(args[::-1] if reflected else args))

    return apply


def _in_place(name: str) -> Callable[["Symbol", "Element"], "Symbol"]:
    def apply(self: "Symbol", other: "Element") -> "Symbol":
        result = FUNCTIONS[name](self, other)
        if not state.fusing:  # The library's own bodies only give the name a new value.
            return result
        if self.expr.op == "input":
            raise TypeError("An argument cannot be changed in place. Return its new value.")
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"{name}: cannot write a {result.dtype} result into {self.dtype}.")
        self._build = result.astype(self.dtype)._build
        return self

    return apply


class Symbol:
    """Stands for one element while an expression is written.

    A Python number is `weak`, as in NumPy: it takes the dtype of the array that it meets, so its
    expression is built only once that dtype is known.
    """

    __slots__ = ("dtype", "weak", "_build")
    __array_ufunc__ = None

    def __init__(self, build: Callable[[DType], Expr], dtype: DType, weak: type | None) -> None:
        self._build, self.dtype, self.weak = build, dtype, weak

    @property
    def expr(self) -> Expr:
        """The expression, in the symbol's own dtype."""
        return self._build(self.dtype)

    def astype(self, dtype: DTypeLike) -> "Symbol":
        """The value converted to `dtype`."""
        dtype = as_dtype(dtype)
        fits = self.weak is int or (self.weak is float and is_inexact(dtype)) or is_complex(dtype)
        return symbol(self._build(dtype) if fits else cast(self.expr, dtype))

    def at(self, *coordinates: "Element") -> "Symbol":
        """An input's element at other coordinates, one per axis; zero if they are out of range."""
        if self.expr.op != "input":
            raise TypeError("Only an array argument can be read at other coordinates.")
        args = tuple(symbol(c).astype(INT64).expr for c in coordinates)
        return symbol(Expr("load", self.dtype, args, self.expr.attr))

    def __bool__(self) -> bool:
        raise TypeError("An expression has no truth value. Use where().")

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("This function cannot be part of a kernel.")

    def __pos__(self) -> "Symbol":
        return self.astype((-self).dtype)  # Like negation, it refuses bool.

    def __pow__(self, power: "Element") -> "Symbol":
        if type(power) in (int, float) and power in (2, 3, 0.5) and kind_of(self.dtype) == "f":
            # A general power costs some fifty times these.
            square = self * self
            return (
                square if power == 2 else square * self if power == 3 else FUNCTIONS["sqrt"](self)
            )
        return FUNCTIONS["pow"](self, power)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __rpow__ = _operator("pow", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __iadd__, __isub__, __imul__ = map(_in_place, ("add", "subtract", "multiply"))
    __itruediv__, __ifloordiv__, __imod__ = map(_in_place, ("divide", "floor_divide", "remainder"))
    __iand__, __ior__, __ixor__ = map(_in_place, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __ilshift__, __irshift__, __ipow__ = map(_in_place, ("left_shift", "right_shift", "pow"))
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _operator("negative"), _operator("abs"), _operator("invert")


Element = Symbol | Number


def symbol(value: Element | Expr) -> Symbol:
    """A Symbol for an expression, or for a number that becomes part of the kernel."""
    if isinstance(value, Symbol):
        return value
    if isinstance(value, Expr):
        return Symbol(lambda dtype: cast(value, dtype), value.dtype, None)
    if type(value) in _DEFAULTS:
        return Symbol(lambda dtype: constant(value, dtype), _DEFAULTS[type(value)], type(value))
    if not isinstance(value, (bool, np.generic)):
        raise TypeError(
            f"An expression takes its arguments and numbers, not {type(value).__name__}."
        )
    return symbol(constant(value, as_dtype(type(value))))


def scalar(index: int, kind: type) -> Symbol:
    """A Symbol for a number of type `kind` that is passed at launch."""
    if kind in _DEFAULTS:
        return Symbol(lambda dtype: Expr("scalar", dtype, (), index), _DEFAULTS[kind], kind)
    return symbol(Expr("scalar", as_dtype(kind), (), index))


def position(axis: int | None = None) -> Symbol:
    """The element's coordinate along `axis` (which may be negative), or its flat C-order index."""
    return symbol(Expr("position", INT64, (), axis))


def checked(value: Element, valid: Symbol, message: str) -> Symbol:
    """`value`; if `valid` is false anywhere, the next read raises `message`.

    It is raised as an IndexError, unless it is a `Failure`.
    """
    node = symbol(value).expr
    return symbol(Expr("checked", node.dtype, (node, valid.expr), message))


def over(kind: str, value: Element) -> Symbol:
    """The "sum", "prod", "max", "min", "argmax" or "argmin" of `value` over the reduced axes.

    It marks a place in an expression; `split_terms` turns such places into an operation's terms.
    """
    dtype = symbol(value).dtype
    term = Term(kind, cast(symbol(value).expr, computed_as(dtype)))
    total = symbol(Expr("over", term.dtype, (term.value,), kind))
    return total if kind.startswith("arg") else total.astype(dtype)


def split_terms(roots: Sequence[Expr]) -> tuple[tuple[Term, ...], tuple[Expr, ...]]:
    """The terms that `over` marked, inner ones first, and the expressions reading their results."""
    terms: list[Term] = []

    def change(node: Expr) -> Expr:
        if node.op != "over":
            return node
        terms.append(Term(node.attr, node.args[0]))
        return result_of(len(terms) - 1, node.dtype)

    outputs = rewrite(roots, change)
    return tuple(terms), outputs


def common_dtype(*values: Symbol) -> DType:
    """The dtype that NumPy promotes these values to."""
    return np.result_type(*(v.weak(0) if v.weak else v.dtype for v in values))


def where(condition: Element | Expr, chosen: Element, other: Element) -> Symbol:
    """`chosen` where the condition holds, else `other`. Two Python numbers give a weak result."""
    test, a, b = symbol(condition).astype(BOOL).expr, symbol(chosen), symbol(other)

    def build(dtype: DType) -> Expr:
        return Expr("where", dtype, (test, a.astype(dtype).expr, b.astype(dtype).expr))

    dtype = common_dtype(a, b)
    if a.weak and b.weak:
        return Symbol(build, dtype, _WEAK_KINDS[kind_of(dtype)])
    return symbol(build(dtype))


class Function:
    """An element-wise function: its types, its code for each bank, and its derivative.

    `host` computes it with NumPy. `types` is the ufunc whose promotion it follows, by default
    `host`, or a function from the arguments' dtypes to those dtypes and the result's.

    `code` maps dtype kinds (letters of "biufc") to OpenCL C. There `{0}` and `{1}` are the
    arguments, `{T}` their type, `{U}` a conversion to unsigned, `{bits}` their width and `{S}`
    their element type. The text must suit scalars and vectors alike, unless it calls a helper
    named `..._{S}` from kernels/, which takes scalars. Complex code defaults to such a helper.

    `gradient(grad, result, *args)` gives the gradient of each argument. None means zero.
    """

    def __init__(
        self,
        name: str,
        host: Any,
        code: dict[str, str],
        gradient: Callable[..., Any] | None = None,
        types: Any = None,
    ) -> None:
        self.name, self.host, self.gradient = name, host, gradient
        self.types = host if types is None else types
        self.code = {kind: text for kinds, text in code.items() for kind in kinds}
        FUNCTIONS[name] = self

    def _resolve(self, kinds: list[Any]) -> list[DType]:
        try:
            if isinstance(self.types, np.ufunc):
                return [as_dtype(d) for d in self.types.resolve_dtypes((*kinds, None))]
            return list(self.types(*(_DEFAULTS.get(kind, kind) for kind in kinds)))
        except TypeError as error:
            names = " and ".join(getattr(kind, "__name__", None) or kind.name for kind in kinds)
            raise TypeError(f"{self.name} is not defined for {names}: {error}") from None

    def __call__(self, *values: Element) -> Symbol:
        args = [symbol(value) for value in values]
        if all(arg.weak for arg in args):
            return self._of_numbers(args)
        *dtypes, result = self._resolve([arg.weak or arg.dtype for arg in args])
        args = [arg.astype(dtype) for arg, dtype in zip(args, dtypes, strict=True)]
        if result == BOOL and set(dtypes) == {INT64, UINT64}:
            # No type holds both, but a negative value is below every unsigned one.
            negative = args[dtypes.index(INT64)] < 0
            signs = [np.int8(-1 if dtype == INT64 else 0) for dtype in dtypes]
            return where(negative, self.host(*signs), self(*(a.astype(UINT64) for a in args)))
        return symbol(Expr(self.name, result, tuple(arg.expr for arg in args)))

    def _of_numbers(self, args: list[Symbol]) -> Symbol:
        exact = self(*(symbol(arg.expr) for arg in args))

        def build(dtype: DType) -> Expr:
            real = all(arg.weak is not complex for arg in args)
            if real and kind_of(exact.dtype) == kind_of(dtype) == "f":
                return cast(self(*(arg.astype(computed_as(dtype)) for arg in args)).expr, dtype)
            return cast(exact.expr, dtype)

        weak = _WEAK_KINDS.get(kind_of(exact.dtype))
        return Symbol(build, exact.dtype, weak) if weak else exact
