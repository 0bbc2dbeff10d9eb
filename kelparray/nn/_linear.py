"""The fully connected layer, and layers that only rearrange."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from .._array import ArrayLike, RealArray, fused, needs_grad, new_array, record, still_needed
from .._core import DTypeLike, ShapeLike, Symbol, as_axis, as_ints, dense_layout, is_complex, state
from .._ops import as_saved, autocast_dtype, conjugated, ones_like, operand, product_operation
from .._runtime import dispatch, dispatch_later
from ..banks import DeviceLike
from . import init
from ._module import Module
from ._parameter import MaybeParameter, new_parameter
from ._quantized import QuantizedWeight
from ._shared import Integer, as_rows, bare_permuted, check_matching, check_shape, count_of, summed


def transposed(x: RealArray) -> RealArray:
    """A matrix's transpose, outside the graph."""
    return bare_permuted(x, (1, 0))


def product_into(
    out: RealArray,
    a: RealArray,
    b: RealArray,
    addend: RealArray | None,
    name: str,
    later: bool = False,
) -> RealArray:
    """Write `a @ b + addend` to `out`, which may be any view, outside the graph."""
    extra = None if addend is None else addend._layout.dtype
    op = product_operation(a._layout.dtype, b._layout.dtype, out._layout.dtype, extra)
    inputs = (a, b) if addend is None else (a, b, addend)
    (dispatch_later if later else dispatch)(op, inputs, (out,), (), name)
    return out


def linear(
    input: ArrayLike, weight: ArrayLike | QuantizedWeight, bias: ArrayLike | None = None
) -> RealArray:
    """`input @ weight.T + bias`, in one launch."""
    x, weight = operand(input), weight if isinstance(weight, QuantizedWeight) else operand(weight)
    bias = None if bias is None else operand(bias)
    shape, sizes = x._layout.shape, weight.shape
    if len(sizes) != 2 or (bias is not None and bias._layout.shape != sizes[:1]):
        raise ValueError(
            "linear: the weight must have shape (out_features, in_features) and the bias "
            f"(out_features,), not {sizes} and {None if bias is None else bias.shape}."
        )
    if shape[-1:] != sizes[1:]:
        raise ValueError(
            f"linear: the input has shape {shape}, but its last axis must have the layer's "
            f"in_features, {sizes[1]}."
        )
    if isinstance(weight, QuantizedWeight):
        check_matching("linear", x, bias)
        return weight._linear(x, bias)
    check_matching("linear", x, weight, bias)
    dtype = x._layout.dtype if state.autocast is None else autocast_dtype(x) or x.dtype
    rows = as_rows(x)
    result = new_array(x._storage.buffer.bank, dense_layout(dtype, (*shape[:-1], sizes[0])))
    product_into(as_rows(result), rows, transposed(weight), bias, "matmul")
    if needs := needs_grad(x, weight, bias):
        # Nothing waits for a leaf's gradient.
        later = weight.is_leaf
        dtypes = x._layout.dtype, weight._layout.dtype, None if bias is None else bias._layout.dtype

        def backward(
            grad: RealArray, rows: RealArray, weight: RealArray
        ) -> tuple[RealArray | None, ...]:
            grad, bank = as_rows(grad), grad._storage.buffer.bank
            of_input = of_weight = None
            wanted = still_needed(needs)
            if wanted[0]:
                of_input = new_array(bank, dense_layout(dtypes[0], shape))
                product_into(as_rows(of_input), grad, weight, None, "matmul")
            if wanted[1]:
                of_weight = new_array(bank, dense_layout(dtypes[1], sizes))
                product_into(of_weight, transposed(grad), rows, None, "matmul", later)
            return (
                of_input,
                of_weight,
                summed.raw(grad, axes=(0,), dtype=dtypes[2], later=later) if wanted[2] else None,
            )

        if needs[1] and dtype is not dtypes[0] and (kept := as_saved(x, dtype)) is not x:
            rows = as_rows(kept)
        saved = (rows if needs[1] else None, weight if needs[0] else None)
        second = partial(_plain_backward, needs)
        rule = second if is_complex(dtype) else backward
        record("linear", result, (x, weight, bias), rule, saved, second, (0,))
    return result


