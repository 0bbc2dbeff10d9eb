"""`__array_ufunc__`: NumPy's ufuncs and their methods, as calls to the namespace."""

from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from .. import _ops as xp
from .._array import NUMBER_TYPES, ArrayLike, Key, Out, RealArray
from .._core import AxisLike, DType, DTypeLike, as_axes, as_axis
from .._ops import Casting, deliver, operand, operands
from .numpy_protocol import Unsupported, leave_to_numpy, plain

_RENAMED = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{name: f"bitwise_{name}" for name in ("invert", "left_shift", "right_shift")},
    "absolute": "abs",
    "conjugate": "conj",
    "power": "pow",
}
_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "fmax": "nanmax",
    "fmin": "nanmin",
    "logical_and": "all",
    "logical_or": "any",
}
_ACCUMULATIONS = {"add": "cumulative_sum", "multiply": "cumulative_prod"}


def _matvec(matrix: ArrayLike, vector: ArrayLike, out: Out = None) -> RealArray:
    if operand(matrix).ndim < 2:
        raise ValueError(f"A matrix needs two axes, but the shape is {operand(matrix).shape}.")
    return deliver(xp.matmul(matrix, xp.expand_dims(vector, -1)).squeeze(-1), out, "matvec")


def _vecmat(vector: ArrayLike, matrix: ArrayLike, out: Out = None) -> RealArray:
    return _matvec(xp.matrix_transpose(matrix), xp.conj(vector), out)


_DERIVED: dict[str, Callable[..., RealArray]] = {"matvec": _matvec, "vecmat": _vecmat}


def array_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[object], kwargs: dict[str, Any]
) -> Any:
    """The body of `RealArray.__array_ufunc__`."""
    if any(map(_has_own_override, (*inputs, *kwargs.get("out", ())))):
        return NotImplemented
    name = ufunc.__name__
    try:
        # Another library's ufunc may have the name of one of NumPy's and another meaning.
        if getattr(np, name, None) is not ufunc or method not in _METHODS:
            raise Unsupported
        return _METHODS[method](ufunc, *inputs, **kwargs)
    except Unsupported as problem:
        name = f"The ufunc {name}" + ("" if method == "__call__" else f".{method}")
        return leave_to_numpy(name, problem, getattr(ufunc, method), inputs, kwargs)


def _has_own_override(value: object) -> bool:
    if isinstance(value, np.ma.MaskedArray):
        return True  # Its mask would be dropped.
    return hasattr(value, "__array_ufunc__") and not isinstance(value, (RealArray, np.ndarray))


def _ours(name: str | None) -> Callable[..., Any]:
    function = getattr(xp, name or "", None) or _DERIVED.get(name or "")
    if function is None:
        raise Unsupported
    return function


def _refuse(options: dict[str, Any]) -> None:
    if options:
        raise Unsupported(f"with {next(iter(options))}=")


def _converted(value: ArrayLike, dtype: DType) -> ArrayLike:
    return dtype.type(value) if type(value) in NUMBER_TYPES else xp.astype(value, dtype, copy=False)


def _call(
    ufunc: np.ufunc,
    *inputs: ArrayLike,
    out: tuple[Out, ...] = (None,),
    where: ArrayLike = True,
    dtype: DTypeLike = None,
    casting: Casting = "same_kind",
    subok: bool = True,
    **options: Any,
) -> object:
    name, inputs, where = ufunc.__name__, tuple(map(plain, inputs)), plain(where)
    if name == "divmod":
        halves = zip((np.floor_divide, np.remainder), out * (2 // len(out)), strict=True)
        return tuple(
            _call(
                half, *inputs, out=(target,), where=where, dtype=dtype, casting=casting, **options
            )
            for half, target in halves
        )
    function = _ours(_RENAMED.get(name, name))
    extra = {"axis": options.pop("axis")} if name == "vecdot" and "axis" in options else {}
    if options.get("order") == "K":
        del options["order"]
    _refuse(options)
    (target,) = out
    if dtype is not None or casting != "same_kind":
        kinds = [type(x) if type(x) in (int, float, complex) else _dtype_of(x) for x in inputs]
        loop = ufunc.resolve_dtypes(
            (*kinds, None if target is None else target.dtype),
            signature=(*[None] * len(inputs), None if dtype is None else np.dtype(dtype)),
            casting=casting,
        )
        inputs = tuple(map(_converted, inputs, loop))
    if target is None:
        return function(*inputs, **extra)  # NumPy leaves what `where` excludes undefined.
    if where is True and casting != "unsafe":
        function(*inputs, out=target, **extra)
        return target
    values, place = function(*inputs, **extra), operand(target)
    if casting == "unsafe":
        values = values.astype(place.dtype, copy=False)
    deliver(xp.where(where, values, place), place, name)
    return target


def _dtype_of(value: ArrayLike) -> DType:
    return value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype


def _outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike, **options: Any) -> object:
    a, b = operands(a, b)
    return _call(ufunc, a.reshape(a.shape + (1,) * b.ndim), b, **options)


def _reduce(
    ufunc: np.ufunc,
    x: ArrayLike,
    axis: AxisLike = 0,
    dtype: DTypeLike = None,
    out: tuple[Out, ...] = (None,),
    keepdims: bool = False,
    where: ArrayLike = True,
    initial: ArrayLike | None = None,
) -> RealArray:
    name, x = ufunc.__name__, operand(x)
    function = _ours(_REDUCTIONS.get(name))
    axes = as_axes(axis, x.ndim) if x.ndim or axis != 0 else ()
    initial = plain(initial)
    options = {"dtype": dtype} if name in _ACCUMULATIONS else {}
    if dtype is not None and not options:
        x = x.astype(dtype, copy=False)
    neutral = initial if ufunc.identity is None else ufunc.identity
    if where is not True:
        if neutral is None:
            raise ValueError(f"{name}.reduce has no identity, so where= needs initial= too.")
        x = xp.where(xp.broadcast_to(operands(x, where)[1], x.shape), x, x.dtype.type(neutral))
    if initial is not None and ufunc.identity is None and not x.size:
        result = xp.full_like(x.sum(axes, x.dtype, keepdims=keepdims), initial)
    else:
        result = function(x, axis=axes, keepdims=keepdims, **options)
    if initial is not None:
        result = _ours(name)(result, _converted(initial, result.dtype))
    return deliver(result, out[0], name)


def _accumulate(
    ufunc: np.ufunc,
    x: ArrayLike,
    axis: SupportsIndex = 0,
    dtype: DTypeLike = None,
    out: tuple[Out, ...] = (None,),
) -> RealArray:
    function, x = _ours(_ACCUMULATIONS.get(ufunc.__name__)), operand(x)
    return deliver(function(x, axis=as_axis(axis, x.ndim), dtype=dtype), out[0], ufunc.__name__)


def _at(ufunc: np.ufunc, x: ArrayLike, key: Key, *values: ArrayLike) -> None:
    if ufunc not in (np.add, np.subtract):
        raise Unsupported
    x, value = operand(x), plain(values[0])
    if ufunc is np.subtract:
        # Negated in the target's dtype, where unsigned values wrap round to the right sum.
        value = xp.negative(operands(x, value)[1].astype(x.dtype, copy=False))
    xp.add_at(x, key, value)


_METHODS: dict[str, Callable[..., Any]] = {
    "__call__": _call,
    "outer": _outer,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "at": _at,
}
