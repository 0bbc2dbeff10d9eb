"""A model as it is run: nodes that read and write numbered slots, which subgraphs share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ._dtypes import name_of
from ._errors import shown
from ._table import Operator

ABSENT = 0  # The slot of an input or output that is left out.
SMALL = 16  # The elements of the largest array that is taken for shape arithmetic.


class Port(NamedTuple):
    """A graph's input or output, as it is declared. An axis is a length, a name or None."""

    name: str
    code: int = 0
    shape: tuple[int | str | None, ...] | None = None
    sequence: bool = False
    optional: bool = False

    def __str__(self) -> str:
        axes = ", ".join("?" if n is None else shown(str(n)) for n in self.shape or ())
        words = ["optional"] * self.optional + ["sequence of"] * self.sequence
        words.append(name_of(self.code) if self.code else "any dtype")
        return f"{shown(self.name)}: {' '.join(words)}" + f" ({axes})" * (self.shape is not None)


class Node:
    """One use of an operator."""

    def __init__(
        self,
        operator: Operator,
        inputs: Sequence[int],
        outputs: Sequence[int],
        attributes: dict[str, Any],
        name: str = "",
    ) -> None:
        self.operator, self.attributes, self.name = operator, attributes, name
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.takes = [operator.takes(position) for position in range(len(inputs))]
        self.graphs = {key: x for key, x in attributes.items() if isinstance(x, Graph)}
        self.steers = False  # Whether the host needs its result, however large that is.
        self.last_uses: list[int] = []
        self.latest: tuple[list[Any], list[Any]] | None = None  # Its last work on the host.

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "latest": None}

    def reads(self) -> Iterator[int]:
        """Its inputs, and all that its subgraphs read."""
        yield from self.inputs
        for graph in self.graphs.values():
            yield from graph.outputs
            for node in graph.nodes:
                yield from node.reads()


class Graph:
    """Nodes in an order that they can run in."""

    def __init__(self, inputs: list[int], nodes: list[Node], outputs: list[int]) -> None:
        self.inputs, self.nodes, self.outputs = inputs, nodes, outputs
        self.input_ports: list[Port] = []
        self.output_ports: list[Port] = []

    def __repr__(self) -> str:
        return "a graph"

    def walk(self) -> Iterator[Node]:
        """Every node, each after those of its subgraphs."""
        for node in self.nodes:
            for graph in node.graphs.values():
                yield from graph.walk()
            yield node

    def graphs(self) -> list[Graph]:
        """This graph and all within it."""
        return [self, *(graph for node in self.walk() for graph in node.graphs.values())]

    def prune(self) -> None:
        """Drop the nodes that no output needs, and note where each value is last used."""
        made = {slot for node in self.nodes for slot in node.outputs} - {ABSENT}
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if any(slot in needed for slot in node.outputs if slot):
                for graph in node.graphs.values():
                    graph.prune()
                fresh = {*node.reads(), *node.outputs} - needed
                node.last_uses = sorted(fresh & made)
                needed |= fresh
                kept.append(node)
        self.nodes = kept[::-1]
