"""The key of a call: what its arguments must share with those of a recording."""

import hashlib
import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from .._array import RealArray, edge_of
from .._core import state, tree
from .python import LARGEST_COMPARED, is_plain

# The arguments' nesting, the modes, and then a part for each leaf.
Key = tuple[Any, ...]

_ARRAY_FACTS = ("", "shape", "dtype", "strides", "alignment", "device", "requires_grad", "aliasing")


class _Same:
    """Part of a key that matches one object only."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def root_of(x: RealArray) -> RealArray:
    """The array that `x` is a view of, or else `x`."""
    return x if x._base is None else x._base


def key_of(structure: object, leaves: Sequence[Any], arrays: list[RealArray]) -> Key:
    """The key. It fills `arrays`."""
    parts: list[Any] = [
        structure,
        (state.grad_enabled, state.default_bank, state.autocast and state.autocast.type),
    ]
    firsts: dict[Any, int] = {}
    for leaf in leaves:
        if isinstance(leaf, RealArray):
            edge, layout, buffer = edge_of(leaf), leaf._layout, leaf._storage.buffer
            first, alias = firsts.setdefault(buffer, len(arrays)), None
            if first < len(arrays):
                distance = (
                    leaf._offset * leaf.itemsize - arrays[first]._offset * arrays[first].itemsize
                )
                root = root_of(leaf)
                alias = first, distance, tuple((x is leaf, root_of(x) is root) for x in arrays)
            if edge is None:
                origin: object = leaf._base_edge is not None
            else:
                origin = bool(edge.node.parents), leaf._base is None, bool(edge.node.hooks)
            form = layout.shape, layout.dtype, layout.strides, layout.aligned
            fixed = buffer.readonly or layout.repeats
            parts.append((RealArray, *form, buffer.bank, origin, alias, type(leaf), fixed))
            arrays.append(leaf)
        elif is_plain(leaf) or _is_plain_slice(leaf):
            parts.append((type(leaf), repr(leaf)))
        elif type(leaf) is np.ndarray and not leaf.dtype.hasobject:
            # A large one is never replayed, so its contents need not tell calls apart.
            digest = leaf.nbytes > LARGEST_COMPARED or hashlib.sha1(leaf.tobytes()).digest()
            parts.append((np.ndarray, leaf.shape, leaf.dtype, digest))
        elif type(leaf) is types.MethodType:  # Each lookup makes a new one.
            parts.append((object, _Same(leaf.__func__), _Same(leaf.__self__)))
        else:
            parts.append((object, _Same(leaf)))
    return tuple(parts)


def _is_plain_slice(value: object) -> bool:
    return type(value) is slice and all(map(is_plain, (value.start, value.stop, value.step)))


class Pins(NamedTuple):
    """Which of a call's containers were objects that the function could tell from equal ones."""

    known: dict[int, object]  # By id. Held, so that their ids stay theirs.
    found: list[int | None]

    def hold(self, containers: Sequence[object]) -> bool:
        """Whether another call's containers are the same ones of those."""
        return [id(x) if id(x) in self.known else None for x in _mutable(containers)] == self.found


def pins_of(
    containers: Sequence[object], named: Sequence[object], identified: set[int] | None
) -> Pins | None:
    """The pins, given what the function reached by name and whose `id` it took. None is any."""
    given = _mutable(containers)
    kinds = set(map(type, given))
    known = {id(x): x for x in named if type(x) in kinds}
    # The `id` of a list or dictionary is mostly taken to find cycles, as `copy` does.
    records = [x for x in given if tree.is_record(x)]
    known |= {id(x): x for x in records if identified is None or id(x) in identified}
    return Pins(known, [id(x) if id(x) in known else None for x in given]) if known else None


def _mutable(containers: Sequence[object]) -> list[object]:
    """Without the tuples, and without the dictionary of keywords, which Python makes."""
    keywords = cast(tuple[object, object], containers[0])[1]
    return [x for x in containers if not isinstance(x, tuple) and x is not keywords]


def only_sizes_differ(old: Key, new: Key) -> bool:
    """Whether two calls differ only in arrays' shapes and strides, as batches of text do."""

    def others(key: Key) -> list[object]:
        return [*key[:2], *((x[2], *x[5:]) if x[0] is RealArray else x for x in key[2:])]

    return others(old) == others(new)


def difference(old: Key, new: Key, advice: Callable[[int], str]) -> str:
    """What differs between two keys, in words. `advice` is about the leaf at an index."""
    if old[0] != new[0]:
        return "the number or nesting of its arguments"
    for index, (name, a, b) in enumerate(zip(_names(new[0]), old[2:], new[2:], strict=True)):
        if a == b:
            continue
        if a[0] is b[0] is RealArray:
            fact = next(i for i in range(len(a)) if a[i] != b[i])
            return f"the {(*_ARRAY_FACTS, 'class', 'writeable flag')[fact]} of {name}"
        if b[0] is np.ndarray:
            return f"the contents of {name}, a NumPy array"
        if b[0] is object or a[0] in (object, RealArray, np.ndarray) or b[0] is RealArray:
            return f"{name}, which is another object each time"
        return f"{name} ({a[1]}, then {b[1]}){advice(index)}"
    return "the gradient mode or the default device"


def _names(structure: tree.Structure) -> list[str]:
    """What to call each leaf of a call."""
    args, kwargs = tree.unflatten(structure, itertools.count())
    names = []
    for label, value in (*enumerate(args, 1), *kwargs.items()):
        leaves: list[object] = []
        tree.flatten(value, leaves)
        names += [f"{'an item of ' * (type(value) is not int)}argument {label}"] * len(leaves)
    return names
