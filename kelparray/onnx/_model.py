"""The module that runs a loaded model."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

import kelparray as ka

from .._array import RealArray
from .._core import FLOAT16, FLOAT32, DType, DTypeLike, tree
from .._ops import dtype_on
from .._runtime import self_guarding, switched, watch
from ..banks import Bank
from ..nn import Module, Parameter
from ._graph import Graph
from ._inputs import checked, in_order
from ._running import Run
from ._table import Value

# Empty buffers that show where the module has been moved, and what it has been converted to.
_MARKERS = {"_single": FLOAT32, "_half": FLOAT16}
_CAPTURES = ("explain", "clear")


class Program:
    """All of a model but its arrays. It never changes, so copies of the module share it."""

    def __init__(self, graph: Graph, slots: int, steering_inputs: set[int]) -> None:
        self.graph, self.steering_inputs = graph, steering_inputs
        self.values: list[Value] = [None] * slots  # The constants that the host holds.
        self.floats: set[DType] = set()  # Of the file's weights, inputs and outputs.
        self.members: dict[int, str] = {}  # The attribute for each slot that is on the device.
        self.copies: dict[int, str] = {}  # And for those of `values` that are there too.

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Model(Module):
    """An ONNX model, as `load` gives it.

    Call it with its inputs by position, by name, or in one dictionary. It returns an array, or a
    tuple if it has several outputs. Its `state_dict` has the file's names for the weights.
    """

    __module__ = "kelparray.onnx"

    def __init__(self, program: Program, bank: Bank, /) -> None:
        self._program, self.training = program, False
        for name, dtype in _MARKERS.items():
            self.register_buffer(name, ka.empty(0, dtype, device=bank.device), persistent=False)

    def _hold(self, name: str, x: RealArray, saved: bool) -> str:
        """Keep an array under a model's name for it, or the nearest that hides no attribute."""
        if name.isidentifier() and name.startswith("_") and saved:
            name = f"onnx{name}"
        while name in vars(self) or name in _CAPTURES or hasattr(type(self), name):
            name += "_"
        vars(self)[name] = x  # Not by `register_buffer`, since the name may have dots.
        if not isinstance(x, Parameter):
            self._buffer_is_saved[name] = saved
        return name

    @property
    def input_names(self) -> list[str]:
        """The names of the inputs, in order."""
        return [port.name for port in self._program.graph.input_ports]

    @property
    def output_names(self) -> list[str]:
        """The names of the outputs, in order."""
        return [port.name for port in self._program.graph.output_ports]

    def extra_repr(self) -> str:
        """The inputs and outputs."""
        graph = self._program.graph
        lines = [f"input {port}" for port in graph.input_ports]
        return "\n".join(lines + [f"output {port}" for port in graph.output_ports])

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert every float. A file of that dtype already keeps the steps that it does wider."""
        same = self._program.floats == {dtype_on(vars(self)["_single"]._bank, dtype)}
        return self if same and self._converted_to() is None else super().astype(dtype)

    def _converted_to(self) -> DType | None:
        own = vars(self)
        return next((own[k].dtype for k, dtype in _MARKERS.items() if own[k].dtype != dtype), None)

    def _place(self, held: Mapping[int, RealArray], given: list[object]) -> Bank:
        """Where the weights are. A model without any follows its inputs, as an activation does."""
        arrays = [*held.values()] or [x for x in tree.found(RealArray, given) if x.is_gpu]
        return (arrays[0] if arrays else vars(self)["_single"])._bank

    @self_guarding
    def forward(self, /, *inputs: object, **named: object) -> Any:
        """Run the graph."""
        watch(self)
        program, own = self._program, vars(self)
        graph, values, floats = program.graph, program.values.copy(), self._converted_to()
        given = in_order(graph.input_ports, inputs, named)
        held = {slot: own[name] for slot, name in program.members.items()}
        copies = {id(values[slot]): own[name] for slot, name in program.copies.items()}
        bank = self._place(held | copies, given)
        for slot, x in held.items():
            values[slot] = x
        with switched(default_bank=bank):
            arguments = [
                checked(port, x, bank, floats, slot in program.steering_inputs)
                for port, x, slot in zip(graph.input_ports, given, graph.inputs, strict=True)
            ]
            run = Run(values, copies, floats)
            others = (*held.values(), *copies.values(), *tree.found(RealArray, arguments))
            taken = {x._storage for x in others}

            def finished(x: Value) -> object:
                if x is None or isinstance(x, list):
                    return x and list(map(finished, x))
                x = run.array(x) if isinstance(x, np.ndarray) else x
                # The caller may write to a result, or move it.
                x = x.copy() if x._storage in taken or x._layout.repeats else x
                taken.add(x._storage)
                return x

            results = tuple(map(finished, run.graph(graph, arguments)))
        return results[0] if len(results) == 1 else results
