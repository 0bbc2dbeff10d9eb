"""Moving patches of an image into its channels, and back: pixel shuffles, `unfold` and `fold`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from .._array import ArrayLike, Fused, FusedReduce, RealArray, fused, needs_grad, record_linear
from .._core import Shape, Symbol, functions as fn
from .._ops import operand
from ._module import Module
from ._separable import MOST_UNROLLED, Tap, image_order
from ._shared import (
    Integer,
    Sizes,
    bare_permuted,
    bare_reshaped,
    check_spatial,
    copied,
    count_of,
    float_input,
    per_axis,
    wide,
)

Step = Callable[[RealArray], RealArray]


def _linear(name: str, x: RealArray, apply: Step, transpose: Step) -> RealArray:
    result = apply(x)
    if needs_grad(x):
        record_linear(name, result, x, apply, transpose)
    return result


def _shuffles(factor: int, channels_last: bool) -> tuple[Step, Step]:
    """The copy that moves channels into space, and the one that moves them back."""

    def rearranged(x: RealArray, split: Shape, axes: Shape, order: Shape, new: Shape) -> RealArray:
        lead = x.shape[:-3]
        axes, order = (
            (*range(len(lead)), *(len(lead) + axis for axis in own))
            for own in (axes, order if channels_last else range(5))
        )
        parts = bare_permuted(bare_reshaped(x, (*lead, *split)), axes)
        return bare_reshaped(copied.raw(parts, order=order), (*lead, *new))

    def shuffle(x: RealArray) -> RealArray:
        c, h, w, r = x.shape[-3] // factor**2, x.shape[-2], x.shape[-1], factor
        return rearranged(x, (c, r, r, h, w), (0, 3, 1, 4, 2), (1, 2, 3, 4, 0), (c, h * r, w * r))

    def unshuffle(x: RealArray) -> RealArray:
        c, h, w, r = x.shape[-3], x.shape[-2] // factor, x.shape[-1] // factor, factor
        return rearranged(x, (c, h, r, w, r), (0, 2, 4, 1, 3), (3, 4, 0, 1, 2), (c * r * r, h, w))

    return shuffle, unshuffle


def _is_channels_last(x: RealArray) -> bool:
    return image_order(x._layout, x.ndim - 3)[-1] == x.ndim - 3


def pixel_shuffle(input: ArrayLike, upscale_factor: Integer) -> RealArray:
    """Rearrange `(..., channels * r * r, height, width)` as `(..., channels, height * r, ...)`.

    >>> F.pixel_shuffle(ka.arange(4).reshape(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    x, factor = operand(input), count_of("pixel_shuffle", "upscale_factor", upscale_factor)
    if x.ndim < 3 or x.shape[-3] % factor**2:
        raise ValueError(
            "pixel_shuffle: the input must have shape (..., channels, height, width), with "
            f"channels a multiple of {factor}**2, not {x.shape}."
        )
    return _linear("pixel_shuffle", x, *_shuffles(factor, _is_channels_last(x)))


def pixel_unshuffle(input: ArrayLike, downscale_factor: Integer) -> RealArray:
    """The inverse of `pixel_shuffle`: each square of the image becomes channels."""
    x, factor = operand(input), count_of("pixel_unshuffle", "downscale_factor", downscale_factor)
    if x.ndim < 3 or x.shape[-2] % factor or x.shape[-1] % factor:
        raise ValueError(
            "pixel_unshuffle: the input must have shape (..., channels, height, width), with "
            f"height and width multiples of {factor}, not {x.shape}."
        )
    shuffle, unshuffle = _shuffles(factor, _is_channels_last(x))
    return _linear("pixel_unshuffle", x, unshuffle, shuffle)


class _Slide(NamedTuple):
    """How patches slide along one axis."""

    size: int
    dilation: int
    padding: int
    stride: int

    @property
    def extent(self) -> int:
        return self.dilation * (self.size - 1) + 1

    @property
    def candidates(self) -> int:
        """How many places must be looked at to find all that hold one element."""
        return min(self.size, -(-self.extent // self.stride))

    def holder(self, element: Symbol, k: Tap) -> tuple[Symbol, Symbol]:
        """Candidate `k`: a place in a patch, and the patch. For a miss, one is out of range."""
        padded = element + self.padding
        if self.candidates == self.size:
            return fn.symbol(k), _divided(padded - k * self.dilation, self.stride)
        patch = padded // self.stride - k
        return _divided(padded - patch * self.stride, self.dilation), patch


def _divided(x: Symbol, by: int) -> Symbol:
    return x if by == 1 else fn.where(x % by == 0, x // by, -1)


@fused
def _unfold(x: Symbol, *, slides: Sequence[_Slide]) -> Symbol:
    """The result's last axes are the row and column in a patch, and then those of the patch."""
    places = [
        fn.position(4 + i) * slide.stride + (fn.position(2 + i) * slide.dilation - slide.padding)
        for i, slide in enumerate(slides)
    ]
    return x.at(fn.position(0), fn.position(1), *places)


def _fold(patches: Symbol, *, slides: Sequence[_Slide], unrolled: bool) -> Symbol:
    n, c, row, column = map(fn.position, range(4))

    def term(i: Tap, j: Tap) -> Symbol:
        (down, band), (across, patch) = slides[0].holder(row, i), slides[1].holder(column, j)
        return wide(patches.at(n, c, down, across, band, patch))

    if not unrolled:
        return fn.over("sum", term(fn.position(4), fn.position(5))).astype(patches.dtype)
    taps = itertools.product(*(range(slide.candidates) for slide in slides))
    return reduce(add, itertools.starmap(term, taps)).astype(patches.dtype)


_fold_unrolled, _fold_looped = Fused(_fold), FusedReduce(_fold)


def _slides(name: str, *given: Sizes) -> tuple[_Slide, ...]:
    labels = ("kernel_size", "dilation", "padding", "stride")
    pairs = zip(labels, given, strict=True)
    return tuple(map(_Slide, *(per_axis(name, k, v, 2, int(k != "padding")) for k, v in pairs)))


def _counts(name: str, size: Shape, slides: Sequence[_Slide]) -> Shape:
    """The number of patches along each axis."""
    pairs = zip(size, slides, strict=True)
    counts = tuple((n + 2 * slide.padding - slide.extent) // slide.stride + 1 for n, slide in pairs)
    if min(counts) < 1:
        kernel, dilation, padding, _ = zip(*slides, strict=True)
        raise ValueError(
            f"{name}: a kernel of {kernel} does not fit an image of size {size} with padding "
            f"{padding} and dilation {dilation}."
        )
    return counts


def _foldings(shape: Shape, slides: Sequence[_Slide], counts: Shape) -> tuple[Step, Step]:
    """`unfold` and `fold` for images of `shape`."""
    images, kernel = (1, *shape)[-4:], (slides[0].size, slides[1].size)
    split = (*images[:2], *kernel, *counts)
    columns = (*shape[:-3], shape[-3] * math.prod(kernel), math.prod(counts))
    grid = slides[0].candidates, slides[1].candidates

    def apart(x: RealArray) -> RealArray:
        found = _unfold.raw(bare_reshaped(x, images), slides=slides, shape=split)
        return bare_reshaped(found, columns)

    def together(x: RealArray) -> RealArray:
        x = bare_reshaped(x, split)
        if math.prod(grid) <= MOST_UNROLLED:
            found = _fold_unrolled.raw(x, slides=slides, unrolled=True, shape=images)
        else:
            space = (*images, *grid)
            found = _fold_looped.raw(x, slides=slides, unrolled=False, shape=space, axes=(4, 5))
        return bare_reshaped(found, shape)

    return apart, together


def unfold(
    input: ArrayLike, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> RealArray:
    """Each patch of an image as a column: `(batch, channels * kernel elements, patches)`.

    >>> F.unfold(ka.arange(6.0).reshape(1, 2, 3), 2).tolist()
    [[0.0, 1.0], [1.0, 2.0], [3.0, 4.0], [4.0, 5.0]]
    """
    x, slides = operand(input), _slides("unfold", kernel_size, dilation, padding, stride)
    check_spatial("unfold", x, 2)
    counts = _counts("unfold", x.shape[-2:], slides)
    return _linear("unfold", x, *_foldings(x.shape, slides, counts))


def fold(
    input: ArrayLike,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> RealArray:
    """Lay columns like `unfold`'s back on an image of `output_size`, summing where they overlap."""
    x, slides = float_input("fold", input), _slides("fold", kernel_size, dilation, padding, stride)
    size = per_axis("fold", "output_size", output_size, 2)
    counts, elements = _counts("fold", size, slides), slides[0].size * slides[1].size
    if x.ndim not in (2, 3) or x.shape[-2] % elements or x.shape[-1] != math.prod(counts):
        raise ValueError(
            f"fold: an image of size {size} has {counts[0]} by {counts[1]} patches, so the input "
            f"must have shape ([batch,] channels * {elements}, {math.prod(counts)}), not {x.shape}."
        )
    apart, together = _foldings((*x.shape[:-2], x.shape[-2] // elements, *size), slides, counts)
    return _linear("fold", x, together, apart)


class PixelShuffle(Module):
    """Trade channels for `upscale_factor` times the height and width."""

    _shown = ("upscale_factor",)

    def __init__(self, upscale_factor: Integer) -> None:
        self.upscale_factor = count_of("PixelShuffle", "upscale_factor", upscale_factor)

    def forward(self, input: RealArray) -> RealArray:
        return pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Module):
    """Trade height and width for `downscale_factor ** 2` times the channels."""

    _shown = ("downscale_factor",)

    def __init__(self, downscale_factor: Integer) -> None:
        self.downscale_factor = count_of("PixelUnshuffle", "downscale_factor", downscale_factor)

    def forward(self, input: RealArray) -> RealArray:
        return pixel_unshuffle(input, self.downscale_factor)


class Unfold(Module):
    """Each patch of an image as a column."""

    _shown = ("kernel_size", "dilation", "padding", "stride")

    def __init__(
        self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        _slides("Unfold", kernel_size, dilation, padding, stride)
        self.kernel_size, self.dilation = kernel_size, dilation
        self.padding, self.stride = padding, stride

    def forward(self, input: RealArray) -> RealArray:
        return unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(Module):
    """Columns laid back on an image as patches, and summed where they overlap."""

    _shown = ("output_size", *Unfold._shown)

    def __init__(
        self,
        output_size: Sizes,
        kernel_size: Sizes,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:
        _slides("Fold", kernel_size, dilation, padding, stride)
        self.output_size, self.kernel_size, self.dilation = output_size, kernel_size, dilation
        self.padding, self.stride = padding, stride

    def forward(self, input: RealArray) -> RealArray:
        settings = self.kernel_size, self.dilation, self.padding, self.stride
        return fold(input, self.output_size, *settings)
