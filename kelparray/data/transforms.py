"""Transforms that run on the device. A chain of them is one kernel.

Give one, or a list, to `Loader(transform=)`, or call one on a batch. Crops, flips and `Resize`
work on the last two axes, and `Normalize` on a sample's first. `ToCHW` brings channels-last
images into that order. Each sample gets its own random choices. They have no gradient.
"""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, cast

import numpy as np

from .._array import ArrayLike, RealArray
from .._core import (
    DTypeLike,
    RealNumber,
    as_dtype,
    is_complex,
    is_float,
    is_integer,
    is_whole,
    warn,
)
from .._ops import operand
from ..random import default_stream
from . import _crops, _steps
from ._batches import Pipeline, Selection
from ._hints import Size, Transform
from ._sources import Field
from ._steps import Step

__all__ = [
    "CenterCrop",
    "Compose",
    "Convert",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "ToCHW",
]

_FULL_SCALE = {np.dtype(np.uint8): 255, np.dtype(np.uint16): 65535}
_CHANNELS_AS_ARGUMENTS = 4
_MOST_COLOURS = 4
_NO_KEY = (np.uint32(0), np.uint32(0))


class _Transform:
    """What all transforms share. Their options are fixed once they are made."""

    _random = False

    def __init__(self, **options: object) -> None:
        self._options = options
        self._pipelines: dict[tuple[Field, bool], Pipeline] = {}

    def __call__(self, batch: ArrayLike) -> RealArray:
        """Transform a batch, whose first axis is the samples. `ka.manual_seed` seeds it."""
        batch = operand(batch)
        if not batch.ndim:
            raise ValueError(f"{self!r} takes a batch of samples, not a single number.")
        field = Field(batch.shape[1:], batch.dtype)
        may_be_rows = batch.ndim == 3 and len(batch) > _MOST_COLOURS
        if (pipeline := self._pipelines.get((field, may_be_rows))) is None:
            pipeline = Pipeline(field, self._members(), packed=False, may_be_rows=may_be_rows)
            self._pipelines[field, may_be_rows] = pipeline
        key = default_stream().next_key() if pipeline.random else _NO_KEY
        return cast(RealArray, pipeline.of_batch(batch, Selection(len(batch)), key))

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options.items())
        return f"{type(self).__name__}({options})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pipelines": {}}

    def _members(self) -> list[Any]:
        return [self]

    def _settles_layout(self, field: Field, may_be_rows: bool) -> bool:
        """Whether, after this transform, samples are known to end in a height and a width."""
        return False


class _Geometric(_Transform):
    """A transform of the last two axes."""

    def _settles_layout(self, field: Field, may_be_rows: bool) -> bool:
        shape = field.shape
        if may_be_rows and len(shape) == 2 and 0 < shape[1] <= _MOST_COLOURS < shape[0]:
            raise ValueError(
                f"{self!r} takes a batch, but this array of shape (n, {shape[0]}, {shape[1]}) "
                "looks like one channels-last (HWC) image. Pass transforms.ToCHW()(image[None]). "
                f"If it is a batch of samples {shape[1]} wide, say so with ToCHW(channel_axis=0)."
            )
        if len(shape) >= 3 and _looks_channels_last(*shape[-3:]):
            raise ValueError(
                f"{self!r} takes the last two axes for height and width, but samples of shape "
                f"{shape} look channels-last (HWC). Put transforms.ToCHW() before it. If "
                f"they really are {shape[-1]} wide, say so with ToCHW(channel_axis=0)."
            )
        return True

    def _image_size(self, field: Field) -> tuple[int, int]:
        if len(field.shape) < 2 or 0 in field.shape[-2:]:
            raise ValueError(
                f"{self!r} needs samples with a height and a width as their last two axes, but "
                f"they have shape {field.shape}."
            )
        return field.shape[-2], field.shape[-1]


def _looks_channels_last(first: int, middle: int, last: int) -> bool:
    if 0 < last <= _MOST_COLOURS < min(first, middle) or (first, middle, last) == (4, 4, 3):
        return True
    # A small image: only its last axis can be colours. Square patches may have any channels.
    return last in (3, 4) and first not in (1, 3, 4) and middle != last


