"""Making one field of a batch on a device: gather, unpack and transform in a single kernel."""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._array import Fused, RealArray, fused, new_array
from .._core import (
    BOOL,
    NARROWED,
    UINT64,
    Shape,
    Symbol,
    dense_layout,
    functions as fn,
    is_supported,
)
from .._runtime import transfer
from ..banks import Bank
from . import _steps
from ._sources import Field
from ._steps import At, Draw, Options, Read, Run, Step

Words = TypeVar("Words", np.ndarray, Symbol)
_CHUNKS_PER_KERNEL = 4
# A step's expression, how many numbers it takes, its options and its draws.
_StepForm = tuple[Callable[..., Symbol], int, Options, int]


def check_fields(fields: Sequence[Field], bank: Bank, label: str | None = None) -> None:
    """Raise unless `bank` can hold every field."""
    for number, field in enumerate(fields):
        what = label or f"Field {number} of the samples"
        if not is_supported(field.dtype):
            raise TypeError(
                f"{what} is {field.dtype}, but arrays hold only numbers "
                "and booleans. Convert it or leave it out with map()."
            )
        if field.dtype in NARROWED and not bank.has_float64:
            raise TypeError(
                f"{what} is {field.dtype}, which {bank.name} does not "
                f"have. Convert it to {NARROWED[field.dtype]} with map()."
            )


def new_rows(bank: Bank, field: Field, count: int) -> RealArray:
    """An uninitialised array of `count` samples."""
    return new_array(bank, dense_layout(field.dtype, (count, *field.shape)))


def uploaded(bank: Bank, values: np.ndarray) -> RealArray:
    """A copy in a newly leased block, so that the upload need not wait for queued kernels."""
    array = new_array(bank, dense_layout(values.dtype, values.shape))
    transfer.write(array, values)
    return array


def recast(array: RealArray, shape: Shape) -> RealArray:
    """The start of a dense array's memory in another shape, as an array that is not a view."""
    return RealArray(array._storage, dense_layout(array.dtype, shape))


class Selection(NamedTuple):
    """The stored rows that make a batch: `order[start : start + size]`, or the first `size`.

    `indices` lies beside `order`, and numbers those samples in the dataset. None: the rows do.
    """

    size: int
    order: RealArray | None = None
    indices: RealArray | None = None
    start: int = 0


def _mixed(word: Words) -> Words:
    """A bijection of uint32 in which each bit of the result depends on all of the input."""
    word = (word ^ (word >> 16)) * 0x7FEB352D
    word = (word ^ (word >> 15)) * 0x846CA68B
    return word ^ (word >> 16)


def drawn(index: Words, key0: Words, key1: Words, number: int) -> Words:
    """Random uint32 number `number` of the sample `index`, on the host or in a kernel."""
    return _mixed(_mixed(index ^ key0) + (key1 + number * 0x9E3779B9 % 2**32))


def _from_chunks(chunks: Sequence[Symbol], chunk_rows: Symbol, row: Symbol, at: At) -> Symbol:
    value = chunks[0].at(row, *at)
    for chunk in chunks[1:]:
        row = row - chunk_rows
        value = fn.where(row >= 0, chunk.at(row, *at), value)
    return value


