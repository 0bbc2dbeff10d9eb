"""Why a call that has just been recorded cannot be replayed, or would have differed."""

import gc
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._array import Edge, RealArray, edge_of
from .._core import tree
from .python import LARGEST_COMPARED, is_plain
from .recorder import Recorder, changing
from .recording import Recording


def in_arguments(
    structure: object,
    call: object,
    opens: Callable[[object], bool],
    leaves: Sequence[Any],
    edges: Sequence[Edge | None],
) -> str | None:
    """The obstacle in what the call did to its arguments, given how they were before it."""
    after: list[Any] = []
    if tree.flatten(call, after, opens) != structure or not all(map(operator.is_, after, leaves)):
        return "it changes a list or dictionary that it was given. Return the new values instead"
    arrays = [leaf for leaf in leaves if isinstance(leaf, RealArray)]
    if not all(map(operator.is_, map(edge_of, arrays), edges)):
        return "it changes how an argument gets its gradient. Work on a copy of it"
    if any(isinstance(leaf, np.ndarray) and leaf.nbytes > LARGEST_COMPARED for leaf in leaves):
        return "an argument is a large NumPy array. Upload it before the call"
    return None


def in_result(result: object, given: Iterable[object], recorder: Recorder) -> str | None:
    """The obstacle in what the call returned. `given` are the containers among its arguments."""
    leaves: list[object] = []
    try:
        tree.flatten(result, leaves)
    except RecursionError:
        return "it returns a container that holds itself. Return the arrays alone"
    reads, seen = recorder.reads, set(map(id, given))
    for container in filter(tree.can_rebuild, tree.walk(result)):
        leaves += container if isinstance(container, Mapping) else ()
        inner = [x for x in tree.members(container) or () if _is_mutable(x)]
        if _is_mutable(container) and reads.is_outside(container):
            return f"it returns {reads.label(container)} itself. Return a copy of it"
        for item in [container, *inner] if container is result and _is_mutable(result) else inner:
            if id(item) in seen:
                return f"it returns one {type(item).__name__} that is also elsewhere. Return a copy"
            seen.add(id(item))
    for leaf in leaves:
        if is_plain(leaf) or reads.is_outside(leaf) or any(leaf is x for x in recorder.supplied):
            continue
        if type(leaf) is not RealArray and not (type(leaf) is tuple and all(map(is_plain, leaf))):
            return (
                f"it returns a {type(leaf).__name__}. Return arrays, in containers or dataclasses"
            )
        if isinstance(leaf, RealArray) and leaf.requires_grad and leaf.is_leaf:
            return "it returns a new array that collects gradients. Return its grad instead"
    return None


def _is_mutable(value: object) -> bool:
    return tree.can_rebuild(value) and not isinstance(value, (tuple, frozenset))


def in_state(recorder: Recorder) -> str | None:
    """What the call changed in Python's state, which a replay would not change again."""
    change = recorder.guards.changed_by_call()
    if change is None:
        return None
    if isinstance(change.value, RealArray):
        return (
            f"{change.line} uses {change.label}, and the call keeps a new array there. Return the "
            "array, or write into the old one with `old[...] = new` inside no_grad()"
        )
    return changing(change)


def in_memory(recorder: Recorder) -> str | None:
    """An array that outlives the call, in a place that no guard has seen."""
    if any(storage() for storage in recorder.made):
        gc.collect()
    if any(storage() for storage in recorder.made):
        return "it keeps a new array somewhere other than in its result. Return the array"
    return None


def disagreement(old: Recording, new: Recording) -> str | None:
    """How replaying `old` would differ from the call that made `new`."""
    if new.obstacle:
        return new.obstacle
    (nodes, lines, outcome), (new_nodes, new_lines, new_outcome) = old.summary(), new.summary()
    for number, (a, b) in enumerate(itertools.zip_longest(nodes, new_nodes)):
        if a is None or b is None:
            line = (new_lines if a is None else lines)[number]
            return f"{line} runs {(a or b)[0][0]} in only one of them"
        if a != b:
            if a[0] != b[0]:
                return f"{new_lines[number]} runs {b[0][0]}, where a replay would run {a[0][0]}"
            return f"{new_lines[number]} gives {b[0][0]} other numbers or arrays than it recorded"
    return None if outcome == new_outcome else "it returns something other than it recorded"