class Compose(_Transform):
    """Transforms, one after another. Any function of a batch may be among them.

    >>> T = ka.data.transforms
    >>> T.Compose([T.CenterCrop(4), T.Convert()])(np.zeros((2, 3, 8, 8), np.uint8)).shape
    (2, 3, 4, 4)
    """

    def __init__(self, transforms: Iterable[Transform]) -> None:
        transforms = list(transforms)
        super().__init__(transforms=transforms)
        self._flat: list[Any] = []
        for member in transforms:
            if isinstance(member, type) and issubclass(member, _Transform):
                raise TypeError(f"{member.__name__} is a class. Write {member.__name__}(...).")
            if not callable(member):
                raise TypeError(f"A transform must be callable, but got {member!r}.")
            if type(member).__module__.startswith("torchvision."):
                raise TypeError(
                    f"torchvision's {type(member).__name__} cannot run on a kelparray device. Use "
                    "kelparray.data.transforms, or apply it on the host with map()."
                )
            if not isinstance(member, _Transform):
                self._flat.append(member)
            elif type(member).__call__ is _Transform.__call__:
                self._flat += member._members()
            else:  # A subclass's own code must run, so it counts as a plain function.
                self._flat.append(member.__call__)

    def _members(self) -> list[Any]:
        return self._flat


class ToCHW(_Transform):
    """Turn (height, width, channels) samples into (channels, height, width).

    `channel_axis=0` moves nothing. It says that the channels are first already, for samples so
    narrow that crops, flips and `Resize` would refuse them as channels-last.

    >>> ka.data.transforms.ToCHW()(np.zeros((2, 8, 6, 3), np.uint8)).shape
    (2, 3, 8, 6)
    """

    def __init__(self, channel_axis: Literal[-1, 0] = -1) -> None:
        super().__init__(channel_axis=channel_axis)
        if channel_axis not in (-1, 0):
            raise ValueError(f"{self!r}: channel_axis must be -1 (last) or 0 (first).")
        self._moves = channel_axis == -1

    def _settles_layout(self, field: Field, may_be_rows: bool) -> bool:
        return True

    def _steps(self, field: Field) -> list[Step]:
        if not self._moves:
            return []
        if len(field.shape) < 3:
            raise ValueError(
                f"{self!r} takes samples of shape (height, width, channels), not {field.shape}. "
                "Those without a channel axis do not need it."
            )
        *outer, height, width, channels = field.shape
        if height <= _MOST_COLOURS < min(width, channels):
            raise ValueError(
                f"{self!r} moves the last axis to the front, but samples of shape {field.shape} "
                "look channels-first already. Leave it out."
            )
        result = Field((*outer, channels, height, width), field.dtype)
        return [Step(_steps.channels_first, result, _steps.IMAGE)]


class Convert(_Transform):
    """Multiply by `scale` and convert to `dtype`.

    By default uint8 and uint16 become floats from 0 to 1, and all else keeps its values.

    >>> ka.data.transforms.Convert()(np.array([[0, 255]], np.uint8)).tolist()
    [[0.0, 1.0]]
    """

    def __init__(self, dtype: DTypeLike = "float32", scale: RealNumber | None = None) -> None:
        self._dtype = as_dtype(dtype)
        self._scale = None if scale is None else float(scale)
        super().__init__(dtype=self._dtype.name, scale=scale)

    def _steps(self, field: Field) -> list[Step]:
        scale = self._scale
        if is_complex(field.dtype) and (scale is not None or not is_complex(self._dtype)):
            raise TypeError(f"{self!r} takes real samples, not {field.dtype}.")
        if scale is None and is_float(self._dtype) and field.dtype in _FULL_SCALE:
            scale = 1 / _FULL_SCALE[field.dtype]
        result = Field(field.shape, self._dtype)
        return [Step(_steps.convert, result, _steps.CELLS, (scale,), (("dtype", self._dtype),))]


