"""Putting records on a device, and having it index and decode them."""

from collections.abc import Sequence

import numpy as np

from ..._array import RealArray
from ..._core import INT32, UINT8, UINT32, jpeg
from ..._runtime import dispatch, transfer
from ...banks import Bank, size_class
from .._batches import new_rows, uploaded
from .._sources import Field
from .host import decode_entry, is_sound
from .records import Record

ENTRY = Field((len(jpeg.Entry._fields),), INT32)
_MOST_ROOM = 64 * 2**20  # Of workspace in one pass, unless a single image needs more.
_MOST_IMAGES = 512  # In one pass. Each adds up the needs of all before it.
_MOST_RESULT_BYTES = 2**30


def _column(entries: np.ndarray, name: str) -> np.ndarray:
    return entries[:, jpeg.Entry._fields.index(name)]


def new_chunk(bank: Bank, words: int) -> RealArray:
    """Uninitialised room for records."""
    return new_rows(bank, Field((), UINT32), words)


def laid_out(records: Sequence[Record], chunk: RealArray, number: int, start: int) -> np.ndarray:
    """Upload records to chunk `number` from word `start`, and give their entries.

    The files come first, and then the room for their indexes.
    """
    entries = np.array([record.entry for record in records], np.int32)
    files = (_column(entries, "length") + 3) // 4
    indexes = jpeg.INDEX_WORDS * _column(entries, "segments") * (_column(entries, "scan") > 0)
    ends = start + np.cumsum(files)
    _column(entries, "chunk")[:] = number
    _column(entries, "start")[:] = ends - files
    _column(entries, "index_start")[:] = ends[-1] + np.cumsum(indexes) - indexes
    padded = (part for record in records for part in (record.data, bytes(-record.nbytes % 4)))
    transfer.write(chunk[start : int(ends[-1])], np.frombuffer(b"".join(padded), np.uint32))
    return entries


def index_files(entries: np.ndarray, on_device: RealArray, chunk: RealArray) -> RealArray:
    """Have the files of one chunk indexed. The result is nonzero for each that is sound."""
    longest = int((_column(entries, "length") * (_column(entries, "scan") > 0)).max())
    sound = new_rows(chunk._bank, Field((), UINT8), len(entries))
    op = jpeg.IndexJpeg(1 << longest.bit_length(), is_sound)
    dispatch(op, [on_device], [sound, chunk], (), "index JPEG")
    return sound


def costs_of(entries: np.ndarray) -> np.ndarray:
    """What the host must know of each image to plan: its workspace, and its segments."""
    segments = -(-_column(entries, "segments") // jpeg.SEGMENT_GROUP) * jpeg.SEGMENT_GROUP
    return np.stack([_column(entries, "room"), segments], axis=1)


def needs_resizing(entries: np.ndarray) -> bool:
    """Whether any of these images does."""
    return bool(_column(entries, "resized").any())


class Decoding:
    """Decodes with one set of options, in passes that bound the workspace.

    Sizes only grow, so that a loop soon meets the same plans and the same blocks of memory.
    """

    def __init__(self, channels: int, crop: bool) -> None:
        self._channels, self._crop = channels, crop
        self._room = self._segments = 0
        self.resizes = False

    def __call__(
        self, entries: RealArray, costs: np.ndarray, sizes: np.ndarray,
        chunks: Sequence[RealArray], out: RealArray,
    ) -> None:  # fmt: skip
        """Fill the vector `out` with the results, which have these `sizes`."""
        most_room = min(_MOST_ROOM, out._bank.max_buffer_bytes // 2)
        totals = np.zeros((3, len(costs) + 1), np.int64)
        np.cumsum([*costs.T, sizes], axis=1, out=totals[:, 1:])
        rooms, segments, places = totals
        first = 0
        while first < len(costs):
            stop = min(
                first + _MOST_IMAGES,
                int(np.searchsorted(rooms, rooms[first] + most_room, "right")) - 1,
                int(np.searchsorted(places, places[first] + _MOST_RESULT_BYTES, "right")) - 1,
            )
            stop = max(stop, first + 1)
            room = int(rooms[stop] - rooms[first])
            self._room = min(max(self._room, size_class(room)), most_room)
            groups = int(segments[stop] - segments[first]) // jpeg.SEGMENT_GROUP
            self._segments = max(self._segments, _rounded(groups) * jpeg.SEGMENT_GROUP)
            op = jpeg.DecodeJpeg(
                self._channels, self._crop, max(self._room, room), self._segments, self.resizes,
                decode_entry,
            )  # fmt: skip
            results = out[int(places[first]) : int(places[stop]) if stop < len(costs) else None]
            dispatch(op, [entries[first:stop], *chunks], [results], (), "decode JPEG")
            first = stop


def _rounded(count: int) -> int:
    """Up to one of eight sizes in each doubling."""
    step = 1 << max(count.bit_length() - 4, 0)
    return -(-count // step) * step


class Piece:
    """Records that are uploaded and indexed now, to be decoded once."""

    def __init__(self, decoding: Decoding, bank: Bank, records: Sequence[Record]) -> None:
        words = sum(record.words for record in records)
        rounded = min(1 << words.bit_length(), bank.max_buffer_bytes // 4)  # Few sizes, few plans.
        self._decoding, self._chunk = decoding, new_chunk(bank, max(rounded, words))
        entries = laid_out(records, self._chunk, 0, 0)
        self._entries, self._costs = uploaded(bank, entries), costs_of(entries)
        self._areas = _column(entries, "out_width").astype(np.int64) * _column(
            entries, "out_height"
        )
        decoding.resizes |= needs_resizing(entries)
        self._sound = index_files(entries, self._entries, self._chunk)

    def refused(self) -> list[int]:
        """The records that the device will not decode. It waits for the indexing."""
        return np.flatnonzero(transfer.read(self._sound) == 0).tolist()

    def decode(self, first: int, stop: int, out: RealArray) -> None:
        """Fill the vector `out` with the results of some records, none of them refused."""
        sizes = self._areas[first:stop] * self._decoding._channels
        self._decoding(
            self._entries[first:stop], self._costs[first:stop], sizes, [self._chunk], out
        )
