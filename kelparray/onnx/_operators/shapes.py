"""Shapes, and rearranging elements. Most results are views."""

import functools
import itertools
import math
from typing import Literal, TypeAlias

import numpy as np

import kelparray as ka

from ..._array import RealArray
from ..._core import Shape, as_axis
from .._table import Flag, Setting, Shaped, operator
from .shared import halves, padded, part, positions, trailing

Blocks: TypeAlias = Literal["DCR", "CRD"]


@functools.lru_cache(maxsize=1024)
def _as_array(shape: Shape) -> np.ndarray:
    return np.array(shape, np.int64)


@operator("Shape")
def shape_of(x: Shaped, *, start: int = 0, end: int | None = None) -> np.ndarray:
    """The lengths of some axes, on the host."""
    return _as_array(x.shape[start:end])


@operator("Size")
def size_of(x: Shaped) -> np.ndarray:
    """The number of elements, on the host."""
    return np.array(x.size, np.int64)


@operator("Reshape")
def reshape(x: RealArray, shape: list[int], *, allowzero: Flag = 0) -> RealArray:
    """`x` in another shape, where 0 keeps a length."""
    return x.reshape([n if n or allowzero else x.shape[i] for i, n in enumerate(shape)])


@operator("Flatten")
def flatten(x: RealArray, *, axis: int = 1) -> RealArray:
    """`x` as a matrix."""
    axis = axis if axis == x.ndim else as_axis(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: RealArray, axes: list[int] | None = None) -> RealArray:
    """`x` without some axes of length one, or all."""
    return ka.squeeze(x, tuple(axes) if axes else None)


@operator("Unsqueeze")
def unsqueeze(x: RealArray, axes: list[int]) -> RealArray:
    """`x` with new axes."""
    return ka.expand_dims(x, tuple(axes))


@operator("Transpose")
def transpose(x: RealArray, *, perm: list[int] | None = None) -> RealArray:
    """`x` with its axes in another order."""
    return ka.transpose(x, perm)


@operator("Expand", grows=True)
def expand(x: RealArray, shape: list[int]) -> RealArray:
    """`x` broadcast with a shape."""
    whole = ka.broadcast_shapes(x.shape, tuple(shape))
    return x if whole == x.shape else ka.broadcast_to(x, whole)


@operator("Tile", grows=True)
def tile(x: RealArray, repeats: list[int]) -> RealArray:
    """Copies of `x`, side by side."""
    return ka.tile(x, tuple(repeats))


@operator("Concat")
def concat(first: RealArray, *others: RealArray, axis: int) -> RealArray:
    """Arrays joined along an axis. An empty one's other lengths do not matter."""
    filled = [x for x in (first, *others) if x.size] or [first, *others]
    return filled[0] if len(filled) == 1 else ka.concat(filled, axis=axis)


def pieces(x: RealArray, axis: int, lengths: list[int]) -> list[RealArray]:
    """`x` cut along an axis."""
    if sum(lengths) != x.shape[axis] or min(lengths, default=0) < 0:
        raise ValueError(f"Lengths {lengths} do not make up axis {axis} of shape {x.shape}.")
    ends = itertools.accumulate(lengths, initial=0)
    return [part(x, axis, slice(start, stop)) for start, stop in itertools.pairwise(ends)]


@operator("Split", gives=None)
def split(
    x: RealArray,
    split: list[int] | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    outputs: int,
) -> tuple[RealArray, ...]:
    """`x` in pieces of the given lengths, or in equal ones but for the last."""
    length, count = x.shape[axis], num_outputs or outputs
    each = -(-length // count)
    even = [max(min(each, length - k * each), 0) for k in range(count)]
    return tuple(pieces(x, axis, split or even))


@operator("Slice")
def sliced(
    x: RealArray,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> RealArray:
    """Part of `x`."""
    key = [slice(None)] * x.ndim
    count = len(starts)
    for start, end, axis, step in zip(
        starts, ends, axes or range(count), steps or [1] * count, strict=True
    ):
        length = x.shape[as_axis(axis, x.ndim)]
        # Going backwards from before the first element, Python takes nothing and ONNX takes that.
        key[axis] = slice(max(start, -length), end, max(min(step, length + 1), -length - 1))
    return trailing(x, key)


@operator("Pad", grows=True)
def pad(
    x: RealArray,
    pads: list[int],
    value: Setting | None = None,
    axes: list[int] | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> RealArray:
    """`x` with a border."""
    margins = [(0, 0)] * x.ndim
    for axis, margin in zip(range(x.ndim) if axes is None else axes, halves(pads), strict=True):
        margins[as_axis(axis, x.ndim)] = margin
    if isinstance(value, RealArray):
        value = value.detach().reshape(()) if value.size else None
    return padded(x, margins, 0 if value is None else value, mode)


@operator("CenterCropPad", grows=True)
def centre_crop_pad(x: RealArray, shape: list[int], *, axes: list[int] | None = None) -> RealArray:
    """The middle of `x`, or `x` in the middle of zeros."""
    margins = [(0, 0)] * x.ndim
    for axis, length in zip(axes or range(x.ndim), shape, strict=True):
        more = length - x.shape[axis]
        margins[axis] = int(more / 2), more - int(more / 2)
    return padded(x, margins)


@operator("DepthToSpace")
def depth_to_space(x: RealArray, *, blocksize: int, mode: Blocks = "DCR") -> RealArray:
    """Channels spread over blocks of pixels."""
    (batch, channels, height, width), n = x.shape, blocksize
    depth = channels // n**2
    if mode == "DCR":
        x = x.reshape(batch, n, n, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, depth, n, n, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, depth, height * n, width * n)


@operator("SpaceToDepth")
def space_to_depth(x: RealArray, *, blocksize: int, mode: Blocks = "DCR") -> RealArray:
    """Blocks of pixels gathered into channels."""
    (batch, channels, height, width), n = x.shape, blocksize
    x = x.reshape(batch, channels, height // n, n, width // n, n)
    x = x.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return x.reshape(batch, channels * n * n, height // n, width // n)


@operator("Trilu", "com.microsoft.Trilu")
def triangle(x: RealArray, k: int | None = None, *, upper: Flag = 1) -> RealArray:
    """Each matrix with zeros on one side of a diagonal."""
    return (ka.triu if upper else ka.tril)(x, k or 0)


def reversed_within(x: RealArray, lengths: RealArray, time_axis: int) -> RealArray:
    """`x` with the first `lengths` steps reversed. The batch is the other of its first two axes."""
    steps = positions(x.shape[time_axis], time_axis, x.ndim)
    last = lengths.reshape([-1 if axis == 1 - time_axis else 1 for axis in range(x.ndim)]) - 1
    return ka.take_along_axis(x, ka.where(steps <= last, last - steps, steps), time_axis)


@operator("ReverseSequence")
def reverse_sequence(
    x: RealArray, lengths: RealArray, *, batch_axis: Flag = 1, time_axis: Flag = 0
) -> RealArray:
    """Each sequence reversed within its own length."""
    return reversed_within(x, lengths, time_axis)
