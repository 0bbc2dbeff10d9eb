"""Batch normalisation."""

from __future__ import annotations

from functools import partial

from .._array import (
    ArrayLike,
    RealArray,
    fused,
    fused_reduce,
    is_repeat,
    needs_grad,
    record,
    rederived,
)
from .._core import FLOAT32, INT64, DTypeLike, Symbol, functions as fn
from .._ops import empty, zeros
from ..banks import DeviceLike
from . import init
from ._module import Module
from ._parameter import MaybeArray, MaybeParameter, new_parameter
from ._shared import (
    Integer,
    bare,
    bare_reshaped,
    check_matching,
    check_shape,
    copied,
    count_of,
    float_input,
    in_order,
    memory_order,
    optional,
    wide,
    widened,
)


@fused_reduce
def _rough_mean(x: Symbol, count: Symbol) -> Symbol:
    return fn.over("sum", wide(x)) / count


@fused_reduce
def _batch_statistics(x: Symbol, rough: Symbol, count: Symbol, eps: Symbol) -> tuple[Symbol, ...]:
    drift = fn.over("sum", x - rough) / count
    variance = fn.relu(fn.over("sum", (x - rough) * (x - rough)) / count - drift * drift)
    # The maximum of a constant is how `rough` reaches the part after the reduction.
    return fn.over("max", rough) + drift, variance, 1 / fn.sqrt(variance + eps)


