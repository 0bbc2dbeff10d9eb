"""Why a call that has just been recorded cannot be replayed, or would have differed."""

import gc
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array import Edge, RealArray, edge_of
from .._core import tree
from .python import LARGEST_COMPARED, is_plain
from .recorder import Recorder, changing
from .recording import Recording


def in_arguments(
    structure: object, call: object, leaves: Sequence[Any], edges: Sequence[Edge | None]
) -> str | None:
    """The obstacle in what the call did to its arguments, given how they were before it."""
    after: list[Any] = []
    if tree.flatten(call, after) != structure or not all(map(operator.is_, after, leaves)):
        return "it changes a list or dictionary that it was given. Return the new values instead"
    arrays = [leaf for leaf in leaves if isinstance(leaf, RealArray)]
    if not all(map(operator.is_, map(edge_of, arrays), edges)):
        return "it changes how an argument gets its gradient. Work on a copy of it"
    if any(isinstance(leaf, np.ndarray) and leaf.nbytes > LARGEST_COMPARED for leaf in leaves):
        return "an argument is a large NumPy array. Upload it before the call"
    return None


def in_result(result: object, recorder: Recorder) -> str | None:
    """The obstacle in what the call returned."""
    leaves: list[Any] = []
    tree.flatten(result, leaves)
    named = recorder.named()
    for leaf in leaves:
        if not isinstance(leaf, RealArray) and not is_plain(leaf):
            return f"it returns a {type(leaf).__name__}. Return arrays, in tuples, lists or dicts"
        if isinstance(leaf, RealArray) and leaf.requires_grad and leaf.is_leaf:
            older = leaf._storage in named and not recorder.is_made_here(leaf)
            if not older and not any(leaf is x for x in recorder.supplied):
                return "it returns a new array that collects gradients. Return its grad instead"
    for container in tree.branches(result):
        if not isinstance(container, tuple) and recorder.reads.is_outside(container):
            return f"it returns {recorder.reads.label(container)} itself. Return a copy of it"
    return None


def in_state(recorder: Recorder) -> str | None:
    """What the call changed in Python's state, which a replay would not change again."""
    change = recorder.guards.broken()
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
    if recorder.made:
        gc.collect()
    if recorder.made:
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