class Normalize(_Transform):
    """`(x - mean) / std`, with one number or one for each channel.

    Samples that are not floats go through `Convert()` first, so uint8 counts from 0 to 1.

    >>> ka.data.transforms.Normalize(mean=0.5, std=0.5)(np.array([[0, 255]], np.uint8)).tolist()
    [[-1.0, 1.0]]
    """

    def __init__(self, mean: ArrayLike, std: ArrayLike) -> None:
        means, stds = (
            np.asarray(v.numpy() if isinstance(v, RealArray) else v, np.float64).squeeze()
            for v in (mean, std)
        )
        super().__init__(mean=means.tolist(), std=stds.tolist())
        sizes = {means.size, stds.size}
        if means.ndim > 1 or stds.ndim > 1 or 0 in sizes or len(sizes - {1}) > 1:
            raise ValueError(f"{self!r}: give one mean and std, or one of each for every channel.")
        if not (np.isfinite(means).all() and np.isfinite(stds).all() and stds.all()):
            raise ValueError(f"{self!r}: the numbers must be finite, and no std may be zero.")
        self._table = np.array(np.broadcast_arrays(means.reshape(-1), 1 / stds.reshape(-1)))

    def _steps(self, field: Field) -> list[Step]:
        channels = self._table.shape[1]
        if channels > 1 and field.shape[:1] != (channels,):
            raise ValueError(
                f"Normalize has {channels} channels, but the samples have shape {field.shape}. "
                "Channels are a sample's first axis; if yours are last, put ToCHW() before it."
            )
        if field.dtype in _FULL_SCALE and self._table[0].max() > 1:
            raise ValueError(
                f"{self!r} scales {field.dtype} to between 0 and 1 first, and this mean is above "
                "that. To keep the values as they are, put Convert(scale=1) before it."
            )
        steps = [] if is_float(field.dtype) else Convert()._steps(field)
        result = steps[0].result if steps else field
        table = self._table.astype(_steps.working_dtype(result.dtype))
        as_table = channels > _CHANNELS_AS_ARGUMENTS
        numbers = tuple(table if as_table else table.T.flat)
        needs = _steps.CHANNELS if channels > 1 else _steps.CELLS
        return [*steps, Step(_steps.normalize, result, needs, numbers, (("table", as_table),))]


class RandomCrop(_Geometric):
    """Pad each sample, then cut out `size`, as (height, width) or one number, at a random place.

    >>> ka.data.transforms.RandomCrop(8, padding=2)(np.zeros((2, 3, 8, 8), np.uint8)).shape
    (2, 3, 8, 8)

    Args:
        padding: One number; (left and right, top and bottom); or (left, top, right, bottom).
        fill: The value of constant padding.
        padding_mode: "constant", "edge" or "reflect", as in `np.pad`.
    """

    _random = True

    def __init__(
        self,
        size: Size,
        padding: Size | None = 0,
        *,
        fill: RealNumber = 0,
        padding_mode: Literal["constant", "edge", "reflect"] = "constant",
    ) -> None:
        super().__init__(size=size, padding=padding, fill=fill, padding_mode=padding_mode)
        self._size = _integers(size, 2, 1, "RandomCrop: size")
        self._padding = _integers(0 if padding is None else padding, 4, 0, "RandomCrop: padding")
        if padding_mode not in ("constant", "edge", "reflect"):
            raise ValueError(f'{self!r}: padding_mode must be "constant", "edge" or "reflect".')
        self._fill, self._mode = float(fill), padding_mode if any(self._padding) else None

    def _steps(self, field: Field) -> list[Step]:
        left, top, right, bottom = self._padding
        numbers: list[Any] = [self._fill_as(field.dtype) if self._mode == "constant" else None]
        for length, size, before, after in zip(
            self._image_size(field), self._size, (top, left), (bottom, right), strict=True
        ):
            if size > before + length + after:
                raise ValueError(
                    f"{self!r} is larger than the padded samples, of shape {field.shape} before "
                    "padding. Height and width are the last two axes."
                )
            if self._mode == "reflect" and max(before, after) >= length:
                raise ValueError(
                    f"{self!r}: samples of shape {field.shape} are too small to reflect."
                )
            numbers += [length, -before, before + length + after - size + 1]
        result = Field((*field.shape[:-2], *self._size), field.dtype)
        options = (("padding", self._mode),)
        return [Step(_steps.crop, result, _steps.IMAGE, tuple(numbers), options, draws=2)]

    def _fill_as(self, dtype: np.dtype) -> np.generic:
        with np.errstate(invalid="ignore"):
            fill = np.float64(self._fill).astype(dtype)
        if is_whole(dtype) and fill != self._fill:
            raise ValueError(f"{self!r}: the samples are {dtype}, which cannot hold the fill.")
        return fill


