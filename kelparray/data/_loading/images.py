"""The image files of a loader that decodes or crops them itself: one sample at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _crops
from .._batches import drawn
from .._errors import DataError, Malformed
from .._formats import Decoder, Encoded
from .._hints import Transforms
from .._jpeg import Decoding, Record, coded_record, decode_entry, plain_record, with_box
from .._sources import Field, Source, Unlike, unlike
from ..transforms import Compose, RandomResizedCrop
from .balance import Balance
from .pipelines import by_field

Draws = Sequence[int] | None  # The random numbers of a sample's crop.
Failure = DataError | Unlike


class Loaded(NamedTuple):
    """A sample as a record for the device, as finished pixels, or as what is wrong with it."""

    value: Record | np.ndarray | Failure
    label: Any = None

    @property
    def nbytes(self) -> int:
        return getattr(self.value, "nbytes", 0)


def images_for(
    source: Source, decode: str, transform: Transforms, collate_fn: object
) -> Images | None:
    """What such a loader needs. None if the source's own samples will do."""
    if decode not in ("host", "device", "both"):
        raise ValueError(f'decode must be "host", "device" or "both", not {decode!r}.')
    bottom = source._bottom()
    decoder = bottom._decoder if isinstance(bottom, Encoded) else None
    obstacle = None
    if source._may_vary or collate_fn is not None:
        obstacle = "a map, collate_fn or dataset of your own needs the pixels on the host"
    elif decoder is None:
        obstacle = f"{bottom!r} does not decode images"
    if decoder is None or obstacle:
        if decode == "host":
            return None
        raise ValueError(
            f"decode={decode!r} takes a RecordIO of images, an ImageFolder or a subset of one, but "
            f'{obstacle}. Use decode="host".'
        )
    crop = None
    if decoder._size is None and (not isinstance(transform, Mapping) or 0 in transform):
        chains = by_field(transform, range(2))
        first, *rest = Compose(chains.get(0, []))._members() or [None]
        if isinstance(first, RandomResizedCrop) and first._interpolation != "nearest":
            crop, transform = first, {**chains, 0: rest}
    if crop is None and decode == "host":
        return None
    return Images(source, decoder, decode, crop, transform)


class Images:
    """Reads a source's files for whoever is to decode them, and counts who did.

    `crop` is a transform that is taken from the full image while it is decoded, and `transform`
    is what is then left to do. Threads may read at once.
    """

    def __init__(
        self, source: Source, decoder: Decoder, decode: str, crop: RandomResizedCrop | None,
        transform: Transforms,
    ) -> None:  # fmt: skip
        bottom = source._bottom()
        assert isinstance(bottom, Encoded)
        self._source, self._bottom, self._decoder = source, bottom, decoder
        self.decode, self.crop, self.transform = decode, crop, transform
        self._crop_size = None if crop is None else (crop._size[0], crop._size[1])
        self._table = [] if crop is None else crop._table.tolist()
        self.decoding = Decoding(decoder._channels, decoder._crop and decoder._size is not None)
        self.drawn = 0 if crop is None else _crops.DRAWS  # Of each sample's random numbers.
        self.balance = Balance(decode)
        self._kept_plain: set[int] = set()  # Files that look like the device's kind, and are not.
        self.on_device = self.unsupported = 0  # Of the samples that were given out.

    @functools.cached_property
    def fields(self) -> tuple[Field, ...]:
        """The decoded image and the label."""
        image, label = self._source._fields()
        return image._replace(shape=(image.shape[0], *(self._crop_size or image.shape[1:]))), label

    def file_sizes(self, indices: np.ndarray) -> np.ndarray:
        """About how many bytes these samples' files have."""
        return self._bottom._file_sizes(self._source._bottom_indices(indices))

    @functools.cached_property
    def all_sizes(self) -> np.ndarray:
        """`file_sizes` of the whole source."""
        return self.file_sizes(np.arange(len(self._source)))

    def draws(self, numbers: np.ndarray, key: Sequence[Any]) -> list[Draws]:
        """What decides the crop of each of these samples."""
        if self.crop is None:
            return [None] * len(numbers)
        words = np.asarray(numbers, np.uint32), np.array(key[:1]), np.array(key[1:])
        return np.stack([drawn(*words, n) for n in range(_crops.DRAWS)], axis=1).tolist()

    def for_device(self, index: int, draws: Draws) -> Loaded:
        """A record to decode once. If the file is not the device's kind, it has the pixels."""
        return self._load(index, lambda data: self._for_device(data, draws))

    def on_host(self, index: int, draws: Draws) -> Loaded:
        """The pixels."""
        # A crop of kept pixels is not decoded at a smaller scale, so the host's must not be.
        record = self._plain if index in self._kept_plain else self._record
        return self._load(index, lambda data: self._pixels(data, draws, record))

    def to_keep(self, index: int, draws: Draws) -> Loaded:
        """A record that any crop can be taken from."""
        return self._load(index, self._record)

    def to_keep_plain(self, index: int, draws: Draws) -> Loaded:
        """The same, for a file that the device has refused."""
        self._kept_plain.add(index)
        return self._load(index, self._plain)

    def _record(self, data: bytes) -> Record:
        return self._coded(data) or self._plain(data)

    def _coded(self, data: bytes) -> Record | None:
        return coded_record(data, self._decoder, self._crop_size)

    def _plain(self, data: bytes) -> Record:
        return plain_record(self._decoder.decode(data), self._crop_size)

    def _boxed(self, record: Record, draws: Draws) -> Record:
        if draws is None:
            return record
        table = self._table
        box = _crops.box_of(draws, record.entry, lambda i, j: table[i][j], _crops.plain_where)
        return with_box(record, box)

    def _for_device(self, data: bytes, draws: Draws) -> Record:
        if record := self._coded(data):
            return self._boxed(record, draws)
        return plain_record(self._pixels(data, draws, self._plain))

    def _pixels(self, data: bytes, draws: Draws, record: Callable[[bytes], Record]) -> np.ndarray:
        if draws is None:
            return self._decoder.decode(data)
        return decode_entry(*self._boxed(record(data), draws), self._decoder._channels, False)

    def _load(self, index: int, make: Callable[[bytes], Record | np.ndarray]) -> Loaded:
        own = int(self._source._bottom_indices(np.asarray(index)))
        try:
            data, label = self._bottom._encoded(own)
            value = make(data)
        except (Malformed, OSError) as error:
            return Loaded(self._bottom._error(own, error))
        image, label_field = self.fields
        shape = (image.shape[0], *value.sides) if isinstance(value, Record) else value.shape
        if shape != image.shape or label.shape != label_field.shape:
            if isinstance(value, Record):  # It may be damage, which the device has yet to find.
                return self.on_host(index, [0] * self.drawn or None)
            found = Field(shape, image.dtype), label
            return Loaded(unlike(self._bottom, own, found, self.fields))
        return Loaded(value, label)
