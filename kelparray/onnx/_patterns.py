"""Finding the layers that exporters spell out, so that each runs as the library's own does.

No weight is rewritten. A fused node reads the same parameters as those that it stands for, so
gradients reach them, and no change to one can leave anything out of date.

A pattern is a tuple of an operator and its inputs' patterns, a list of alternatives, a number for
a constant, or a name for any value. "Operator:name" names the node too. The names of a
pattern's own numbers start with "#".
"""

import collections
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from .._core import Shape, is_float
from ._dtypes import FLOAT
from ._graph import ABSENT, Graph, Node
from ._table import TABLE

Pattern: TypeAlias = tuple[Any, ...] | list[Any] | str | float
Found: TypeAlias = dict[str, Any]
Fusion: TypeAlias = tuple[str, list[int], dict[str, object]] | None

_COMMUTATIVE = ("Add", "Mul")


class _Matcher:
    def __init__(
        self, graph: Graph, constants: Mapping[int, np.ndarray], shapes: Mapping[int, Shape]
    ) -> None:
        self.constants, self.shapes = constants, shapes
        self.makers = {slot: node for node in graph.nodes for slot in node.outputs[:1]}
        reads = [slot for node in graph.nodes for slot in node.reads()]
        self.uses = collections.Counter([*reads, *graph.outputs])

    def number(self, slot: int) -> float | None:
        """The value of a constant float without axes."""
        x = self.constants.get(slot)
        return float(x) if x is not None and not x.ndim and is_float(x.dtype) else None

    def alone(self, *nodes: Node | None) -> bool:
        """Whether nothing else needs these nodes, which would then be computed twice."""
        return all(sum(self.uses[x] for x in node.outputs if x) == 1 for node in nodes if node)

    def match(self, pattern: Pattern, slot: int, found: Found) -> Iterator[Found]:
        """Each way that a value fits a pattern."""
        if isinstance(pattern, list):
            for choice in pattern:
                yield from self.match(choice, slot, found)
        elif isinstance(pattern, str):
            if found.get(pattern, slot) == slot:
                yield found | {pattern: slot}
        elif not isinstance(pattern, tuple):
            if (value := self.number(slot)) is not None:
                rounded = float(self.constants[slot].dtype.type(pattern))
                yield from [found | {f"#{slot}": slot}] * math.isclose(value, rounded, rel_tol=2e-7)
        elif (node := self.makers.get(slot)) is not None:
            name, _, label = pattern[0].partition(":")
            if node.operator.name == name and not node.steers and found.get(label, node) is node:
                found = found | {label: node} if label else found
                for inputs in (node.inputs, node.inputs[::-1])[: 1 + (name in _COMMUTATIVE)]:
                    yield from self._match_all(pattern[1:], inputs, found)

    def _match_all(
        self, patterns: tuple[Pattern, ...], slots: list[int], found: Found
    ) -> Iterator[Found]:
        if not patterns:
            yield found
        elif slots:
            for more in self.match(patterns[0], slots[0], found):
                yield from self._match_all(patterns[1:], slots[1:], more)


_RULES: list[tuple[Pattern, Callable[[_Matcher, Found], Fusion]]] = []


def _rule(*patterns: Pattern) -> Callable[[Callable[[_Matcher, Found], Fusion]], None]:
    return lambda build: _RULES.append((list(patterns), build))


_ROOT = math.sqrt(2)
_SHARE = ("Add", ("Erf", [("Div", "x", _ROOT), ("Mul", "x", 1 / _ROOT)]), 1.0)


@_rule(
    ("Mul", ("Mul", "x", _SHARE), 0.5),
    ("Mul", ("Mul", "x", 0.5), _SHARE),
    ("Mul", ("Mul", _SHARE, 0.5), "x"),
)
def _gelu(matcher: _Matcher, found: Found) -> Fusion:
    return "Gelu", [found["x"]], {}


_SLOPE = ("Atan", ("Div", "y", "x"))
_TURNED = ("Where", ("Greater", "y", 0.0), ("Add", _SLOPE, math.pi), ("Sub", _SLOPE, math.pi))


@_rule(("Where", ("Less", "x", 0.0), _TURNED, _SLOPE))
def _angle(matcher: _Matcher, found: Found) -> Fusion:
    return "_Angle", [found["y"], found["x"]], {}


def _kept_axes(matcher: _Matcher, node: Node) -> list[int] | None:
    given = matcher.constants.get(node.inputs[-1]) if len(node.inputs) > 1 else None
    axes = node.attributes.get("axes") if given is None else given.ravel().tolist()
    return axes if node.attributes.get("keepdims", 1) else None


