"""Group and instance normalisation.

The long sums are taken for each channel of each sample, which reads memory in order whether the
channels come first or last. A small kernel then pools the channels of a group.
"""

from __future__ import annotations

import math
from functools import partial

from .._array import (
    ArrayLike,
    FusedRows,
    RealArray,
    fused,
    fused_reduce,
    fused_rows,
    is_repeat,
    needs_grad,
    record,
    rederived,
)
from .._core import DTypeLike, Symbol, functions as fn, warn
from ..banks import DeviceLike
from . import init
from ._batch_norm import (
    _batch_norm,
    _statistics,
    _track_statistics,
    _TrackingNorm,
    affine_gradients,
    batch_norm,
    plainly_normalised,
)
from ._module import Module
from ._parameter import MaybeParameter, new_parameter
from ._shared import (
    Integer,
    bare_permuted,
    bare_reshaped,
    check_matching,
    check_shape,
    count_of,
    float_input,
    in_order,
    memory_order,
    optional,
    wide,
)


def _for_each_channel(*totals: Symbol) -> tuple[Symbol, ...]:
    """Reading the position makes a row's total fill the row. Later kernels then see no groups."""
    return tuple(fn.where(fn.position(-1) >= 0, total, 0) for total in totals)


@fused_rows
def _group_statistics(
    means: Symbol, variances: Symbol, count: Symbol, eps: Symbol
) -> tuple[Symbol, ...]:
    mean = fn.over("sum", means) / count
    variance = fn.over("sum", variances + (means - mean) * (means - mean)) / count
    return _for_each_channel(mean, 1 / fn.sqrt(variance + eps))


@fused_rows
def _group_pulls(along: Symbol, level: Symbol, weight: Symbol | None) -> tuple[Symbol, ...]:
    parts = (along, level) if weight is None else (along * weight, level * weight)
    return _for_each_channel(*(fn.over("sum", part) for part in parts))


@fused
def _group_norm_backward(
    grad: Symbol,
    x: Symbol,
    mean: Symbol,
    inverse: Symbol,
    weight: Symbol | None,
    along: Symbol,
    level: Symbol,
    share: Symbol,
) -> Symbol:
    slope = wide(grad) if weight is None else wide(grad) * weight
    return ((slope - ((x - mean) * inverse * along + level) * share) * inverse).astype(x.dtype)


@fused_reduce
def _over_samples(first: Symbol, second: Symbol, count: Symbol) -> tuple[Symbol, Symbol]:
    return fn.over("sum", first) / count, fn.over("sum", second) / count


def _plainly(groups: int, eps: float, x: RealArray, weight: RealArray | None) -> RealArray:
    unit = plainly_normalised(x.reshape(len(x), groups, -1), None, (2,), eps).reshape(x.shape)
    return unit if weight is None else unit * weight


def _normalise(
    name: str,
    x: RealArray,
    groups: int,
    affine: tuple[RealArray | None, RealArray | None],
    eps: float,
    running: tuple[RealArray, RealArray, float] | None = None,
) -> RealArray:
    """`running` is a mean and a variance for each channel, and the momentum to update them with."""
    shape, (samples, channels) = x.shape, x.shape[:2]
    if not x.size:  # There is nothing to normalise, but the parameters still get their zeros.
        parts = (p.reshape(channels, *[1] * (x.ndim - 2)) for p in affine if p is not None)
        return sum(parts, x.copy())
    length, members = math.prod(shape[2:]), channels // groups
    flat, grouped = (samples, channels, length), (samples, groups, members)

    def pooled(kernel: FusedRows, *args: RealArray | float | None) -> list[RealArray]:
        return [bare_reshaped(total, (samples, channels, 1)) for total in kernel.raw(*args)]

    lines = bare_reshaped(x, flat)
    order = memory_order(lines._layout)
    found = _statistics(bare_permuted(lines, (2, 0, 1)), (0,), length, eps)
    mean, variance, inverse = (bare_permuted(part, (1, 2, 0)) for part in found)
    if running is not None and not is_repeat():
        batch = _over_samples.raw(mean, variance, float(samples), axes=(0, 2))
        _track_statistics.raw(
            *running[:2], *batch, length / (length - 1), running[2], out=running[:2]
        )
    if members > 1:
        rows = (bare_reshaped(part, grouped) for part in (mean, variance))
        mean, inverse = pooled(_group_statistics, *rows, float(members), eps)
    weight, bias = (p if p is None else bare_reshaped(p, (channels, 1)) for p in affine)
    result = _batch_norm.raw(lines, mean, inverse, weight, bias, None, order=order)
    result = bare_reshaped(result, shape)
    if needs := needs_grad(x, *affine):

        def backward(
            grad: RealArray,
            lines: RealArray,
            mean: RealArray,
            inverse: RealArray,
            weight: RealArray | None,
        ) -> list[RealArray | None]:
            grad = in_order(bare_reshaped(grad, flat), order)
            sums = affine_gradients.raw(grad, lines, mean, inverse, axes=(2,))
            grads: list[RealArray | None] = [None, None, None]
            if needs[0]:
                scale = None if weight is None else bare_reshaped(weight, grouped[1:])
                pulls = pooled(_group_pulls, *(bare_reshaped(s, grouped) for s in sums), scale)
                arrays = grad, lines, mean, inverse, weight, *pulls
                slope = _group_norm_backward.raw(*arrays, 1 / (members * length), order=order)
                grads[0] = bare_reshaped(slope, shape)
            if any(needs[1:]):
                grads[1:] = _over_samples.raw(*sums, 1.0, axes=(0,))
            return grads

        def second(grad: RealArray, *saved: RealArray | None) -> list[RealArray | None]:
            grad = grad.reshape(flat)
            found = rederived(partial(_plainly, groups, eps), [saved[0], saved[3]], grad)
            pairs = zip(found, (shape, (channels,)), strict=True)
            of_bias = grad.sum((0, 2)) if needs[2] else None
            return [*(x if x is None else x.reshape(own) for x, own in pairs), of_bias]

        saved = lines, mean, inverse, weight
        record(name, result, (x, *affine), backward, saved, second, (0, None, None, 1))
    return result


