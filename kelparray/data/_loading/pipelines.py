"""Matching a loader's `transform` to the fields of its samples."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from .._batches import Pipeline
from .._hints import Transform, Transforms
from .._sources import Field
from ..transforms import Compose, _for_later_field


def by_field(transform: Transforms, names: Sequence[Hashable]) -> dict[Any, list[Transform]]:
    """The transforms of each field that has any."""
    chosen: Mapping[Any, Any] = (
        transform if isinstance(transform, Mapping) else dict.fromkeys(names[:1], transform)
    )
    for name in chosen:
        if name not in names:
            known = f"0 to {len(names) - 1}" if list(names) == [*range(len(names))] else list(names)
            raise ValueError(
                f"transform names field {name!r}, but the samples have fields {known}."
            )
    return {
        name: list(given) if isinstance(given, (list, tuple)) else [given]
        for name, given in chosen.items()
        if given is not None
    }


def pipeline_for(
    field: Field, chain: list[Transform], name: Any, first: bool, packed: bool, drawn: int = 0
) -> Pipeline:
    """All that happens to one field on the device."""
    members = Compose(chain)._members()
    if not first:
        members = [_for_later_field(member, name, field.dtype) for member in members]
    return Pipeline(field, members, packed, drawn, planar=drawn > 0)


def pipelines_for(fields: Sequence[Field], transform: Transforms, drawn: int = 0) -> list[Pipeline]:
    """The same for each field of samples that are stored packed.

    A crop that was taken while the first field was decoded has `drawn` so many random numbers.
    """
    chains = by_field(transform, range(len(fields)))
    return [
        pipeline_for(f, chains.get(n, []), n, not n, True, 0 if n else drawn)
        for n, f in enumerate(fields)
    ]
