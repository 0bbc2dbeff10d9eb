"""A weight matrix as packed integers with scales. docs/memory.md defines the format."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from .. import _ops as xp
from .._array import RealArray, fused, fused_rows, needs_grad, new_array, record, still_needed
from .._core import (
    FLOAT16,
    FLOAT32,
    INT32,
    UINT8,
    Coding,
    Converting,
    DType,
    Layout,
    Matmul,
    ResidencyError,
    Shape,
    Symbol,
    bfloat16,
    dense_layout,
    functions as fn,
    input_of,
    symbol,
)
from .._ops import autocast_dtype, finished, mixable, operand
from .._runtime import Storage, dispatch, is_unset, mark_unset
from ..banks import Bank, Device, size_class
from ._module import Module
from ._shared import as_rows, bare, bare_reshaped, checked_row, in_order, summed

BLOCK = 32
# By bits: the dtype of the codes, and a block's runs of 16 codes and its scales.
_FORMATS = {8: (np.dtype("int8"), 2, 1), 4: (UINT8, 1, 2)}
_BITS = np.dtype("uint16")  # Scales are kept as their bits, so that `astype` leaves them alone.


def _decoded(code: Symbol, run: Symbol) -> Symbol:
    """A weight's level, from the byte that holds its code and which run of its block it is in."""
    level = code.astype(INT32)
    if code.dtype == UINT8:
        level = (level >> 4 * run.astype(INT32) & 15) - 8
    return level.astype(FLOAT32)


def _level(x: Symbol, scale: Symbol, bits: int) -> Symbol:
    nearest = fn.rint(fn.where(scale == 0, 0, x.astype(FLOAT32) / scale.astype(FLOAT32)))
    return fn.minimum(fn.maximum(nearest, -(2 ** (bits - 1))), 2 ** (bits - 1) - 1)


@fused_rows
def _scales(x: Symbol, *, bits: int) -> Symbol:
    x = x.astype(FLOAT32)
    top, low = fn.over("max", x), fn.over("min", x)
    if bits == 8:  # Rounding must not take the scale down, or the largest weight would be clipped.
        return (fn.maximum(top, -low) * ((1 + 2**-8) / 127)).astype(bfloat16())
    # The levels are -8 to 7, so the largest weight goes to the negative side, by the scale's sign.
    largest = fn.where(top > -low, top, low)
    unit = fn.where(largest == 0, 0, x / largest)
    # The scale is then fitted to those levels, favouring the large weights. A search for the least
    # plain error clips them, and made a language model worse.
    level, share = _level(unit, symbol(np.float32(-1 / 8)), 4), unit * unit
    fitted = fn.over("sum", share * unit * level) / fn.maximum(fn.over("sum", share * level**2), 1)
    return (fitted * largest).astype(bfloat16())


@fused
def _bytes(x: Symbol, scale: Symbol) -> Symbol:
    return _level(x, scale, 8).astype(np.int8)


@fused
def _nibbles(first: Symbol, second: Symbol, *scales: Symbol) -> Symbol:
    low, high = (_level(x, scale, 4) + 8 for x, scale in zip((first, second), scales, strict=True))
    return (low + 16 * high).astype(INT32).astype(UINT8)


@fused
def _looked_up(codes: Symbol, scales: Symbol, row: Symbol, rows: Symbol, *, dtype: DType) -> Symbol:
    row, col = checked_row(row, rows), fn.position(1)
    block, run = col >> 5, col >> 4 & 1
    of_code, of_scale = (0, run) if codes.dtype == UINT8 else (run, 0)
    code, scale = codes.at(row, block, of_code, col & 15), scales.at(row, block, of_scale, 0)
    value = _decoded(code, run) * scale
    if dtype == FLOAT16:  # Rounding a weight must not take it to infinity.
        value = fn.where(fn.isfinite(value), fn.minimum(fn.maximum(value, -65504), 65504), value)
    return value.astype(dtype)