def _batch(
    order: Symbol | None, indices: Symbol | None, start: Symbol, key0: Symbol, key1: Symbol,
    chunk_rows: Symbol, *rest: Symbol,
    form: tuple[int, int, bool, bool, int, tuple[_StepForm, ...]],
) -> Symbol:  # fmt: skip
    """`rest` is the chunks, their mirror images if any, a sample's lengths, the steps' numbers."""
    chunk_count, rank, packed, mirrored, first_draw, steps = form
    remaining = iter(rest)
    chunks = list(itertools.islice(remaining, chunk_count))
    mirrors = list(itertools.islice(remaining, chunk_count * mirrored))
    lengths = list(itertools.islice(remaining, rank))
    place = fn.position(0) + start
    row = place if order is None else order.at(place).astype(np.int64)
    index = row.astype(np.uint32) if indices is None else indices.at(place)

    def stored(at: At) -> Symbol:
        if mirrored:
            run = at[-1]
            assert isinstance(run, Run) and run.backwards is not None
            # Two reads that both go up, of which the unwanted one is out of range and so is free.
            up, down = Run(run.offset), Run(lengths[-1] - 1 - run.offset)
            rows = fn.where(run.backwards, -1, row), fn.where(run.backwards, row, -1)
            forwards = _from_chunks(chunks, chunk_rows, rows[0], (*at[:-1], up))
            backwards = _from_chunks(mirrors, chunk_rows, rows[1], (*at[:-1], down))
            return fn.where(run.backwards, backwards, forwards)
        if not packed:
            return _from_chunks(chunks, chunk_rows, row, at)
        cell = at[0] if at else fn.symbol(np.int64(0))
        for coordinate, length in zip(at[1:], lengths[1:], strict=True):
            cell = cell * length + coordinate
        byte = _from_chunks(chunks, chunk_rows, row, (cell >> 3,))
        return ((byte >> (cell & 7).astype(np.uint8)) & 1) != 0

    def draw(before: int, number: int) -> Symbol:
        return drawn(index, key0, key1, before + number)

    def through(
        read: Read,
        expression: Callable[..., Symbol],
        random: Draw,
        numbers: list[Symbol],
        options: Options,
    ) -> Read:
        return lambda at: expression(read, at, random, *numbers, **dict(options))

    read: Read = stored
    for expression, count, options, draws in steps:
        numbers = list(itertools.islice(remaining, count))
        read = through(read, expression, functools.partial(draw, first_draw), numbers, options)
        first_draw += draws
    return read((*(fn.position(axis) for axis in range(1, rank)), Run()) if rank else ())


_BATCH = Fused(_batch, "A data transform")


@fused
def _gather_more(
    so_far: Symbol | None,
    order: Symbol,
    start: Symbol,
    first_row: Symbol,
    chunk_rows: Symbol,
    *chunks: Symbol,
) -> Symbol:
    row = order.at(fn.position(0) + start).astype(np.int64) - first_row
    value = _from_chunks(chunks, chunk_rows, row, (fn.position(1),))
    return value if so_far is None else fn.where(row >= 0, value, so_far)


class Kernel:
    """Steps that run as one kernel, on samples of `field` that may be packed."""

    def __init__(
        self, field: Field, steps: Sequence[Step], packed: bool = False, first_draw: int = 0
    ) -> None:
        self.result = steps[-1].result if steps else field
        self.packed = packed and field.dtype == BOOL
        self.idle = not steps and not self.packed
        if self.packed and not steps and field.nbytes % 8 == 0 and sys.byteorder == "little":
            field, self.packed = field.packed(), False
            steps = [Step(_steps.spread_bits, Field(field.shape, UINT64), _steps.CELLS)]
        self.random = any(step.draws for step in steps)
        # Axes that no step tells apart are merged: rows get longer, and kernels are shared.
        needs = max((step.needs for step in steps), default=_steps.CELLS)
        self._shape, self._result_shape = field.shape, (steps[-1].result if steps else field).shape
        if needs != _steps.IMAGE and len(field.shape) > needs + 1:
            kept = field.shape[:needs]
            self._shape = self._result_shape = (*kept, math.prod(field.shape[needs:]))
        self._stored_shape = field.packed().shape if self.packed else self._shape
        forms = tuple((s.expression, len(s.numbers), s.options, s.draws) for s in steps)
        self._mirrored = not self.packed and _steps.reads_backwards(steps)
        self._form = (len(self._shape), self.packed, self._mirrored, first_draw, forms)
        self._numbers = [*self._shape, *(number for step in steps for number in step.numbers)]
        self._numbers_on: dict[Bank, list[Any]] = {}
        self._axes = tuple(range(len(self._shape) + 1))

    def shaped(self, chunks: Sequence[RealArray]) -> list[RealArray]:
        """Stored rows as `__call__` takes them: reshaped, then mirrored too for a flip."""
        views = [chunk.reshape(len(chunk), *self._stored_shape) for chunk in chunks]
        return views + [view[..., ::-1] for view in views if self._mirrored]

    def numbers_on(self, bank: Bank) -> list[Any]:
        """The kernel's arguments. The first call uploads any tables."""
        if bank not in self._numbers_on:
            self._numbers_on[bank] = [
                uploaded(bank, n) if isinstance(n, np.ndarray) else n for n in self._numbers
            ]
        return self._numbers_on[bank]

    def __call__(self, chunks: list[RealArray], rows: Selection, key: Sequence[Any]) -> RealArray:
        count = len(chunks) // (1 + self._mirrored)
        if count > _CHUNKS_PER_KERNEL:
            chunks, count = self.shaped([_gathered(chunks[:count], rows)]), 1
            rows = after_gather(rows)
        first = chunks[0]
        batch = _BATCH(
            rows.order, rows.indices if self.random else None, rows.start, *key, first.shape[0],
            *chunks, *self.numbers_on(first._bank),
            form=(count, *self._form), shape=(rows.size, *self._result_shape),
            order=self._axes,
        )  # fmt: skip
        if self._result_shape == self.result.shape and batch.dtype == self.result.dtype:
            return batch
        layout = dense_layout(self.result.dtype, (rows.size, *self.result.shape))
        return RealArray(batch._storage, layout)


