"""Where the windows of a convolution or a pooling lie."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import kelparray as ka

from ..._array import RealArray
from ..._core import Shape
from .shared import halves, trailing

AutoPad: TypeAlias = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""]
Numbers: TypeAlias = list[int] | None


class Windows(NamedTuple):
    """The settings for each spatial axis. `overhang` is what rounding up reads past the margins."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    margins: list[tuple[int, int]]
    overhang: Shape
    counts: Shape

    @property
    def even(self) -> Shape | None:
        """The margins, if each axis has the same on both sides."""
        same = all(before == after >= 0 for before, after in self.margins)
        return tuple(before for before, _ in self.margins) if same else None

    @property
    def reach(self) -> list[tuple[int, int]]:
        """The margins with the overhang."""
        return [(a, b + more) for (a, b), more in zip(self.margins, self.overhang, strict=True)]

    def over(self, x: RealArray) -> RealArray:
        """The windows of an array that is already padded, as a view with their own axes last."""
        extents = extents_of(self.kernel, self.dilations)
        every = ka.sliding_window_view(x, extents, tuple(range(-len(extents), 0)))
        starts = (slice(0, n * s, s) for n, s in zip(self.counts, self.strides, strict=True))
        return trailing(every, [*starts, *(slice(None, None, d) for d in self.dilations)])


def each_axis(numbers: Numbers, axes: int, default: int = 1) -> Shape:
    """A setting that may be left out."""
    if numbers and (len(numbers) != axes or min(numbers) < default):
        raise ValueError(f"{numbers} is not {axes} numbers of at least {default}.")
    return tuple(numbers or [default] * axes)


def extents_of(kernel: Shape, dilations: Shape) -> Shape:
    """From each window's first tap to its last."""
    return tuple(d * (k - 1) + 1 for k, d in zip(kernel, dilations, strict=True))


def shared_out(total: int, auto_pad: AutoPad) -> tuple[int, int]:
    """Padding split between the two sides."""
    less = total // 2
    return (less, total - less) if auto_pad == "SAME_UPPER" else (total - less, less)


def windows(
    size: Shape,
    kernel: Shape,
    strides: Numbers,
    dilations: Numbers,
    pads: Numbers,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
) -> Windows:
    """The windows over a spatial shape."""
    axes = len(size)
    steps, gaps = each_axis(strides, axes), each_axis(dilations, axes)
    given = halves(pads) if pads and auto_pad != "VALID" else [(0, 0)] * axes
    margins, overhang, counts = [], [], []
    for n, extent, step, margin in zip(size, extents_of(kernel, gaps), steps, given, strict=True):
        if auto_pad.startswith("SAME"):
            margin = shared_out(max((-(-n // step) - 1) * step + extent - n, 0), auto_pad)
        room = n + sum(margin) - extent
        count = (room + (step - 1) * ceil_mode) // step + 1
        if ceil_mode and (count - 1) * step >= n + margin[0]:  # It would hold only padding.
            count -= 1
        if count < 1:
            raise ValueError(f"A kernel of {kernel} does not fit a size of {size}, with {pads=}.")
        margins.append(margin)
        overhang.append(max((count - 1) * step - room, 0))
        counts.append(count)
    return Windows(kernel, steps, gaps, margins, tuple(overhang), tuple(counts))


def at_most_3d(attributes: Mapping[str, Any]) -> str | None:
    """The objection to a convolution with more spatial axes than the library's have."""
    axes = max(len(attributes.get(key, ())) for key in ("kernel_shape", "strides", "dilations"))
    return f"over {axes} spatial axes" if axes > 3 else None
