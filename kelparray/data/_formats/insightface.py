"""InsightFace's use of RecordIO, where not every record is an image.

A range record is two labels and no payload. Key 0 is the range [a, b): keys 1 to a - 1 are
images, and keys a to b - 1 are ranges that give the images of each identity.
"""

import bisect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._errors import Malformed
from .framing import SharedFile, read_record, split_record

_MAX_RANGE_BYTES = 44  # With its framing, even if the writer had to cut it.


class _Range(NamedTuple):
    start: float
    stop: float
    identifier: int

    @property
    def slack(self) -> float:
        """Labels are float32, which rounds the keys of the largest face datasets."""
        return 1 + abs(self.stop) / 2**22


def find_images(
    file: SharedFile, offsets: np.ndarray, limits: np.ndarray, keys: np.ndarray | None
) -> np.ndarray | None:
    """A mask of the records that are images, or None if this is not an InsightFace file."""

    def range_at(row: int) -> _Range | None:
        try:
            record = read_record(file, int(offsets[row]), int(limits[row]))
            labels, identifier, payload = split_record(record)
        except Malformed:
            return None
        if payload or labels.shape != (2,):
            return None
        return _Range(float(labels[0]), float(labels[1]), identifier)

    images = _by_size(limits - offsets, range_at) if keys is None else _by_key(keys, range_at)
    return images if images is not None and images.any() else None


def _by_size(sizes: np.ndarray, range_at: Callable[[int], _Range | None]) -> np.ndarray | None:
    images, outlines = np.ones(len(sizes), np.bool_), []
    for row in np.flatnonzero(sizes <= _MAX_RANGE_BYTES).tolist():
        if found := range_at(row):
            images[row] = False
            if found.identifier == 0:
                outlines.append(found)
    # An ordinary file may also have an empty record with two labels, so check what they say.
    # Either count will do: damage can hide some records.
    image_count = int(images.sum())
    identity_count = len(sizes) - image_count - 1
    for outline in outlines:
        if abs(outline.start - 1 - image_count) < outline.slack:
            return images
        if identity_count and abs(outline.stop - outline.start - identity_count) < outline.slack:
            return images
    return None


def _by_key(keys: np.ndarray, range_at: Callable[[int], _Range | None]) -> np.ndarray | None:
    zero = np.flatnonzero(keys == 0)
    outline = range_at(zero[0]) if len(zero) == 1 else None
    if outline is None:
        return None
    rows = np.argsort(keys, kind="stable")
    rows = rows[keys[rows] > 0]
    near = [outline.start - outline.slack, outline.start + outline.slack]
    low, high = keys[rows].searchsorted(near).tolist()
    count = bisect.bisect_left(rows, True, low, high, key=lambda row: range_at(row) is not None)
    # The same check: images come first, and ranges, if anything, after them.
    ranges_follow = count == len(rows) or any(map(range_at, rows[count : count + 3]))
    if not count or range_at(rows[0]) or not ranges_follow:
        return None
    images = np.zeros(len(keys), np.bool_)
    images[rows[:count]] = True
    return images
