"""Arguments and results as leaves in nested tuples, lists and dictionaries."""

from collections.abc import Callable, Iterator
from typing import Any

LEAF = "*"


def _is_branch(value: Any) -> bool:
    return type(value) in (tuple, list, dict) or (
        isinstance(value, tuple) and hasattr(value, "_make")
    )


def flatten(value: Any, leaves: list[Any]) -> Any:
    """Append the leaves, and return the hashable structure around them."""
    kind = type(value)
    if kind is dict:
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
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind(items) if kind in (tuple, list) else kind._make(items)


def containers(value: Any) -> Iterator[Any]:
    """The lists and dictionaries in a tree, outermost first."""
    if type(value) in (list, dict):
        yield value
    if _is_branch(value):
        for item in value.values() if type(value) is dict else value:
            yield from containers(item)


def replace_items(container: Any, source: Any, change: Callable[[Any], Any]) -> None:
    """Give a list or dictionary the items of another, each passed through `change`."""
    if type(container) is list:
        container[:] = map(change, source)
    else:
        container.clear()
        container.update({key: change(item) for key, item in source.items()})