def _statistics(
    x: RealArray, axes: tuple[int, ...], count: int, eps: float
) -> tuple[RealArray, RealArray, RealArray]:
    """Each channel's mean, variance and inverse deviation.

    mean(x * x) - mean(x) ** 2 cancels unless x is measured from near its mean. The mean of an
    eighth of the batch is always within three deviations of it, and saves most of a pass.
    """
    layout, samples = x._layout, -(-x.shape[0] // 8)
    part = bare(x, layout.with_axes((samples, *layout.shape[1:]), layout.strides))
    rough = _rough_mean.raw(part, count * samples / x.shape[0], axes=axes, keepdims=True)
    return _batch_statistics.raw(x, rough, float(count), eps, axes=axes, keepdims=True)


@fused
def _track_statistics(
    old_mean: Symbol,
    old_variance: Symbol,
    mean: Symbol,
    variance: Symbol,
    unbiased: Symbol,
    momentum: Symbol,
) -> tuple[Symbol, Symbol]:
    if not momentum.weak:  # The number of batches so far, for a plain average of them all.
        momentum = 1 / momentum.astype(mean.dtype)
    return (
        (1 - momentum) * wide(old_mean) + momentum * mean,
        (1 - momentum) * wide(old_variance) + momentum * (variance * unbiased),
    )


@fused
def _inverse_deviation(variance: Symbol, eps: Symbol) -> Symbol:
    return 1 / fn.sqrt(wide(variance) + eps)


@fused
def _batch_norm(
    x: Symbol,
    mean: Symbol,
    spread: Symbol,
    weight: Symbol | None,
    bias: Symbol | None,
    eps: Symbol | None,
) -> Symbol:
    """`spread` is the variance if there is an `eps`, and otherwise the inverse deviation."""
    scale = 1 if weight is None else wide(weight)
    scale = scale * spread if eps is None else scale / fn.sqrt(wide(spread) + eps)
    y = (wide(x) - mean) * scale
    return (y if bias is None else y + bias).astype(x.dtype)


@fused_reduce
def affine_gradients(
    grad: Symbol, x: Symbol, mean: Symbol, inverse: Symbol
) -> tuple[Symbol, Symbol]:
    """The gradients of the weight and the bias that follow a normalisation."""
    return fn.over("sum", grad * ((wide(x) - mean) * inverse)), fn.over("sum", wide(grad))


@fused
def _batch_norm_backward(
    grad: Symbol,
    inverse: Symbol,
    weight: Symbol | None,
    x: Symbol | None,
    mean: Symbol,
    along: Symbol,
    total: Symbol,
    share: Symbol,
) -> Symbol:
    slope = wide(grad)
    if x is not None:  # The statistics depend on the input too.
        slope = slope - ((wide(x) - mean) * inverse * along + total) * share
    return (slope * (inverse if weight is None else inverse * weight)).astype(grad.dtype)


def batch_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None,
    running_var: ArrayLike | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> RealArray:
    """Normalise each channel, axis 1, then scale and shift it.

    In training it uses the batch's statistics and updates the running ones, if given, in place.
    """
    arrays = map(optional, (running_mean, running_var, weight, bias))
    x = float_input("batch_norm", input)
    return _normalise("batch_norm", x, list(arrays), training, float(momentum), float(eps))


def _check(name: str, x: RealArray, arrays: list[RealArray | None], training: bool) -> None:
    if x.ndim < 2:
        raise ValueError(
            f"{name}: the input must have shape (batch, channels, ...), not {x.shape}."
        )
    for label, array in zip(("running_mean", "running_var", "weight", "bias"), arrays, strict=True):
        check_shape(name, label, array, x.shape[1:2])
    check_matching(name, x, *arrays)
    if (arrays[0] is None) != (arrays[1] is None) or (arrays[0] is None and not training):
        raise ValueError(f"{name}: give both running statistics or, in training only, neither.")
    if training and x.size and x.size == x.shape[1]:
        raise ValueError(
            f"{name}: training needs more than one value per channel, but the input has shape "
            f"{x.shape}. Use a larger batch, or call eval()."
        )


def plainly_normalised(
    x: RealArray, weight: RealArray | None, axes: tuple[int, ...], eps: float
) -> RealArray:
    """`x` at mean zero and variance one over `axes`, times `weight`, in differentiable steps."""
    x = widened(x)
    centred = x - x.mean(axes, keepdims=True)
    unit = centred / ((centred * centred).mean(axes, keepdims=True) + eps).sqrt()
    return unit if weight is None else unit * weight


def _normalise(
    name: str,
    x: RealArray,
    arrays: list[RealArray | None],
    training: bool,
    momentum: float | None,
    eps: float,
    batches: RealArray | None = None,
) -> RealArray:
    _check(name, x, arrays, training)
    channels, axes = x.shape[1], (0, *range(2, x.ndim))
    column = (1, channels, *[1] * (x.ndim - 2))
    if not training and needs_grad(*arrays[:2]):  # The statistics themselves are being trained.
        given = [a if a is None else a.reshape(column) for a in arrays]
        return _batch_norm(x, *given, eps)
    mean, variance, weight, bias = (a if a is None else bare_reshaped(a, column) for a in arrays)
    count, order = x.size // max(channels, 1), memory_order(x._layout)
    needs = needs_grad(x, *arrays[2:])
    tracks = not is_repeat()
    if batches is not None and tracks:
        batches += 1
    if not x.size:
        mean = inverse = zeros(column, x.dtype, device=x.device)
    elif training:
        running = mean, variance
        mean, variance, inverse = _statistics(x, axes, count, eps)
        if running[0] is not None and tracks:
            step = batches if momentum is None else momentum
            _track_statistics.raw(*running, mean, variance, count / (count - 1), step, out=running)
    elif needs:
        # A copy, since a later training step may update the statistics before backward.
        mean, inverse = copied.raw(mean), _inverse_deviation.raw(variance, eps)
    else:
        return _batch_norm.raw(x, mean, variance, weight, bias, eps, order=order)
    result = _batch_norm.raw(x, mean, inverse, weight, bias, None, order=order)
    if needs:

        def backward(
            grad: RealArray,
            x: RealArray | None,
            mean: RealArray,
            inverse: RealArray,
            weight: RealArray | None,
        ) -> list[RealArray | None]:
            grad = in_order(grad, order)
            grads: list[RealArray | None] = [None, None, None]
            through: tuple[RealArray | float | None, ...] = (None,) * 5
            if x is not None:
                sums = affine_gradients.raw(grad, x, mean, inverse, axes=axes, keepdims=True)
                grads[1:] = [bare_reshaped(total, (channels,)) for total in sums]
                if training:
                    through = (x, mean, *sums, 1 / (count or 1))
            if needs[0]:
                grads[0] = _batch_norm_backward.raw(grad, inverse, weight, *through, order=order)
            return grads

        def second(
            grad: RealArray,
            x: RealArray,
            mean: RealArray,
            inverse: RealArray,
            weight: RealArray | None,
        ) -> list[RealArray | None]:
            if training and count:
                plain = partial(plainly_normalised, axes=axes, eps=eps)
                of_x, of_weight = rederived(plain, [x, weight], grad)
            else:
                of_x = grad * (inverse if weight is None else inverse * weight)
                of_weight = (grad * (x - mean) * inverse).sum(axes) if needs[1] else None
            return [
                of_x,
                None if of_weight is None else of_weight.reshape(channels),
                grad.sum(axes),
            ]

        saved = x if training or any(needs[1:]) else None, mean, inverse, weight
        name += "" if training else " in evaluation"  # So that a checkpoint can tell them apart.
        record(name, result, (x, *arrays[2:]), backward, saved, second, (0, None, None, 1))
    return result


class _TrackingNorm(Module):
    """The parameters and running statistics of batch and instance normalisation."""

    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")
    weight: MaybeParameter
    bias: MaybeParameter
    running_mean: MaybeArray
    running_var: MaybeArray
    num_batches_tracked: MaybeArray

    def _set_up(
        self,
        num_features: Integer,
        eps: float,
        momentum: float | None,
        affine: bool,
        track_running_stats: bool,
        device: DeviceLike,
        dtype: DTypeLike,
        bias: bool = True,
    ) -> None:
        self.num_features = count_of(type(self).__name__, "num_features", num_features)
        self.eps, self.momentum = eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        shape, dtype = (self.num_features,), FLOAT32 if dtype is None else dtype
        self.weight = new_parameter(shape, device, dtype) if affine else None
        self.bias = new_parameter(shape, device, dtype) if affine and bias else None
        for name, form in {
            "running_mean": (shape, dtype),
            "running_var": (shape, dtype),
            "num_batches_tracked": ((), INT64),
        }.items():
            self.register_buffer(name, empty(*form, device=device) if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.running_mean is not None:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        """Forget the batches seen so far, and set the weight to one and the bias to zero."""
        self.reset_running_stats()
        init._as_identity(self.weight, self.bias)


class _BatchNorm(_TrackingNorm):
    _shapes: dict[int, str]

    def __init__(
        self,
        num_features: Integer,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        self._set_up(num_features, eps, momentum, affine, track_running_stats, device, dtype)

    def forward(self, input: RealArray) -> RealArray:
        name = type(self).__name__
        x = float_input(name, input)
        if x.ndim not in self._shapes or x.shape[1] != self.num_features:
            shapes = " or ".join(f"(batch, {self.num_features}{s})" for s in self._shapes.values())
            raise ValueError(f"{name}: the input must have shape {shapes}, not {x.shape}.")
        running = [self.running_mean, self.running_var]
        if self.training and not self.track_running_stats:
            running = [None, None]
        tracked = running[0] is not None
        return _normalise(
            name,
            x,
            [*running, self.weight, self.bias],
            self.training or not tracked,
            None if self.momentum is None else float(self.momentum),
            float(self.eps),
            self.num_batches_tracked if self.training and tracked else None,
        )


class BatchNorm1d(_BatchNorm):
    """Normalises each feature of `(batch, features)` or `(batch, features, length)`.

    Training uses the batch's statistics, and evaluation a running average of them. With
    `momentum=None` all batches count alike.

    >>> norm = nn.BatchNorm1d(1, momentum=0.5)
    >>> y = norm(ka.asarray([[1.0], [3.0]], ka.float32))
    >>> norm.running_mean.tolist()
    [1.0]
    """

    _shapes = {2: "", 3: ", length"}


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of `(batch, channels, height, width)`, as BatchNorm1d does."""

    _shapes = {4: ", height, width"}


class BatchNorm3d(_BatchNorm):
    """Normalises each channel of `(batch, channels, depth, height, width)`, as BatchNorm1d does."""

    _shapes = {5: ", depth, height, width"}
