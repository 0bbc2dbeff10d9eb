"""Arguments and results as leaves in nested tuples, lists and dictionaries."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

LEAF = "*"


def _is_branch(value: Any) -> bool:
    return type(value) in (tuple, list, dict, OrderedDict) or (
        isinstance(value, tuple) and hasattr(value, "_make")
    )


def flatten(value: Any, leaves: list[Any]) -> Any:
    """Append the leaves, and return the hashable structure around them."""
    kind = type(value)
    if kind in (dict, OrderedDict):
        return kind, tuple(value), *[flatten(item, leaves) for item in value.values()]
    if _is_branch(value):
        return kind, None, *[flatten(item, leaves) for item in value]
    leaves.append(value)
    return LEAF


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    """The inverse of `flatten`, in new containers."""
    if structure is LEAF:
        return next(leaves)
    kind, keys, *parts = structure
    items = [unflatten(part, leaves) for part in parts]
    if keys is not None:
        return kind(zip(keys, items, strict=True))
    return kind(items) if kind in (tuple, list) else kind._make(items)


def branches(value: Any) -> Iterator[Any]:
    """The containers that `flatten` looks into."""
    if _is_branch(value):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from branches(item)
