"""One call of a distribution: where it draws, its shape, and the checks of its parameters."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _ops as xp
from .._array import NUMBER_TYPES, ArrayLike, Fused, RealArray, flat_as_vector, fused, needs_grad
from .._core import (
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    DTypeLike,
    Failure,
    ResidencyError,
    Shape,
    ShapeLike,
    Symbol,
    as_shape,
    broadcast_shape,
    computed_as,
    functions as fn,
    is_float,
    is_real,
    is_whole,
)
from .._ops import dtype_on
from ..banks import Bank, find_bank
from ._stream import Stream

# A parameter once it is read. It stays in NumPy, where a check costs nothing, until a launch.
Value = RealArray | np.ndarray


class Rule(NamedTuple):
    """A demand on parameters. `holds` takes NumPy arrays and Symbols alike."""

    text: str
    holds: Callable[..., Any]
    quoted: int = 3  # How many of the values an error gives.


# As in NumPy, these two let NaN through, and it gives NaN.
NOT_NEGATIVE = Rule("must not be negative", lambda x: ~(x < 0))
POSITIVE = Rule("must be above 0", lambda x: ~(x <= 0))


@fused
def _checked(*values: Symbol, rule: Rule, text: str) -> Symbol:
    return fn.checked(values[0], rule.holds(*values), Failure(ValueError, text))


@fused
def _halves(x: Symbol) -> tuple[Symbol, Symbol]:
    return x.astype(FLOAT32), (x - x.astype(FLOAT32)).astype(FLOAT32)


class Draw:
    """The launches of one call. Nothing leaves the stream until the first, so check before it."""

    def __init__(
        self,
        name: str,
        stream: Stream,
        bank: Bank,
        shape: Shape,
        dtype: DType,
        out: RealArray | None = None,
    ) -> None:
        self.name, self.bank, self.shape, self.dtype = name, bank, shape, dtype
        self._stream, self._out, self._order = stream, out, tuple(range(len(shape)))

    def of_vectors(self, length: int) -> Draw:
        """This draw with a last axis. A short one is slowest in memory, so that lanes stay full."""
        draw = Draw(self.name, self._stream, self.bank, (*self.shape, length), self.dtype)
        if length < math.prod(self.shape):
            draw._order = len(self.shape), *self._order
        return draw

    def read(self, label: str, value: ArrayLike, dtype: DType | None = None) -> Value:
        """A real parameter in `dtype`. By default that is float32 or float64, whichever it fits."""
        value = flat_as_vector(value)
        array = value if isinstance(value, RealArray) else np.asarray(value)
        if not is_real(array.dtype) and not isinstance(value, int):
            raise TypeError(f"{self.name}: {label} must be real, not {array.dtype}.")
        if isinstance(array, RealArray):
            own = computed_as(array.dtype) if is_float(array.dtype) else dtype_on(self.bank, None)
            return array.astype(dtype or own, copy=False)
        with np.errstate(over="ignore"):
            return array.astype(dtype or FLOAT64)

    def require(self, label: str, rule: Rule, *values: Value) -> Value:
        """The first value, which must be used: on a device, it carries the check."""
        text = f"{self.name}: {label} {rule.text}"
        if any(isinstance(value, RealArray) for value in values):
            return _checked(*map(self.operand, values), rule=rule, text=f"{text}.")
        with np.errstate(all="ignore"):
            valid = rule.holds(*values)
        if not np.all(valid):
            spread = np.broadcast_arrays(valid, *map(np.asarray, values))
            wrong = [str(x[~spread[0]][0]) for x in spread[1 : 1 + rule.quoted]]
            raise ValueError(f"{text}{', but got ' * bool(wrong)}{' and '.join(wrong)}.")
        return values[0]

    def real(self, label: str, value: ArrayLike, rule: Rule | None = None) -> Value:
        """A checked parameter in the precision of the work. It keeps its gradient."""
        array = self.read(label, value, computed_as(self.dtype))
        return self.require(label, rule, array) if rule else array

    def fixed(self, label: str, value: ArrayLike, rule: Rule | None = None) -> Value:
        """`real`, for a parameter of which the draws are no smooth function."""
        if needs_grad(value):
            raise NotImplementedError(f"{self.name} has no gradient for {label}. Use detach().")
        return self.real(label, value, rule)

    def whole(self, label: str, value: ArrayLike, rule: Rule | None = None) -> Value:
        """A checked int64 parameter. As in NumPy, Python's floats lose their fractions."""
        if not isinstance(value, (RealArray, np.ndarray)):
            value = np.asarray(value, INT64)
        if not is_whole(value.dtype):
            raise TypeError(f"{self.name}: {label} must be integers, not {value.dtype}.")
        value = value.astype(INT64, copy=False)
        return self.require(label, rule, value) if rule else value

    def halves(self, value: Value) -> tuple[Value, Value]:
        """A parameter as the sum of two float32, so that counts need no float64 to be right."""
        if not isinstance(value, RealArray):
            high = value.astype(FLOAT32)
            return high, np.asarray(value - high, FLOAT32)
        return (value, np.zeros((), FLOAT32)) if value.dtype == FLOAT32 else _halves.raw(value)

    def operand(self, value: Value) -> Any:
        """What a kernel takes: a number, or an array on the device."""
        if isinstance(value, RealArray):
            return value
        if not self.bank.has_float64 and value.dtype == FLOAT64:
            value = value.astype(FLOAT32)
        return xp.asarray(value, device=self.bank.device) if value.ndim else value[()]

    def run(self, kernel: Fused, *values: Value, **options: object) -> Any:
        """Launch a kernel over the whole shape, with a new key after the values."""
        launch: Callable[..., Any] = kernel
        arguments = *map(self.operand, values), *self._stream.next_key()
        if options.get("out") is None:
            options |= {"shape": self.shape, "order": self._order}
        return launch(*arguments, bank=self.bank, **options)

    def skip(self) -> None:
        """Pass over the key of a launch that is not needed, so that later draws stay the same."""
        self._stream.next_key()

    def finish(self, kernel: Fused, *values: Value) -> RealArray:
        """`run` the kernel that gives the result."""
        return self.run(kernel, *values, dtype=self.dtype, out=self._out)