class CenterCrop(_Geometric):
    """Cut out the middle `size`, as (height, width) or one number. Smaller samples get zeros."""

    def __init__(self, size: Size) -> None:
        super().__init__(size=size)
        self._size = _integers(size, 2, 1, "CenterCrop: size")

    def _steps(self, field: Field) -> list[Step]:
        numbers: list[Any] = [field.dtype.type(0)]
        padding = None
        for length, size in zip(self._image_size(field), self._size, strict=True):
            # An odd pixel goes where torchvision puts it.
            corner = round((length - size) / 2) if size <= length else -((size - length) // 2)
            padding = "constant" if size > length else padding
            numbers += [length, corner, None]
        result = Field((*field.shape[:-2], *self._size), field.dtype)
        return [Step(_steps.crop, result, _steps.IMAGE, tuple(numbers), (("padding", padding),))]


class _RandomFlip(_Geometric):
    _random = True
    _axis: int

    def __init__(self, p: RealNumber = 0.5) -> None:
        super().__init__(p=p)
        if not 0 <= p <= 1:
            raise ValueError(f"{self!r}: p is a probability, from 0 to 1.")
        self._odds = np.uint32(round(p * 2**24))

    def _steps(self, field: Field) -> list[Step]:
        numbers = (self._image_size(field)[self._axis] - 1, self._odds)
        return [Step(_steps.flip, field, _steps.IMAGE, numbers, (("axis", self._axis),), draws=1)]


class RandomHorizontalFlip(_RandomFlip):
    """Mirror each sample left to right, with probability `p`.

    >>> ka.data.transforms.RandomHorizontalFlip(p=1)(np.array([[[1, 2, 3]]])).tolist()
    [[[3, 2, 1]]]
    """

    _axis = -1


class RandomVerticalFlip(_RandomFlip):
    """Mirror each sample top to bottom, with probability `p`."""

    _axis = -2


class Resize(_Geometric):
    """Resize to (height, width), or so that the shorter side is one given number.

    >>> ka.data.transforms.Resize(4)(np.zeros((2, 3, 8, 12), np.uint8)).shape
    (2, 3, 4, 6)

    Args:
        interpolation: "bilinear" agrees with PyTorch's `interpolate(mode="bilinear")`, and so does
            not antialias; integers are rounded and keep their dtype. "nearest" takes the pixel
            under each new one's centre, as `mode="nearest-exact"` does, and so makes up no values.
            None is "bilinear", except for a mask: in a loader's fields after the first, integers
            and booleans get "nearest" unless they have the three channels of an image. That holds
            even if an earlier transform has made floats of them.
    """

    _interpolation: str | None = None
    _field_number = 0
    _stored_dtype: np.dtype

    def __init__(
        self, size: Size, interpolation: Literal["bilinear", "nearest"] | None = None
    ) -> None:
        chosen = {} if interpolation is None else {"interpolation": interpolation}
        super().__init__(size=size, **chosen)
        if interpolation not in (None, "bilinear", "nearest"):
            raise ValueError(f'{self!r}: interpolation must be "bilinear" or "nearest".')
        self._size = _integers(size, 2, 1, f"{type(self).__name__}: size")
        self._keeps_proportions = np.asarray(size).size == 1
        self._interpolation = interpolation

    def _blends(self, field: Field) -> bool:
        if self._interpolation is not None:
            return self._interpolation == "bilinear"
        if not self._field_number:
            return True
        dtype = self._stored_dtype if is_whole(self._stored_dtype) else field.dtype
        if not is_whole(dtype):
            return True
        pixels = dtype in _FULL_SCALE and (field.dtype in _FULL_SCALE or is_float(field.dtype))
        if not pixels or field.shape[-3:-2] != (3,):
            return False
        warn(
            f"{self!r} blends field {self._field_number}, of {dtype} and shape "
            f'{field.shape}, as a colour image. If it is a mask, pass interpolation="nearest"; '
            'if not, interpolation="bilinear" silences this.'
        )
        return True

    def _steps(self, field: Field) -> list[Step]:
        old, new = self._image_size(field), self._size
        if self._keeps_proportions:
            new = tuple(length * new[0] // min(old) for length in old)
        if max(old) >= 2**24:
            raise ValueError(f"{self!r} takes sides below 2**24, not shape {field.shape}.")
        result = Field((*field.shape[:-2], *new), field.dtype)
        if not self._blends(field):
            rows, columns = map(_steps.nearest_numbers, old, new)
            return [Step(_steps.nearest, result, _steps.IMAGE, (*rows, *columns))]
        if not is_float(field.dtype) and (not is_integer(field.dtype) or field.dtype.itemsize > 2):
            raise TypeError(
                f"{self!r} blends floats and integers of up to 16 bits, not {field.dtype}. "
                'Put Convert() before it, or for a mask pass interpolation="nearest".'
            )
        rows, columns = map(_steps.resize_numbers, old, new)
        options = (("dtype", field.dtype),)
        return [Step(_steps.resize, result, _steps.IMAGE, (*rows, *columns), options)]


class RandomResizedCrop(Resize):
    """Cut out a box of random area and proportions, as torchvision does, and resize it to `size`.

    As a loader's first transform, on a `RecordIO` or `ImageFolder` that has no `size`, the box is
    taken from each full image while it is decoded, with antialiasing. Elsewhere it resizes as
    `Resize` does.

    >>> ka.data.transforms.RandomResizedCrop(4)(np.zeros((2, 3, 8, 12), np.uint8)).shape
    (2, 3, 4, 4)

    Args:
        size: (height, width), or one number for both.
        scale: The least and the most area of the box, as shares of the image's.
        ratio: The least and the most width of the box over its height.
        interpolation: As in `Resize`.
    """

    _random = True

    def __init__(
        self,
        size: Size,
        scale: Sequence[RealNumber] = (0.08, 1.0),
        ratio: Sequence[RealNumber] = (3 / 4, 4 / 3),
        interpolation: Literal["bilinear", "nearest"] | None = None,
    ) -> None:
        super().__init__(size, interpolation)
        self._options = {"size": size, "scale": scale, "ratio": ratio, **self._options}
        self._keeps_proportions = False
        for name, limits in (("scale", scale), ("ratio", ratio)):
            if np.asarray(limits).shape != (2,) or not 0 <= limits[0] <= limits[1] < math.inf:
                raise ValueError(f"{self!r}: {name} must be two numbers, the least and the most.")
        if not (scale[1] and ratio[0]):
            raise ValueError(f"{self!r}: a box needs an area and a ratio above 0.")
        self._table = _crops.shape_table(*np.array([scale, ratio], np.float64))

    def _steps(self, field: Field) -> list[Step]:
        (height, width), (whole,) = self._image_size(field), super()._steps(field)
        table, choices = self._table.astype(np.int64), np.arange(2**_crops.CHOICE_BITS)
        root = _crops.root_of(width, height)
        wide, high, found = _crops.sides(
            choices, width, height, root, lambda i, j: table[i, j], np.where
        )
        shapes = np.stack([high, wide, found], axis=1).astype(np.int32)
        rows, columns = map(_steps.unit_spacing, self._size)
        numbers = shapes, height, rows, width, columns
        return [whole._replace(expression=_steps.resized_crop, numbers=numbers, draws=_crops.DRAWS)]


def _for_later_field(transform: Transform, number: int, stored: np.dtype) -> Transform:
    """A transform as it applies to a loader's field after the first, which may be a mask."""
    if isinstance(transform, Resize):
        transform = copy.copy(transform)
        transform._field_number, transform._stored_dtype = number, stored
    return transform


def _integers(given: Size, count: int, least: int, name: str) -> tuple[int, ...]:
    """`count` integers, from that many or from fewer that repeat."""
    several = cast(np.ndarray, given)
    try:
        values = tuple(map(operator.index, several if np.ndim(several) else [several]))
    except TypeError:
        values = ()
    if not values or count % len(values) or not all(least <= value < 2**24 for value in values):
        lengths = "one or two" if count == 2 else "one, two or four"
        raise ValueError(f"{name} must be {lengths} integers from {least} to 2**24, not {given!r}.")
    return values * (count // len(values))