def _plain_backward(
    needs: tuple[bool, ...], grad: RealArray, rows: RealArray, weight: RealArray
) -> tuple[RealArray | None, ...]:
    wanted, flat = still_needed(needs), grad.reshape(math.prod(grad.shape[:-1]), grad.shape[-1])
    return (
        grad @ conjugated(weight) if wanted[0] else None,
        flat.T @ conjugated(rows) if wanted[1] else None,
        grad,
    )


class Linear(Module):
    """`x @ weight.T + bias`, over the last axis.

    >>> layer = nn.Linear(3, 2)
    >>> layer.weight.shape, layer(ka.ones((4, 3), ka.float32)).shape
    ((2, 3), (4, 2))
    """

    _shown = ("in_features", "out_features", "bias")
    bias: MaybeParameter

    def __init__(
        self,
        in_features: Integer,
        out_features: Integer,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        self.in_features = count_of("Linear", "in_features", in_features, 0)
        self.out_features = count_of("Linear", "out_features", out_features, 0)
        self.weight = new_parameter((out_features, in_features), device, dtype)
        self.bias = new_parameter((out_features,), device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters again, uniformly within 1 / sqrt(in_features) of zero."""
        init._within_fan(self.in_features, self.weight, self.bias)

    def forward(self, input: RealArray) -> RealArray:
        return linear(input, self.weight, self.bias)


@fused
def _masked(weight: Symbol, mask: Symbol) -> Symbol:
    return weight * mask.astype(weight.dtype)


class MaskedLinear(Linear):
    """Linear with `weight * mask` for its weight, so that masked weights get a gradient of zero.

    `mask` is a buffer of the weight's shape and dtype. It starts as a copy of the argument, or as
    ones, and `layer.mask[...] = values` changes it.

    >>> layer = nn.MaskedLinear(2, 1, mask=[[True, False]])
    >>> layer(ka.ones(2, ka.float32)).backward()
    >>> layer.weight.grad.tolist()
    [[1.0, 0.0]]
    """

    mask: RealArray

    def __init__(
        self,
        in_features: Integer,
        out_features: Integer,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        mask: ArrayLike | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.register_buffer("mask", ones_like(self.weight))
        if mask is not None:
            given = operand(mask).detach()
            check_shape("MaskedLinear", "the mask", given, self.mask.shape)
            self.mask[...] = given.astype(self.mask.dtype).to_device(self.mask.device)

    def forward(self, input: RealArray) -> RealArray:
        weight = self.weight
        check_shape("MaskedLinear", "the mask", self.mask, weight.shape)
        return linear(input, _masked(weight, self.mask), self.bias)


class Identity(Module):
    """Returns its input. It accepts and ignores any arguments, to stand in for another layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim` into one."""

    _shown = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: RealArray) -> RealArray:
        x = operand(input)
        shape = x.shape or (1,)
        start, end = as_axis(self.start_dim, len(shape)), as_axis(self.end_dim, len(shape))
        if start > end:
            raise ValueError(
                f"Flatten: start_dim {self.start_dim} comes after end_dim {self.end_dim} "
                f"in shape {x.shape}."
            )
        merged = (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])
        return x if merged == x.shape else x.reshape(merged)


class Unflatten(Module):
    """Splits axis `dim` into axes of lengths `unflattened_size`, one of which may be -1."""

    _shown = ("dim", "unflattened_size")

    def __init__(self, dim: int, unflattened_size: ShapeLike) -> None:
        self.dim, self.unflattened_size = dim, as_ints(unflattened_size)

    def forward(self, input: RealArray) -> RealArray:
        x = operand(input)
        axis = as_axis(self.dim, x.ndim)
        return x.reshape((*x.shape[:axis], *self.unflattened_size, *x.shape[axis + 1 :]))
