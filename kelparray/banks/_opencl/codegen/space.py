"""The space that a kernel walks: planes, rows and columns, with each operand's strides.

A plane or row number may stand for several nested axes; columns are a single axis, and the one
that vectors lie along. Axes are merged wherever all operands allow it.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from ...._core import Expr, Shape, collapse, dense_layout, inputs_read, walk
from ..._plan import Operand

# Operands are named ("input", i), ("output", i) and ("position", axis). A position is an operand
# with no memory, whose offset is its value.
Strides = Mapping[Hashable, Shape]


class Axis(NamedTuple):
    """A length, and each operand's stride along it."""

    length: int
    strides: dict[Hashable, int]


class Space(NamedTuple):
    """Axes from slowest to fastest. `planes` and `rows` each have at least one."""

    planes: list[Axis]
    rows: list[Axis]
    col: Axis

    @property
    def counts(self) -> tuple[int, int, int]:
        """How many planes, rows and columns there are."""
        return count_of(self.planes), count_of(self.rows), self.col.length


def count_of(axes: Sequence[Axis]) -> int:
    """The number of points on nested axes."""
    return math.prod(axis.length for axis in axes)


def strides_of(
    exprs: Sequence[Expr], inputs: Sequence[Operand], shape: Shape
) -> dict[Hashable, Shape]:
    """The strides over `shape` of the inputs and positions that the expressions use in step."""
    strides: dict[Hashable, Shape] = {
        ("input", i): inputs[i].layout.strides_in(shape) for i in inputs_read(exprs, ("input",))
    }
    for node in walk(exprs):
        if node.op == "position" and node.attr is None:
            strides["position", None] = dense_layout(node.dtype, shape).strides
        elif node.op == "position" and isinstance(node.attr, int):
            along = node.attr % len(shape)
            strides["position", node.attr] = tuple(int(a == along) for a in range(len(shape)))
    return strides


def merged(shape: Shape, strides: Strides, axes: Sequence[int]) -> list[Axis]:
    """The given axes, in that order, with as many merged as can be."""
    lengths, runs = collapse(
        [shape[a] for a in axes], [[s[a] for a in axes] for s in strides.values()]
    )
    return [
        Axis(length, {name: run[i] for name, run in zip(strides, runs, strict=True)})
        for i, length in enumerate(lengths)
    ]


def slowest_first(axes: Sequence[int], leader: Shape) -> list[int]:
    """Axes in the order that an operand with strides `leader` has them in memory."""
    return sorted(axes, key=lambda axis: -abs(leader[axis]) if leader[axis] else -math.inf)


def make_space(planes: list[Axis], rows: list[Axis], cols: list[Axis], strides: Strides) -> Space:
    """A Space, with a point in place of any group that has no axes."""
    point = [Axis(1, dict.fromkeys(strides, 0))]
    return Space(planes or point, rows or point, (cols or point)[0])
