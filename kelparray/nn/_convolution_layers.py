"""The convolution modules."""

from __future__ import annotations

import math
from typing import Literal

from .. import _ops as xp
from .._array import RealArray
from .._core import DTypeLike, ShapeLike, as_ints
from .._ops import operand
from ..banks import DeviceLike
from . import init
from ._convolution import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    margins_of,
    transposed_size,
)
from ._module import Module
from ._parameter import MaybeParameter, new_parameter
from ._shared import Integer, Sizes, check_spatial, count_of, per_axis

# PyTorch's names, and NumPy's.
_PADDING_MODES: dict[str, Literal["constant", "reflect", "edge", "wrap"]] = {
    "zeros": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


class _Filters(Module):
    _shown = (
        *("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation"),
        *("groups", "bias"),
    )
    _axes: int
    bias: MaybeParameter

    def _configure(
        self,
        channels: Integer,
        filters: Integer,
        kernel: Sizes,
        stride: Sizes,
        dilation: Sizes,
        groups: Integer,
    ) -> None:
        name = type(self).__name__
        self.in_channels = count_of(name, "in_channels", channels)
        self.out_channels = count_of(name, "out_channels", filters)
        self.kernel_size = per_axis(name, "kernel_size", kernel, self._axes)
        self.stride = per_axis(name, "stride", stride, self._axes)
        self.dilation = per_axis(name, "dilation", dilation, self._axes)
        self.groups = count_of(name, "groups", groups)
        if channels % groups or filters % groups:
            raise ValueError(
                f"{name}: groups={groups} must divide both in_channels={channels} and "
                f"out_channels={filters}."
            )

    def _allocate(
        self, first: Integer, second: Integer, bias: bool, device: DeviceLike, dtype: DTypeLike
    ) -> None:
        shape = (first, second // self.groups, *self.kernel_size)
        self.weight = new_parameter(shape, device, dtype)
        self.bias = new_parameter((self.out_channels,), device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters again, uniformly within 1 / sqrt(fan-in) of zero."""
        init._within_fan(math.prod(self.weight.shape[1:]), self.weight, self.bias)


class _Conv(_Filters):
    def __init__(
        self,
        in_channels: Integer,
        out_channels: Integer,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: Integer = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        name = type(self).__name__
        self._configure(in_channels, out_channels, kernel_size, stride, dilation, groups)
        margins = margins_of(name, padding, self.kernel_size, self.stride, self.dilation)
        self.padding = padding if isinstance(padding, str) else tuple(p for p, _ in margins)
        if padding_mode not in _PADDING_MODES:
            raise ValueError(
                f"{name}: padding_mode is one of {list(_PADDING_MODES)}, not {padding_mode!r}."
            )
        self.padding_mode = padding_mode
        self._allocate(out_channels, in_channels, bias, device, dtype)

    def forward(self, input: RealArray) -> RealArray:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            name, input = type(self).__name__, operand(input)
            check_spatial(name, input, self._axes)
            margins = margins_of(name, padding, self.kernel_size, self.stride, self.dilation)
            widths = [(0, 0)] * (input.ndim - self._axes) + margins
            input, padding = xp.pad(input, widths, _PADDING_MODES[self.padding_mode]), 0
        conv = (conv1d, conv2d, conv3d)[self._axes - 1]
        return conv(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class _ConvTranspose(_Filters):
    def __init__(
        self,
        in_channels: Integer,
        out_channels: Integer,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: Integer = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        name = type(self).__name__
        self._configure(in_channels, out_channels, kernel_size, stride, dilation, groups)
        self.padding = per_axis(name, "padding", padding, self._axes, 0)
        self.output_padding = per_axis(name, "output_padding", output_padding, self._axes, 0)
        if padding_mode != "zeros":
            raise ValueError(f'{name}: padding_mode can only be "zeros", not {padding_mode!r}.')
        self._allocate(in_channels, out_channels, bias, device, dtype)

    def _padding_for(self, x: RealArray, output_size: ShapeLike) -> tuple[int, ...]:
        name, wanted = type(self).__name__, as_ints(output_size)[-self._axes :]
        check_spatial(name, x, self._axes)
        least = transposed_size(
            x.shape[-self._axes :], self.kernel_size, self.stride, self.padding, self.dilation
        )
        most = tuple(n + s - 1 for n, s in zip(least, self.stride, strict=True))
        if len(wanted) != self._axes or not all(
            a <= n <= b for a, n, b in zip(least, wanted, most, strict=True)
        ):
            raise ValueError(
                f"{name}: an input of shape {x.shape} gives sizes from {least} to {most}, "
                f"not {wanted}."
            )
        return tuple(n - a for n, a in zip(wanted, least, strict=True))

    def forward(self, input: RealArray, output_size: ShapeLike | None = None) -> RealArray:
        extra = self.output_padding
        if output_size is not None:
            extra = self._padding_for(operand(input), output_size)
        conv = (conv_transpose1d, conv_transpose2d, conv_transpose3d)[self._axes - 1]
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return conv(input, self.weight, self.bias, *settings)


class Conv1d(_Conv):
    """A convolution over `(batch, channels, length)`."""

    _axes = 1


class Conv2d(_Conv):
    """A convolution over `(batch, channels, height, width)`. `groups=in_channels` is depthwise.

    >>> nn.Conv2d(3, 8, 3, stride=2, padding=1)(ka.ones((1, 3, 32, 32), ka.float32)).shape
    (1, 8, 16, 16)
    """

    _axes = 2


class Conv3d(_Conv):
    """A convolution over `(batch, channels, depth, height, width)`."""

    _axes = 3


class ConvTranspose1d(_ConvTranspose):
    """The transpose of Conv1d. With a stride it enlarges its input."""

    _axes = 1


class ConvTranspose2d(_ConvTranspose):
    """The transpose of Conv2d. With a stride it enlarges its input."""

    _axes = 2


class ConvTranspose3d(_ConvTranspose):
    """The transpose of Conv3d. With a stride it enlarges its input."""

    _axes = 3
