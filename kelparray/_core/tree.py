"""The one walker over nested containers.

The containers are tuples, lists, deques, sets, dictionaries, their subclasses, dataclasses and
SimpleNamespaces.
"""

import copy
import dataclasses
import operator
from collections import OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from types import SimpleNamespace
from typing import Any, TypeVar, cast

T = TypeVar("T")

_SEQUENCES = (tuple, list, deque, set, frozenset, UserList)
_MAPPINGS = (dict, UserDict)
_REBUILT = {*_SEQUENCES, *_MAPPINGS, OrderedDict, defaultdict}

# A leaf, or a container's class, keys, setting and children.
Structure = object
_LEAF = "*"


def is_record(value: object) -> bool:
    """Whether a value is an instance of a dataclass."""
    return hasattr(type(value), "__dataclass_fields__")


def _named(value: object) -> Mapping[Any, object] | None:
    if isinstance(value, _MAPPINGS):
        return value
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if not is_record(value):
        return None
    fields = [x.name for x in dataclasses.fields(cast(Any, value)) if hasattr(value, x.name)]
    return {name: getattr(value, name) for name in (*fields, *getattr(value, "__dict__", ()))}


def members(value: object) -> Collection[object] | None:
    """What a container holds, without its keys. None for anything else."""
    if isinstance(value, _SEQUENCES):
        return value
    named = _named(value)
    return None if named is None else named.values()


def walk(
    root: object,
    inside: Callable[[object], Iterable[object] | None] = members,
    most: int | None = None,
) -> Iterator[object]:
    """`root` and all that it holds, in order, each container once and `most` items of each."""
    pending, opened = [root], {}
    while pending:
        value = pending.pop()
        if id(value) not in opened:
            yield value
            if (items := inside(value)) is not None:
                opened[id(value)] = value
                pending += reversed(list(islice(items, most)))


def found(kind: type[T], root: object) -> list[T]:
    """The instances of a class in nested containers."""
    return [value for value in walk(root) if isinstance(value, kind)]


def mapped(function: Callable[[object], object], value: object, above: tuple[int, ...] = ()) -> Any:
    """New containers of the same classes, with `function(leaf)` in each leaf's place.

    One that cannot be rebuilt stays if no leaf changes, and so does a link back to one `above`.
    """
    items = members(value)
    if items is None:
        return function(value)
    if id(value) in above:
        return value
    new = [mapped(function, item, (*above, id(value))) for item in items]
    if can_rebuild(value):
        return _built(*_description(value), new)
    return value if all(map(operator.is_, items, new)) else _amended(value, list(items), new)


def _amended(model: Any, old: list[object], new: list[object]) -> object:
    """A copy of a container with other items. Its class's own methods may do anything."""
    changes = {id(a): b for a, b in zip(old, new, strict=True)}
    twin: Any
    if isinstance(model, (tuple, frozenset)):
        native: Any = tuple if isinstance(model, tuple) else frozenset
        twin = native.__new__(type(model), new)
    elif isinstance(model, dict):
        base = next(kind for kind in (OrderedDict, defaultdict, dict) if isinstance(model, kind))
        twin = base.__new__(type(model))
        if isinstance(model, defaultdict):
            twin.default_factory = model.default_factory
        for key, item in zip(model, new, strict=True):
            base.__setitem__(twin, key, item)
    else:
        twin = copy.copy(model)
        if isinstance(twin, set):
            twin.clear()
            twin.update(new)
        elif not isinstance(twin, SimpleNamespace):
            keys = model if isinstance(model, UserDict) else range(len(new))
            for key, item in zip(keys, new, strict=True):
                twin[key] = item
            return twin
    if (own := getattr(model, "__dict__", None)) is model:  # Its items are its attributes.
        object.__setattr__(twin, "__dict__", twin)
    elif own:
        vars(twin).update({name: changes.get(id(item), item) for name, item in own.items()})
    return twin


def can_rebuild(value: object) -> bool:
    """Whether a value is a container that its class and members describe completely."""
    if isinstance(value, (*_SEQUENCES, *_MAPPINGS)):
        known = type(value) in _REBUILT or (isinstance(value, tuple) and hasattr(value, "_make"))
        return known and getattr(value, "__dict__", {}).keys() <= {"data"}  # As a UserDict has.
    return is_record(value)


def _keys(named: Mapping[Any, object]) -> tuple[tuple[object, ...], ...]:
    """With their types, as 1, 1.0 and True are equal."""
    return tuple(named), tuple(map(type, named))


def _description(value: object) -> tuple[Any, tuple[Any, ...] | None, object]:
    named = _named(value)
    setting: object = value.maxlen if type(value) is deque else None
    setting = value.default_factory if type(value) is defaultdict else setting
    return type(value), None if named is None else _keys(named), setting


def _built(kind: Any, keys: tuple[Any, ...] | None, setting: Any, items: list[object]) -> object:
    if keys is None:
        return deque(items, setting) if kind is deque else getattr(kind, "_make", kind)(items)
    named = dict(zip(keys[0], items, strict=True))
    if issubclass(kind, _MAPPINGS):
        return defaultdict(setting, named) if kind is defaultdict else kind(named)
    record = object.__new__(kind)  # Its fields are final: __post_init__ has had its turn.
    for name, item in named.items():
        object.__setattr__(record, name, item)
    return record


ALWAYS_OPENED = 256  # `flatten` does not ask about a tuple or dictionary up to this length.


def flatten(
    value: Any, leaves: list[Any], opens: Callable[[object], bool] = can_rebuild
) -> Structure:
    """Append the leaves, and return the structure around them. `opens` may narrow `can_rebuild`."""
    kind = type(value)
    # As below, but quicker: every call of a captured function comes here.
    if kind is tuple and len(value) <= ALWAYS_OPENED:
        return kind, None, None, *[flatten(item, leaves, opens) for item in value]
    if kind is dict and len(value) <= ALWAYS_OPENED:
        return kind, _keys(value), None, *[flatten(item, leaves, opens) for item in value.values()]
    if opens(value):
        return *_description(value), *[flatten(x, leaves, opens) for x in members(value) or ()]
    leaves.append(value)
    return _LEAF


def unflatten(structure: Structure, leaves: Iterator[object]) -> Any:
    """The inverse of `flatten`, in new containers."""
    if structure is _LEAF:
        return next(leaves)
    kind, keys, setting, *parts = cast(tuple[Any, ...], structure)
    return _built(kind, keys, setting, [unflatten(part, leaves) for part in parts])
