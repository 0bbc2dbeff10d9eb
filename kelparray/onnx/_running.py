"""Running a graph. What the host knows stays there as NumPy's arrays, and the rest is queued."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import kelparray as ka

from .._array import RealArray
from .._core import EAGER, FLOAT32, DType, is_float
from .._runtime import switched
from ..banks import HOST
from ._dtypes import dtype_of
from ._errors import shown
from ._graph import SMALL, Graph, Node
from ._placing import on_device
from ._table import ON_HOST, Takes, Value


def _as_numbers(value: RealArray | np.ndarray, takes: Takes) -> object:
    known = value.numpy() if isinstance(value, RealArray) else value
    if takes is Takes.HOST:
        return known
    numbers = known.astype(int if takes in (Takes.INT, Takes.INTS) else float).reshape(-1).tolist()
    if takes in (Takes.INTS, Takes.FLOATS):
        return numbers
    if len(numbers) != 1:
        raise ValueError(f"One number is needed, but the input has shape {known.shape}.")
    return numbers[0]


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]


def on_host(node: Node, args: Sequence[Any]) -> list[np.ndarray]:
    """A node's results for inputs that the host knows. Neither capture nor autograd sees this."""
    with switched(listener=EAGER, default_bank=HOST, layer_cache=None, grad_enabled=False):
        given = []
        for x, takes in zip(args, node.takes, strict=True):
            if x is not None and (takes in ON_HOST or (takes is Takes.INDEX and not x.ndim)):
                x = _as_numbers(x, Takes.INT if takes is Takes.INDEX else takes)
            elif x is not None and takes is not Takes.SHAPE:
                x = ka.asarray(x)
            given.append(x)
        results = _listed(node.operator.function(*given, **node.attributes))
        return [x.numpy() if isinstance(x, RealArray) else x for x in results]


def _stays_on_host(node: Node, args: Sequence[Value]) -> bool:
    if node.operator.impure or (node.operator.grows and not node.steers):
        return False
    for x, takes in zip(args, node.takes, strict=True):
        known = isinstance(x, np.ndarray) and (node.steers or x.size <= SMALL)
        if not (known or x is None or takes is Takes.SHAPE):
            return False
    return True


class Run:
    """One call of a model.

    `values` has the slots. `copies` has the device's copy of some of the host's constants, by their
    id. `floats` is the dtype that the module has been converted to, if it has been.
    """

    def __init__(
        self, values: list[Value], copies: dict[int, RealArray], floats: DType | None
    ) -> None:
        self._values, self._copies, self._floats = values, copies, floats

    def graph(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """A graph's outputs."""
        values = self._values
        if len(inputs) != len(graph.inputs):
            raise ValueError(f"A subgraph has {len(graph.inputs)} inputs, not {len(inputs)}.")
        for slot, x in zip(graph.inputs, inputs, strict=True):
            values[slot] = x
        for node in graph.nodes:
            try:
                results = self._node(node, [values[slot] for slot in node.inputs])
                if len(results) < len(node.outputs):
                    raise ValueError(f"{len(node.outputs)} outputs are wanted, of {len(results)}.")
            except Exception as error:
                error.add_note(f"In the model's {node.operator.name} node {shown(node.name)}.")
                raise
            for slot, x in zip(node.outputs, results, strict=False):
                if slot:
                    values[slot] = x
            for slot in node.last_uses:
                values[slot] = None
        return [values[slot] for slot in graph.outputs]

    def _node(self, node: Node, args: list[Any]) -> list[Any]:
        if node.operator.name == "Shape":
            return [node.operator.function(*args, **node.attributes)]
        if _stays_on_host(node, args):
            # Equal shapes are one object, so a call like the last repeats none of their arithmetic.
            latest = node.latest
            if latest is not None and all(map(operator.is_, args, latest[0])):
                return latest[1]
            results = on_host(node, args)
            if all(x is None or isinstance(x, np.ndarray) for x in args):
                node.latest = args, results
            return results
        given = [
            x
            if type(x) is RealArray and takes is Takes.ARRAY
            else self._argument(x, takes, node, args)
            for x, takes in zip(args, node.takes, strict=True)
        ]
        attributes = node.attributes
        if node.graphs:
            attributes = attributes | {key: _Body(self, x) for key, x in node.graphs.items()}
        results = _listed(node.operator.function(*given, **attributes))
        return results if self._floats is None else list(map(self._converted, results))

    def _argument(self, x: Any, takes: Takes, node: Node, others: Sequence[Any]) -> object:
        if x is None or takes in (Takes.SHAPE, Takes.ANY):
            return x
        if isinstance(x, list) != (takes is Takes.SEQUENCE):
            raise TypeError("A sequence stands where a tensor belongs, or the reverse.")
        if takes in ON_HOST:
            return _as_numbers(x, takes)
        if not isinstance(x, np.ndarray):
            return x
        if takes is Takes.INDEX and not x.ndim:
            return int(x)
        if takes is Takes.OPERAND and x.size == 1:
            # As a number it would add no axes to the result, so another input must have them.
            pairs = zip(others, node.takes, strict=True)
            if any(
                isinstance(y, RealArray) and y.ndim >= x.ndim and how not in ON_HOST
                for y, how in pairs
            ):
                return self._converted(x).reshape(())[()]
        return self.array(x)

    def array(self, x: RealArray | np.ndarray) -> RealArray:
        """A value on the device."""
        copy = self._copies.get(id(x))
        return on_device(self._converted(x)) if copy is None else copy

    def _converted(self, x: Any) -> Any:
        floats = self._floats
        if floats is None or not hasattr(x, "dtype") or not is_float(x.dtype) or x.dtype == floats:
            return x
        if isinstance(x, np.ndarray):  # A mask's most negative number must stay finite.
            most = float(ka.finfo(floats).max)
            x = np.where(np.isinf(x), x, np.clip(x.astype(float), -most, most))
        return x.astype(floats)


class _Body:
    """A subgraph within a run."""

    def __init__(self, run: Run, graph: Graph) -> None:
        self._run, self._graph = run, graph

    def __call__(self, *inputs: Value) -> list[Value]:
        return self._run.graph(self._graph, inputs)

    def no_results(self, first: int) -> list[RealArray]:
        return [
            ka.empty(
                (0, *(n if isinstance(n, int) else 0 for n in port.shape or ())),
                dtype_of(port.code) if port.code else FLOAT32,
            )
            for port in self._graph.output_ports[first:]
        ]