def after_gather(rows: Selection) -> Selection:
    """The same samples, once they are the rows of a batch."""
    indices = rows.order if rows.indices is None else rows.indices
    stop = rows.start + rows.size
    return Selection(rows.size, None, None if indices is None else indices[rows.start : stop])


def _gathered(chunks: list[RealArray], rows: Selection) -> RealArray:
    """The stored form of a batch, from more chunks than one kernel takes."""
    chunk_rows, width = len(chunks[0]), math.prod(chunks[0].shape[1:])
    batch: Any = None
    for first in range(0, len(chunks), _CHUNKS_PER_KERNEL):
        group = [recast(c, (len(c), width)) for c in chunks[first : first + _CHUNKS_PER_KERNEL]]
        batch = _gather_more(
            batch, rows.order, rows.start, first * chunk_rows, chunk_rows, *group,
            shape=(rows.size, width), order=(0, 1),
        )  # fmt: skip
    return batch


class Pipeline:
    """All that happens to one field, from its stored rows to the batch that the user gets.

    `transforms` are built-in ones, which have `_steps(field)`, and functions of a batch.
    `planar` says that the samples are known to end in a height and a width, and `may_be_rows`
    that they might really be the rows of one image.
    """

    def __init__(
        self, field: Field, transforms: Sequence[Any], packed: bool, draws: int = 0,
        planar: bool = False, may_be_rows: bool = False,
    ) -> None:  # fmt: skip
        self._draws = draws
        steps: list[Step] = []
        result, rest = field, list(transforms)
        while rest and hasattr(rest[0], "_steps"):
            planar = planar or rest[0]._settles_layout(result, may_be_rows)
            more = rest[0]._steps(result)
            # A resize reads four places of all that comes before it, so a second starts afresh.
            if sum(map(_steps.blends, (*steps, *more))) > 1:
                break
            steps += more
            result = steps[-1].result if steps else field
            del rest[0]
        self.kernel = Kernel(field, steps, packed, draws)
        self._draws += sum(step.draws for step in steps)
        self._function: Callable[[RealArray], Any] | None = None
        if rest and not hasattr(rest[0], "_steps"):
            self._function = rest.pop(0)
        self._rest, self._planar, self._may_be_rows = rest, planar, may_be_rows
        self._tails: dict[Field, Pipeline] = {}
        self.random = self._draws > 0 or any(getattr(t, "_random", False) for t in rest)

    def __call__(self, chunks: list[RealArray], rows: Selection, key: Sequence[Any]) -> object:
        """The batch, from chunks that `kernel.shaped` gave."""
        return self._finish(self.kernel(chunks, rows, key), rows, key)

    def of_batch(self, batch: RealArray, rows: Selection, key: Sequence[Any]) -> object:
        """The same, for stored rows that are a batch already."""
        if self.kernel.idle:
            return self._finish(batch, rows, key)
        return self(self.kernel.shaped([batch]), rows, key)

    def _finish(self, batch: RealArray, rows: Selection, key: Sequence[Any]) -> object:
        result = batch if self._function is None else self._function(batch)
        if not self._rest:
            return result
        if not isinstance(result, RealArray) or result.shape[:1] != (rows.size,):
            raise TypeError(
                f"{self._function!r} comes before another transform, so it must return an array "
                f"with a row for each of the {rows.size} samples."
            )
        field = Field(result.shape[1:], result.dtype)
        if field not in self._tails:
            planar = self._planar and field.shape == self.kernel.result.shape
            self._tails[field] = Pipeline(
                field, self._rest, False, self._draws, planar, self._may_be_rows
            )
        return self._tails[field].of_batch(result, after_gather(rows), key)
