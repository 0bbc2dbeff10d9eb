"""Other people's datasets as sources, and splitting any of them."""

import contextlib
import math
import numbers
import os
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import DataError
from .arrays import Arrays
from .source import Origin, Sample, Source, Subset, array_origin, as_sample


class Adapted(Source):
    """Any object with `len` and indexing."""

    _may_vary = _foreign = True

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.classes = getattr(dataset, "classes", None)

    def __len__(self) -> int:
        return len(self._dataset)

    def _sample(self, index: int) -> Sample:
        try:
            return as_sample(self._dataset[index])
        except (DataError, OSError) as error:  # OSError is how Pillow reports a broken image.
            path = getattr(error, "path", None) or getattr(error, "filename", None)
            raise DataError(f"{self._place(index)}: {error}", path=path, record=index) from error
        except Exception as error:
            error.add_note(f"While reading {self._place(index)}.")
            raise

    def _place(self, index: int) -> str:
        return f"sample {index} of {type(self._dataset).__name__}"

    def _origins(self) -> list[Origin]:
        dataset, count = self._dataset, len(self)
        if not type(dataset).__weakrefoffset__:
            # A list cannot be watched, and another may take its address, so sample the content.
            plain = type(dataset) in (list, tuple, dict, range)
            content = 0
            for index in (0, count // 2, count - 1) if plain else ():
                with contextlib.suppress(DataError):  # The epoch raises it, or skips the sample.
                    for value in self._sample(index):
                        content = zlib.crc32(value.tobytes(), content)
            return [Origin(None, (id(dataset), content))]
        # A dataset is often made anew around the same arrays.
        held = [v for v in getattr(dataset, "__dict__", {}).values() if isinstance(v, np.ndarray)]
        origins = [array_origin(array) for array in held if array.shape[:1] == (count,)]
        inner = dataset._origins() if isinstance(dataset, Source) else []
        return [Origin(dataset, None), *origins, *inner]


def as_source(dataset: Any) -> Source:
    """Make a source of any object with `len` and indexing, such as a PyTorch dataset.

    An item that is a tuple or a list gives one field per element; anything else is one field.
    Pillow images become CHW arrays. A source is returned as it is, unless it is of a subclass
    with its own `len` or indexing.
    """
    if isinstance(dataset, Source):
        return Adapted(dataset) if _has_own_indexing(type(dataset)) else dataset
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


def _has_own_indexing(kind: type[Source]) -> bool:
    """Whether a user's subclass decides the samples. Bulk reads would go round its methods."""
    methods = (kind.__getitem__, kind.__len__, kind._sample)
    return any(not getattr(m, "__module__", "").startswith("kelparray.data.") for m in methods)


def random_split(dataset: Any, lengths: Sequence[float], seed: int = 0) -> list[Source]:
    """Split a dataset into disjoint parts that together hold every sample.

    `lengths` are counts that add up to `len(dataset)`, or fractions that add up to 1. The same
    seed gives the same parts on every run and machine. A part's `indices` lists its samples,
    in random order.
    """
    source = as_source(dataset)
    counts = _counts(list(lengths), len(source))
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