class Drawing:
    """What the methods of a Generator share."""

    _stream: Stream
    _device: str | None

    def _bank(self, name: str, *values: object) -> Bank:
        """Where to draw: the generator's device, else its arguments', else the default one."""
        banks = [x._bank for x in map(flat_as_vector, values) if isinstance(x, RealArray)]
        bank = banks[0] if banks and self._device is None else find_bank(self._device)
        for other in banks:
            if other is not bank:
                raise ResidencyError(
                    f"{name}: this draws on {bank.name}, but an argument is on {other.name}. "
                    "Move it with .to_gpu() or .to_cpu()."
                )
        return bank

    def _begin(
        self,
        name: str,
        size: ShapeLike | None,
        *values: Any,
        dtype: DTypeLike = None,
        out: RealArray | None = None,
        vectors: int = 0,
        among: tuple[object, ...] = (),
    ) -> Draw:
        """A draw from these parameters. The first `vectors` have a last axis of their own.

        Those `among` help to choose the device, but not the shape.
        """
        if out is not None and not isinstance(out, RealArray):
            raise TypeError(f"{name}: out must be a RealArray, not {type(out).__name__}.")
        bank = self._bank(name, *values, *among, out)
        dtype = float_dtype(name, bank, out.dtype if dtype is None and out is not None else dtype)
        if out is not None:
            if dtype != out.dtype:
                raise TypeError(f"{name}: dtype is {dtype}, but out is {out.dtype}.")
            if size is not None and as_shape(size) != out.shape:
                raise ValueError(f"{name}: size is {size}, but out has shape {out.shape}.")
            size = out.shape
        shapes = [x.shape if isinstance(x, RealArray) else np.shape(x) for x in values]
        shapes[:vectors] = [shape[:-1] for shape in shapes[:vectors]]
        return Draw(name, self._stream, bank, shape_of(name, shapes, size), dtype, out)


def shape_of(name: str, shapes: list[Shape], size: ShapeLike | None) -> Shape:
    """The shape of a draw from parameters of these shapes."""
    own = broadcast_shape(shapes, name) if any(shapes) else ()
    if size is None:
        return own
    shape = as_shape(size)
    if own and broadcast_shape([own, shape], name) != shape:
        raise ValueError(f"{name}: parameters of shape {own} do not broadcast to size {shape}.")
    return shape


def float_dtype(name: str, bank: Bank, dtype: DTypeLike) -> DType:
    dtype = dtype_on(bank, dtype)
    if not is_float(dtype):
        raise TypeError(f"{name}: dtype must be a float, such as float32, not {dtype}.")
    return dtype


def placed(value: ArrayLike, bank: Bank) -> ArrayLike:
    if type(value) in NUMBER_TYPES or isinstance(value, RealArray):
        return value
    return xp.asarray(value, device=bank.device)


def got(*values: object) -> str:
    """The end of an error message: the values, if they are plain numbers."""
    plain = all(isinstance(value, (int, float)) for value in values)
    return f", but got {' and '.join(map(str, values))}" if plain else ""