@_rule(("Sqrt", ("Add", ("ReduceMean:mean", [("Pow", "x", 2.0), ("Mul", "x", "x")]), "#eps")))
def _root_mean_square(matcher: _Matcher, found: Found) -> Fusion:
    axes, epsilon = _kept_axes(matcher, found["mean"]), matcher.number(found["#eps"])
    if not axes or epsilon is None:
        return None
    return "_RootMeanSquare", [found["x"]], {"axes": axes, "epsilon": epsilon}


_CENTRED = ("Sub", "x", ("ReduceMean:mean", "x"))


@_rule(("Div", _CENTRED, ("_RootMeanSquare:deviation", _CENTRED)))
def _standardised(matcher: _Matcher, found: Found) -> Fusion:
    settings = found["deviation"].attributes
    if _kept_axes(matcher, found["mean"]) != settings["axes"]:
        return None
    return "_Standardised", [found["x"]], settings


@_rule(("Mul", ("_Standardised:norm",), "more"), ("Add:shift", ("_Standardised:norm",), "more"))
def _affine(matcher: _Matcher, found: Found) -> Fusion:
    norm, before = found["norm"], 1 + ("shift" in found)
    if len(norm.inputs) > before or found["more"] not in matcher.shapes or not matcher.alone(norm):
        return None
    return "_Standardised", [*[*norm.inputs, ABSENT][:before], found["more"]], norm.attributes


@_rule(("Add", ("MatMul:product", "a", "b"), "bias"))
def _biased_product(matcher: _Matcher, found: Found) -> Fusion:
    if len(matcher.shapes.get(found["bias"], ())) != 1 or not matcher.alone(found["product"]):
        return None
    return "_MatMulAdd", [found["a"], found["b"], found["bias"]], {}


_SCORES = ("MatMul:scores", "query", "keys")
_SCALED = [("Div:divided", _SCORES, "scale"), ("Mul:scaled", _SCORES, "scale"), _SCORES]


@_rule(("MatMul", ("Softmax:softmax", [("Add:masked", _SCALED, "mask"), *_SCALED]), "value"))
def _attention(matcher: _Matcher, found: Found) -> Fusion:
    if not matcher.alone(*map(found.get, ("scores", "divided", "scaled", "masked", "softmax"))):
        return None
    inputs = [found.get(name, ABSENT) for name in ("query", "keys", "value", "scale", "mask")]
    return "_Attention", inputs, found["softmax"].attributes | {"divides": "divided" in found}


@_rule(("BatchNormalization:norm", ("Conv:conv",)))
def _normalised_convolution(matcher: _Matcher, found: Found) -> Fusion:
    conv, norm = found["conv"], found["norm"]
    if norm.attributes.get("training_mode") or not matcher.alone(conv):
        return None
    epsilon = {key: x for key, x in norm.attributes.items() if key == "epsilon"}
    inputs = [*[*conv.inputs, ABSENT][:3], *norm.inputs[1:]]
    return "_ConvBatchNorm", inputs, conv.attributes | epsilon


@_rule(("Cast:cast", [("MatMulInteger:product",), ("ConvInteger:product",)]))
def _product_as_float(matcher: _Matcher, found: Found) -> Fusion:
    product = found["product"]
    if found["cast"].attributes["to"] != FLOAT or not matcher.alone(product):
        return None
    return f"_{product.operator.name}AsFloat", product.inputs, product.attributes


def fuse(
    graph: Graph, constants: Mapping[int, np.ndarray], shapes: Mapping[int, Shape]
) -> set[int]:
    """Replace the last node of each pattern, and give the constants that were patterns' numbers.

    `shapes` has those of the stored tensors.
    """
    matcher, numbers = _Matcher(graph, constants, shapes), set[int]()
    for position, node in enumerate(graph.nodes):
        if len(node.outputs) != 1:
            continue
        (slot,) = node.outputs
        fusions = (
            (fusion, found)
            for pattern, build in _RULES
            for found in matcher.match(pattern, slot, {})
            if (fusion := build(matcher, found))
        )
        if first := next(fusions, None):
            (name, inputs, attributes), found = first
            numbers.update(x for key, x in found.items() if key.startswith("#"))
            fused = Node(TABLE[name][0], inputs, [slot], attributes, node.name)
            graph.nodes[position] = matcher.makers[slot] = fused
    return numbers