def _check(name: str, x: RealArray, **arrays: RealArray | None) -> None:
    if x.ndim < 2:
        raise ValueError(
            f"{name}: the input must have shape (batch, channels, ...), not {x.shape}."
        )
    for label, array in arrays.items():
        check_shape(name, label, array, x.shape[1:2])
    check_matching(name, x, *arrays.values())


def group_norm(
    input: ArrayLike,
    num_groups: Integer,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> RealArray:
    """Normalise each sample within groups of its channels, axis 1, then scale and shift those."""
    name = "group_norm"
    x, weight, bias = float_input(name, input), optional(weight), optional(bias)
    _check(name, x, weight=weight, bias=bias)
    groups = count_of(name, "num_groups", num_groups)
    if x.shape[1] % groups:
        raise ValueError(
            f"{name}: num_groups={groups} must divide the {x.shape[1]} channels of an input of "
            f"shape {x.shape}."
        )
    return _normalise(name, x, groups, (weight, bias), float(eps))


def instance_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> RealArray:
    """Normalise each channel of each sample, then scale and shift it.

    Running statistics are updated in place if given, or used if `use_input_stats` is false.
    """
    name = "instance_norm"
    x = float_input(name, input)
    mean, variance, weight, bias = map(optional, (running_mean, running_var, weight, bias))
    _check(name, x, running_mean=mean, running_var=variance, weight=weight, bias=bias)
    if (mean is None) != (variance is None) or (mean is None and not use_input_stats):
        raise ValueError(f"{name}: give both running statistics or, with use_input_stats, neither.")
    if not use_input_stats:
        return batch_norm(x, mean, variance, weight, bias, False, eps=eps)
    if math.prod(x.shape[2:]) == 1:
        raise ValueError(
            f"{name}: each channel of a sample needs more than one value, but the input has "
            f"shape {x.shape}."
        )
    running = None if mean is None or variance is None else (mean, variance, float(momentum))
    return _normalise(name, x, x.shape[1], (weight, bias), float(eps), running)


class GroupNorm(Module):
    """Normalises each sample within `num_groups` groups of channels, then scales and shifts.

    >>> nn.GroupNorm(1, 2, eps=0.0)(ka.asarray([[1.0, 3.0]], ka.float32)).tolist()
    [[-1.0, 1.0]]
    """

    _shown = ("num_groups", "num_channels", "eps", "affine")
    weight: MaybeParameter
    bias: MaybeParameter

    def __init__(
        self,
        num_groups: Integer,
        num_channels: Integer,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        bias: bool = True,
    ) -> None:
        self.num_groups = count_of("GroupNorm", "num_groups", num_groups)
        self.num_channels = count_of("GroupNorm", "num_channels", num_channels)
        if num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: num_groups={num_groups} must divide num_channels={num_channels}."
            )
        self.eps, self.affine = eps, affine
        self.weight = new_parameter((num_channels,), device, dtype) if affine else None
        self.bias = new_parameter((num_channels,), device, dtype) if affine and bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weight to one and the bias to zero."""
        init._as_identity(self.weight, self.bias)

    def forward(self, input: RealArray) -> RealArray:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _InstanceNorm(_TrackingNorm):
    # `num_batches_tracked` stays at zero, as in PyTorch, whose files have it.
    _axes: tuple[str, ...]

    def __init__(
        self,
        num_features: Integer,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        *,
        bias: bool = True,
    ) -> None:
        self._set_up(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        init._as_identity(self.running_var, self.running_mean)
        if self.num_batches_tracked is not None:
            init.zeros_(self.num_batches_tracked)

    def forward(self, input: RealArray) -> RealArray:
        name, rank = type(self).__name__, len(self._axes) + 1
        x = float_input(name, input)
        fits = x.ndim in (rank, rank + 1)
        if not fits or x.shape[-rank] != self.num_features:
            sample = ", ".join([str(self.num_features), *self._axes])
            message = (
                f"{name}: the input must have shape (batch, {sample}) or ({sample}), not {x.shape}."
            )
            if not fits or self.affine or self.track_running_stats:
                raise ValueError(message)
            warn(message)  # Nothing depends on the number, and published models get it wrong.
        result = instance_norm(
            x if x.ndim > rank else x[None],
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return result if x.ndim > rank else result.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sample of `(batch, channels, length)`.

    By default it has no parameters, and evaluation uses the input's statistics as training does.
    """

    _axes = ("length",)


class InstanceNorm2d(_InstanceNorm):
    """InstanceNorm1d for `(batch, channels, height, width)`."""

    _axes = ("height", "width")


class InstanceNorm3d(_InstanceNorm):
    """InstanceNorm1d for `(batch, channels, depth, height, width)`."""

    _axes = ("depth", "height", "width")