def _stored_forms(shape: Shape, bits: int) -> tuple[DType, Shape, DType, Shape]:
    """The dtype and shape that a matrix's codes are kept in, and then its scales'."""
    (rows, cols), (dtype, runs, scales) = shape, _FORMATS[bits]
    blocks = -(-cols // BLOCK)
    return dtype, (rows, blocks * runs * 16), _BITS, (rows, blocks * scales)


def _lasting(bank: Bank, dtype: DType, shape: Shape) -> RealArray:
    """A new array. It refuses the larger block of a float weight, which the pool may offer."""
    layout = dense_layout(dtype, shape)
    most = size_class(layout.nbytes)
    buffer = bank.pool.take(layout.nbytes, None, lambda block: block.size <= most)
    return RealArray(Storage(buffer), layout)


class QuantizedWeight(Module):
    """What `quantize` puts in the place of a weight. `F.linear` and `F.embedding` take it.

    It has the matrix's `shape`, `dtype` and `device`, and its `bits`; `x @ weight.T` also works.
    """

    _shown = ("shape", "bits")
    ndim, requires_grad = 2, False
    # The format's version is in these names, so that another's file does not fit.
    v1_codes: RealArray
    v1_scales: RealArray
    v1_like: RealArray

    @staticmethod
    def _check(weight: RealArray, bits: int) -> None:
        if bits not in _FORMATS:
            raise ValueError(f"quantize: bits is 8 or 4, not {bits!r}.")
        if weight.ndim != 2 or not mixable(weight.dtype):
            raise TypeError(
                f"quantize: a weight must be a matrix of floats of up to 32 bits, not "
                f"{weight.dtype} of shape {weight.shape}. Convert it with .astype(ka.float32)."
            )

    def __init__(self, weight: RealArray, bits: int = 8) -> None:
        self._check(weight, bits)
        self.shape, self.bits, device = weight.shape, int(bits), weight.device
        forms, cols = _stored_forms(weight.shape, bits), weight.shape[1]
        self.register_buffer("v1_codes", _lasting(weight._bank, *forms[:2]))
        self.register_buffer("v1_scales", _lasting(weight._bank, *forms[2:]))
        # It holds nothing, but has the matrix's width, and a dtype that `astype` converts.
        self.register_buffer("v1_like", xp.empty((0, cols), weight.dtype, device=device))
        if is_unset(weight):
            mark_unset(self.v1_codes)
            mark_unset(self.v1_scales)
        elif weight.size:
            self._fill(weight.detach())

    def _fill(self, weight: RealArray) -> None:
        codes, scales = self._parts()
        if short := -weight.shape[1] % BLOCK:
            weight = xp.pad(weight, ((0, 0), (0, short)))
        groups = bare_reshaped(weight, (*scales.shape[:3], BLOCK // scales.shape[2]))
        scales[...] = _scales.raw(groups, bits=self.bits)
        if self.bits == 8:
            _bytes.raw(groups, scales, out=bare_reshaped(codes, groups.shape))
        else:
            pairs = (x[:, :, run : run + 1] for x in (groups, scales) for run in range(2))
            _nibbles.raw(*pairs, out=codes)

    def _parts(self) -> tuple[RealArray, RealArray]:
        """The codes and the scales, as a Coding has them."""
        codes, scales = in_order(self.v1_codes, (0, 1)), in_order(self.v1_scales, (0, 1))
        layouts = _in_blocks(codes._layout, scales._layout, self.shape, self.bits)
        return bare(codes, layouts[0]), bare(scales, layouts[1])

    @property
    def dtype(self) -> DType:
        """The dtype of the matrix that it stands for."""
        return self.v1_like.dtype

    @property
    def device(self) -> Device:
        """Where the codes are."""
        return self.v1_codes.device

    @property
    def T(self) -> _Transpose:
        """The transpose, which can only be multiplied from the left: `x @ weight.T`."""
        return _Transpose(self)

    def t(self) -> _Transpose:
        """`T`."""
        return self.T

    def dequantize(self) -> RealArray:
        """The matrix that the codes stand for, as a new array."""
        return self._rows(xp.arange(self.shape[0], device=self.device))

    def _rows(self, index: RealArray) -> RealArray:
        self._check_beside("embedding", index)
        (rows, cols), column = self.shape, bare_reshaped(index, (index.size, 1))
        options = {"dtype": self.dtype, "shape": (index.size, cols), "order": (0, 1)}
        found = _looked_up.raw(*self._parts(), column, rows, **options)
        return bare_reshaped(found, (*index.shape, cols))

    def _linear(self, x: RealArray, bias: RealArray | None) -> RealArray:
        self._check_beside("linear", x)
        if not mixable(x.dtype):
            raise TypeError(
                f"linear: quantised weights take floats of up to 32 bits, but the input is "
                f"{x.dtype}. Convert it with .astype(ka.float32)."
            )
        dtype = autocast_dtype(x) or x.dtype
        return _product(x, *self._parts(), bias, True, self.shape[0], dtype)

    def _check_beside(self, name: str, x: RealArray) -> None:
        if x._bank is not self.v1_codes._bank:
            raise ResidencyError(
                f"{name}: the input is on {x.device} but the weight is on {self.device}. "
                "Move the input or the model with .to_gpu() or .to_cpu()."
            )


class _Transpose:
    def __init__(self, weight: QuantizedWeight) -> None:
        self._weight = weight

    def __rmatmul__(self, other: RealArray) -> RealArray:
        x, shape = operand(other), self._weight.shape[::-1]
        if x.shape[-1:] != shape[:1]:
            raise ValueError(f"matmul: shapes {x.shape} and {shape} do not fit.")
        return self._weight._linear(x, None)


@lru_cache(maxsize=1024)
def _in_blocks(codes: Layout, scales: Layout, shape: tuple[int, ...], bits: int) -> list[Layout]:
    wanted = _stored_forms(shape, bits)
    if (found := (codes.dtype, codes.shape, scales.dtype, scales.shape)) != wanted:
        form = "{} codes of shape {} and {} scales of shape {}".format
        raise ValueError(f"This {bits}-bit weight needs {form(*wanted)}, but has {form(*found)}.")
    (dtype, runs, count), rows = _FORMATS[bits], shape[0]
    blocks = scales.shape[1] // count
    return [
        dense_layout(dtype, (rows, blocks, runs, 16)).at(not codes.aligned),
        dense_layout(bfloat16(), (rows, blocks, count, 1)).at(not scales.aligned),
    ]


@lru_cache(maxsize=256)
def _operation(
    x: DType, codes: DType, out: DType, bias: DType | None, transposed: bool
) -> Matmul | Converting:
    coding = Coding(_decoded(symbol(input_of(0, codes)), fn.position(2)).expr, transposed)
    return finished(Matmul(()), x, codes, out, bias, coding)


def _product(
    x: RealArray,
    codes: RealArray,
    scales: RealArray,
    bias: RealArray | None,
    transposed: bool,
    cols: int,
    dtype: DType,
) -> RealArray:
    """`x` times the matrix or its transpose, plus `bias`. The other product is its gradient."""
    result = new_array(x._bank, dense_layout(dtype, (*x.shape[:-1], cols)))
    of_bias = None if bias is None else bias.dtype
    inputs = as_rows(x), codes, scales, *(() if bias is None else (bias,))
    op = _operation(x.dtype, codes.dtype, dtype, of_bias, transposed)
    dispatch(op, inputs, (as_rows(result),), (), "matmul")
    if needs := needs_grad(x, bias):
        back, axes = (not transposed, x.shape[-1], x.dtype), tuple(range(x.ndim - 1))

        def backward(grad: RealArray, *parts: RealArray) -> tuple[RealArray | None, ...]:
            wanted = still_needed(needs)
            return (
                _product(grad, parts[0], parts[1], None, *back) if wanted[0] else None,
                (summed(grad, axes=axes, dtype=of_bias) if axes else grad) if wanted[1] else None,
            )

        record("linear", result, (x, bias), backward, (codes, scales), True)
    return result
