"""Which samples make each batch, when a sampler or the dataset itself may decide."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np

from .._sources import Source
from .order import WINDOW, Deal, Order


def is_stream(dataset: object) -> bool:
    """Whether a dataset gives its samples by iteration alone."""
    if any(kind.__name__ == "IterableDataset" for kind in type(dataset).__mro__):
        return True  # PyTorch's has a `__getitem__`, which raises.
    indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    return not indexed and isinstance(dataset, Iterable)


def _listed(values: Any) -> Any:
    """An array in one read, and not one for each element."""
    return values.tolist() if hasattr(values, "tolist") else values


class Share(NamedTuple):
    """One device's part of a step."""

    device: int
    chosen: list[Any]  # Indices, or a stream's samples.
    numbers: np.ndarray  # For each, what decides its random transforms.
    spare: list[Any]  # One of the step's, to show the form of a part that has none.


class Sampling:
    """The batches of an epoch, as lists: of a stream's samples, and otherwise of indices."""

    def __init__(
        self, dataset: object, sampler: object, batch_sampler: object, deal: Deal, shuffle: bool
    ) -> None:
        self.is_stream, self._batched = is_stream(dataset), batch_sampler is not None
        choices = {
            "An iterable dataset": dataset if self.is_stream else None,
            "sampler": sampler,
            "batch_sampler": batch_sampler,
            "shuffle=True": shuffle or None,
        }
        given = [name for name, value in choices.items() if value is not None]
        if len(given) > 1:
            raise ValueError(f"{given[0]} decides the order, so it cannot go with {given[1]}.")
        if self._batched and (deal.batch_size != 1 or deal.drop_last):
            raise ValueError("batch_sampler makes the batches. Leave out batch_size and drop_last.")
        self.chooser = given[0] if given and not shuffle else None
        self._items: Any = choices[self.chooser] if self.chooser else None
        iterable = hasattr(self._items, "__iter__") or hasattr(self._items, "__getitem__")
        if self.chooser and (not iterable or isinstance(self._items, (str, Mapping))):
            raise TypeError(f"{self.chooser} must give indices, but it is {self._items!r}.")
        self._used_up = False

    def steps(self, deal: Deal) -> int:
        """How many batches an epoch has."""
        if self.chooser is None:
            return deal.steps
        if not isinstance(self._items, Sized):
            raise TypeError(f"This Loader has no len(): its {type(self._items).__name__} has none.")
        count = len(self._items)
        return count if self._batched else deal._replace(samples=count).steps

    def batches(
        self, deal: Deal, seed: int | None, epoch: int, keep: Callable[[object], object] | None
    ) -> Iterator[list[Any]]:
        """One epoch's. `seed` is None if there is no shuffling. `keep` copies a stream's sample."""
        items = self._chosen() if self.chooser else _in_order(deal.samples, seed, epoch)
        if self.is_stream and keep is not None:
            items = map(keep, items)
        if self._batched:
            for batch in map(_listed, items):
                if not isinstance(batch, Iterable) or not (batch := list(batch)):
                    raise ValueError(f"batch_sampler must give lists of indices, not {batch!r}.")
                yield batch
            return
        while batch := list(itertools.islice(items, deal.batch_size)):
            if len(batch) == deal.batch_size or not deal.drop_last:
                yield batch

    def shares(
        self, source: Source, deal: Deal, seed: int | None, epoch: int,
        keep: Callable[[object], object] | None,
    ) -> Iterator[list[Share]]:  # fmt: skip
        """This process's parts of each of those `batches`."""
        done = 0
        for step, batch in enumerate(self.batches(deal, seed, epoch, keep)):
            if not self.is_stream:
                batch = source._checked(batch).tolist()
            # A sampler may repeat a sample, and each repeat should be transformed anew.
            numbers = np.arange(done, done + len(batch)) if self.chooser else np.array(batch)
            done += len(batch)
            alone = deal._replace(samples=len(batch), batch_size=len(batch))
            yield [
                Share(
                    part.device if deal.split else step % deal.devices,
                    batch[part.start :][: part.size],
                    numbers[part.start :][: part.size].astype(np.uint32),
                    batch[:1],
                )
                for part in alone.parts(0)
            ]

    def _chosen(self) -> Iterator[Any]:
        items, empty = iter(self._items if self.is_stream else _listed(self._items)), True
        for item in items:
            empty = False
            yield item
        if empty and self._used_up and items is self._items:
            raise RuntimeError(
                f"This Loader's {type(items).__name__} was used up by an earlier epoch. Give it an "
                "object whose __iter__ starts again, or make a Loader for each epoch."
            )
        self._used_up = True


def _in_order(count: int, seed: int | None, epoch: int) -> Iterator[int]:
    order = Order(count, seed, epoch)
    for start in range(0, count, WINDOW):
        yield from order.rows(np.arange(start, min(start + WINDOW, count))).tolist()
