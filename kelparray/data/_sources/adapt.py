"""Other people's datasets as sources, and splitting any of them."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any, cast

import numpy as np

from ..._core import RealNumber
from .._errors import DataError
from .._hints import Dataset
from .arrays import Arrays
from .source import Sample, Source, Subset, as_sample


class Adapted(Source):
    """Any object with `len` and indexing."""

    _may_vary = True

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.classes = getattr(dataset, "classes", None)

    def __len__(self) -> int:
        return len(cast(Sized, self._dataset))

    def _sample(self, index: int) -> Sample:
        return self._read(index, as_sample)

    def _item(self, index: int) -> object:
        return self._read(index, lambda item: item)

    def _read(self, index: int, convert: Callable[[object], Any]) -> Any:
        try:
            return convert(self._dataset[index])
        except (DataError, OSError) as error:  # OSError is how Pillow reports a broken image.
            path = getattr(error, "path", None) or getattr(error, "filename", None)
            raise DataError(f"{self._place(index)}: {error}", path=path, record=index) from error
        except Exception as error:
            error.add_note(f"While reading {self._place(index)}.")
            raise

    def _place(self, index: int) -> str:
        return f"sample {index} of {type(self._dataset).__name__}"

    def _defined_by(self) -> list[object]:
        return [self._dataset]


def as_source(dataset: Dataset) -> Source:
    """Make a source of any object with `len` and indexing, such as a PyTorch dataset.

    An item that is a tuple or a list gives one field per element; anything else is one field.
    Pillow images become CHW arrays. A source is returned as it is, unless it is of a subclass
    with its own `len` or indexing.

    >>> source = ka.data.as_source([(0.5, 1), (1.5, 0)])
    >>> [value.item() for value in source[1]]
    [1.5, 0]
    """
    if isinstance(dataset, Source):
        return Adapted(dataset) if has_own_indexing(type(dataset)) else dataset
    if isinstance(dataset, np.ndarray):
        return Arrays(dataset)
    if isinstance(dataset, (str, bytes, os.PathLike)):
        raise TypeError(
            f"{dataset!r} is a path, not a dataset. Open it with RecordIO, ImageFolder, "
            "SparseNpz, Idx, Cifar or Arrays."
        )
    if isinstance(dataset, tuple) and dataset and all(hasattr(v, "shape") for v in dataset):
        raise TypeError(
            "A tuple of arrays could be samples or fields. Use Arrays(x, y) for fields, "
            "or a list for samples."
        )
    if isinstance(dataset, Mapping) and len(dataset) and 0 not in dataset:
        raise TypeError(
            f"A dataset is indexed from 0, but this mapping has keys such as "
            f"{next(iter(dataset))!r}. If its values are fields, use Arrays(*mapping.values())."
        )
    if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
        raise TypeError(f"A dataset needs len() and indexing; {type(dataset).__name__} lacks them.")
    return Adapted(dataset)


def has_own_indexing(kind: type[Source]) -> bool:
    """Whether a user's subclass decides the samples. Bulk reads would go round its methods."""
    methods = (kind.__getitem__, kind.__len__, kind._sample)
    return any(not getattr(m, "__module__", "").startswith("kelparray.data.") for m in methods)


def random_split(
    dataset: Dataset, lengths: Iterable[RealNumber], seed: int | np.integer = 0
) -> list[Subset]:
    """Split a dataset into disjoint parts that together hold every sample.

    `lengths` are counts that add up to `len(dataset)`, or fractions that add up to 1. The same
    seed gives the same parts on every run and machine. A part's `indices` lists its samples,
    in random order.

    >>> train, test = ka.data.random_split(np.arange(10), [0.8, 0.2])
    >>> len(train), len(test)
    (8, 2)
    """
    source = as_source(dataset)
    counts = _counts(list(cast("Iterable[float]", lengths)), len(source))
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise ValueError(f"random_split: seed must be an integer from 0 up, not {seed!r}.")
    # NumPy keeps a bit generator's stream fixed across versions, but not Generator.permutation.
    order = np.argsort(np.random.PCG64(int(seed)).random_raw(len(source)), kind="stable")
    return [Subset(source, part) for part in np.split(order, np.cumsum(counts)[:-1])]


def _counts(lengths: list[float], total: int) -> list[int]:
    if lengths and all(length >= 0 for length in lengths):
        if all(isinstance(n, numbers.Integral) for n in lengths) and sum(lengths) == total:
            return [int(length) for length in lengths]
        if math.isclose(sum(lengths), 1, abs_tol=1e-6):
            shares = np.array(lengths, np.float64) / math.fsum(lengths) * total
            counts = np.floor(shares).astype(np.int64)
            # What rounding down leaves over goes to the parts that lost the most.
            counts[np.argsort(counts - shares, kind="stable")[: total - counts.sum()]] += 1
            return counts.tolist()
    raise ValueError(
        f"random_split: lengths must be counts that add up to {total}, or fractions that add "
        f"up to 1, not {lengths}."
    )
