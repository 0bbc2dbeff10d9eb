"""Element-wise expressions as plain data.

An expression says how to compute one element of a result. Its `op` is the name of a function
in `functions.py`, or one of these:

    input     the element of input `attr`, broadcast to the result's shape
    scalar    the number at position `attr` of the launch's scalars
    constant  the number whose bytes are `attr`
    position  the element's coordinate along axis `attr`; its flat C-order index if that is None
    result    value `attr` of the surrounding reduction, product or convolution
    load      input `attr` at the coordinates `args`; zero where they are out of range
    checked   `args[0]`; where `args[1]` is false the launch reports the text `attr`
    cast      `args[0]` converted
    source    a user's OpenCL C function of `args`; `attr` is its preamble and its text
    where     `args[1]` where `args[0]` is true, else `args[2]`
"""

import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .dtypes import NARROWED, DType, is_complex, kind_of

# Not a WeakValueDictionary: that runs Python code when a node dies, where a Ctrl-C would be lost.
_LIVE: "dict[tuple[Any, ...], weakref.KeyedRef[Any, Expr]]" = {}
_DEAD: "list[weakref.KeyedRef[Any, Expr]]" = []
_LOCK = threading.RLock()


class Expr:
    """One node. Equal expressions are the same object, so they hash and compare by identity."""

    __slots__ = ("op", "dtype", "args", "attr", "__weakref__")
    op: str
    dtype: DType
    args: tuple["Expr", ...]
    attr: Any

    def __new__(cls, op: str, dtype: DType, args: tuple["Expr", ...] = (), attr: Any = None) -> Any:
        key = (op, dtype, args, attr)
        with _LOCK:
            known = _LIVE.get(key)
            node = known and known()
            if node is None:
                while _DEAD:
                    if _LIVE.get((dead := _DEAD.pop()).key) is dead:
                        del _LIVE[dead.key]
                node = super().__new__(cls)
                node.op, node.dtype, node.args, node.attr = key
                _LIVE[key] = weakref.KeyedRef(node, _DEAD.append, key)
        return node

    @property
    def value(self) -> Any:
        """A constant's number."""
        return np.frombuffer(self.attr, self.dtype)[0]

    def __repr__(self) -> str:
        if self.op == "constant":
            return str(self.value)
        if not self.args:
            return f"{self.op}{self.attr}"
        return f"{self.op}({', '.join(arg.op if arg.args else repr(arg) for arg in self.args)})"


def input_of(index: int, dtype: DType) -> Expr:
    """The element of an operation's input."""
    return Expr("input", dtype, (), index)


def result_of(index: int, dtype: DType) -> Expr:
    """A value that the surrounding operation computed."""
    return Expr("result", dtype, (), index)


def constant(value: Any, dtype: DType) -> Expr:
    """A number that is part of the kernel's source."""
    with np.errstate(all="ignore"):
        return Expr("constant", dtype, (), dtype.type(value).tobytes())


def cast(node: Expr, dtype: DType) -> Expr:
    """`node` converted to `dtype`, as `astype` would."""
    if node.dtype == dtype:
        return node
    if is_complex(node.dtype) and kind_of(dtype) not in "cb":
        return cast(Expr("real", np.finfo(node.dtype).dtype, (node,)), dtype)
    return Expr("cast", dtype, (node,))


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Every node once, each after its arguments."""
    done: dict[Expr, None] = {}
    stack = list(roots)[::-1]
    while stack:
        node = stack[-1]
        waiting = [arg for arg in node.args if arg not in done]
        if waiting:
            stack.extend(reversed(waiting))
        else:
            done[stack.pop()] = None
    return list(done)


def rewrite(roots: Iterable[Expr], change: Callable[[Expr], Expr]) -> tuple[Expr, ...]:
    """Rebuild from the leaves up, passing each rebuilt node through `change`."""
    roots = tuple(roots)
    new: dict[Expr, Expr] = {}
    for node in walk(roots):
        new[node] = change(Expr(node.op, node.dtype, tuple(new[a] for a in node.args), node.attr))
    return tuple(new[root] for root in roots)


def substitute(roots: Iterable[Expr], replacements: dict[Expr, Expr]) -> tuple[Expr, ...]:
    """Replace whole subexpressions. The replacements themselves are left as they are."""
    roots = tuple(roots)
    new = dict(replacements)
    for node in walk(roots):
        if node not in new:
            new[node] = Expr(node.op, node.dtype, tuple(new[a] for a in node.args), node.attr)
    return tuple(new[root] for root in roots)


def inputs_read(roots: Iterable[Expr], how: tuple[str, ...] = ("input", "load")) -> list[int]:
    """The indices of the inputs that the expressions read, in order."""
    return sorted({node.attr for node in walk(roots) if node.op in how})


def renumber(roots: Iterable[Expr], inputs: dict[int, int]) -> tuple[Expr, ...]:
    """Make the expressions read input `inputs[i]` where they read input `i`."""

    def change(node: Expr) -> Expr:
        if node.op in ("input", "load"):
            return Expr(node.op, node.dtype, node.args, inputs[node.attr])
        return node

    return rewrite(roots, change)


def shifted(roots: Iterable[Expr], inputs: int, scalars: int) -> tuple[Expr, ...]:
    """The expressions with their inputs and scalars numbered that much higher."""
    by = {"input": inputs, "load": inputs, "scalar": scalars}
    return rewrite(
        roots, lambda n: Expr(n.op, n.dtype, n.args, n.attr + by[n.op]) if n.op in by else n
    )


def narrow(roots: Iterable[Expr]) -> tuple[Expr, ...]:
    """The same computation with single precision in place of double."""

    def change(node: Expr) -> Expr:
        dtype = NARROWED.get(node.dtype, node.dtype)
        if node.op == "constant":
            return constant(node.value, dtype)
        if node.op == "cast":
            return cast(node.args[0], dtype)
        return Expr(node.op, dtype, node.args, node.attr)

    return rewrite(roots, change)
