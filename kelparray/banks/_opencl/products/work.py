"""A contraction as data: the one form that matrix products and convolutions are planned in."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...._core import DType, Expr, Shape, cast, collapse, computed_as, input_of, walk
from ..._plan import Operand
from ..driver import Builder


class Bounds(NamedTuple):
    """Which elements of A lie inside its images. The others count as zero, and are not read.

    An element's place is its coordinates in one number, and has strides as its address does.
    """

    strides: Shape
    first: int  # The place of A's first element,
    skip: int  # and how far its address is past the operand's.
    last: int  # The place of an image's last pixel.
    signs: int  # The bits of a place that are set if a coordinate is negative.


class Coded(NamedTuple):
    """What B is computed from, as a `Coding` says. B's own layout is then of no real memory."""

    level: Expr
    codes: Operand
    scales: Operand


class Contraction(NamedTuple):
    """`a` has axes (*batch, *rows, *depth) and `b` has (*batch, *depth, col).

    The outputs, and the extras that `epilogue` reads as inputs 2 onwards, have (*batch, *rows,
    col). There are `batch` batch axes, and up to four each of `rows` and depth.
    """

    a: Operand
    b: Operand
    batch: int
    rows: int
    epilogue: Sequence[Expr]
    extras: Sequence[Operand]
    outputs: Sequence[Operand]
    depthwise: bool = False  # Column j reads A j elements further on.
    gates: int = 1  # As a Recurrence has. The outputs then have fewer columns than `b`.
    chained: bool = False  # It is one of a long chain, which the host has to keep ahead of.
    bounds: Bounds | None = None  # For the kernels that pad as they read.
    coded: Coded | None = None

    @property
    def shape(self) -> Shape:
        """The shape of the product."""
        *outer, cols = self.outputs[0].layout.shape
        return *outer, cols * self.gates

    @property
    def depth_shape(self) -> Shape:
        """The lengths of the summed axes."""
        return self.b.layout.shape[self.batch : -1]

    @property
    def counts(self) -> tuple[int, int, int, int]:
        """The number of planes, rows, columns and summed terms."""
        planes, rows = math.prod(self.shape[: self.batch]), math.prod(self.shape[self.batch : -1])
        return planes, rows, self.shape[-1], math.prod(self.depth_shape)

    @property
    def dtype(self) -> DType:
        """The dtype that the sums are kept in."""
        return computed_as(self.a.layout.dtype)

    @property
    def values(self) -> tuple[Expr, Expr]:
        """A's and B's numbers, but for any scales, each as an expression of what it stores."""
        a, b = (cast(input_of(0, x.layout.dtype), self.dtype) for x in (self.a, self.b))
        return a, self.coded.level if self.coded else b

    @property
    def row_axes(self) -> range:
        """A's axes that make a row."""
        return range(self.batch, self.batch + self.rows)

    @property
    def depth_axes(self) -> range:
        """A's summed axes."""
        return range(self.batch + self.rows, self.a.layout.ndim)

    @property
    def a_strides(self) -> list[Shape]:
        """The strides of A's addresses, and of its places if it has bounds."""
        return [self.a.layout.strides, *([self.bounds.strides] if self.bounds else [])]

    @property
    def summed_strides(self) -> list[Shape]:
        """The strides along the summed axes: A's, its places' if it has any, and B's."""
        of_b = self.b.layout.strides[self.batch : -1]
        return [*(strides[self.depth_axes.start :] for strides in self.a_strides), of_b]

    @property
    def nesting(self) -> int:
        """How many nested axes the kernel must walk: three, unless these do not merge so far."""
        if self.rows <= 3 and len(self.depth_shape) <= 3:
            return 3
        rows = slice(self.batch, self.batch + self.rows)
        down, _ = collapse(self.a.layout.shape[rows], [s[rows] for s in self.a_strides])
        return max(3, len(down), len(collapse(self.depth_shape, self.summed_strides)[0]))

    @property
    def finishes_by_position(self) -> bool:
        """Whether the epilogue knows where it is, so that its axes cannot be rearranged."""
        return any(node.op in ("position", "load") for node in walk(self.epilogue))

    def with_a_permuted(self, axes: Sequence[int]) -> "Contraction":
        """The same but for the order of A's axes."""
        bounds = self.bounds and self.bounds._replace(
            strides=tuple(self.bounds.strides[axis] for axis in axes)
        )
        return self._replace(a=self.a.arranged(self.a.layout.permuted(axes)), bounds=bounds)

    def transposed(self) -> "Contraction":
        """The product of two matrices' transposes, written to the same places."""
        extras, outputs = (list(map(Operand.swapped, x)) for x in (self.extras, self.outputs))
        a, b = self.b.swapped(), self.a.swapped()
        return self._replace(a=a, b=b, extras=extras, outputs=outputs)

    @property
    def can_transpose(self) -> bool:
        """Whether `transposed` applies."""
        plain = self.rows == len(self.depth_shape) == self.gates == 1
        return plain and not self.coded and not self.finishes_by_position


def own_shape(x: Operand) -> Shape:
    """An operand's shape with each broadcast axis as one element."""
    return tuple(n if step else 1 for n, step in zip(x.layout.shape, x.layout.strides, strict=True))


def packed(plan: Builder, x: Operand, dtype: DType, order: Shape | None = None) -> Operand:
    """A dense copy that keeps broadcast axes broadcast."""
    own, shape = own_shape(x), x.layout.shape
    copy = plan.copy(x.view(own, x.layout.strides), plan.temporary(dtype, own, order))
    return copy.view(shape, copy.layout.strides_in(shape))
