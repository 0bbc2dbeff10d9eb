"""Turning a Python function of elements into one kernel, with its gradient.

    @fused
    def _swish(x, beta):
        return x / (1 + fn.exp(-beta * x))

The body runs once per kind of arguments, on Symbols. Positional arguments are arrays, numbers
(which become kernel arguments), lists (which go where the arrays are) or None. Other keyword
arguments must be hashable; they reach the body as they are and select a kernel. The body returns
one Symbol or a tuple.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, cast

import numpy as np

from .._core import (
    NUMBER_TYPES,
    DType,
    Expr,
    Layout,
    LiveNumber,
    Map,
    Reduce,
    Rowwise,
    Shape,
    Symbol,
    axis_order,
    broadcast_shape,
    called_function,
    dense_layout,
    expr,
    scalar,
    split_terms,
    state,
    symbol,
    tree,
)
from .._runtime import Storage, dispatch, dispatch_later, dispatch_runs
from ..banks import Bank, find_bank
from . import _graph
from ._fused_gradient import Call
from ._hints import Out
from ._late import ops
from ._realarray import RealArray

_CALLS_KEPT = 2048
_layout_of = operator.attrgetter("_layout")


class Fused:
    """An element-wise function. A call takes these keywords besides the body's own:

    out     the array or arrays to write to; results are converted to their dtypes
    shape   the shape to compute over, if broadcasting the arguments does not give it
    order   the results' axes from slowest to fastest; by default they follow the arguments
    bank    where to run, if there is no array argument
    later   whether the results are leaves' gradients, which `backward` may put off
    """

    def __init__(self, body: Callable[..., Any], name: str | None = None) -> None:
        self.body, self.name = body, name or body.__name__.lstrip("_")
        self._calls: dict[Any, Call] = {}

    def __call__(
        self,
        *args: object,
        out: Out | Sequence[Out] = None,
        bank: Bank | None = None,
        grad: bool = True,
        later: bool = False,
        **options: Any,
    ) -> Any:
        inputs: list[RealArray] = []
        scalars: list[Any] = []
        key: list[Any] = []
        for arg in args:
            if type(arg) is RealArray:
                inputs.append(arg)
                key.append(arg._layout)
            elif type(arg) in NUMBER_TYPES:
                scalars.append(arg)
                key.append(type(arg))
            elif arg is None:
                key.append(None)
            elif type(arg) is Symbol:
                return self._inlined(args, out, options)
            elif isinstance(arg, (list, tuple, range)):
                args = tuple(ops.placed(args, _bank_of(out) or bank))
                return self(*args, out=out, bank=bank, grad=grad, later=later, **options)
            elif isinstance(arg, RealArray) or isinstance(arg := _normalised(arg), RealArray):
                inputs.append(arg)
                key.append(arg._layout)
            else:
                scalars.append(arg)
                key.append(type(arg.value if type(arg) is LiveNumber else arg))
        if out is not None:
            return self._call_into(out, args, inputs, scalars, tuple(key), grad, options)
        if inputs:
            bank = inputs[0]._storage.buffer.bank
        elif bank is None:
            bank = find_bank(None)
        known = tuple(key), bank.has_float64, ()  # As `_call_for` has it.
        call = self._calls.get((*known, *options.items()) if options else known)
        if call is None:
            call = self._call_for(*known, options)
        results, cache = [], state.layer_cache
        for form in call.outputs:
            results.append(RealArray(Storage(bank.pool.take(form.nbytes, cache)), form))
        (dispatch_later if later else dispatch)(call.op, inputs, results, scalars, self.name)
        if grad:
            for x in inputs:
                if x._edge is not None or x._base is not None:
                    if state.grad_enabled:
                        call.record(self.name, inputs, scalars, results)
                    break
        return results[0] if len(results) == 1 else tuple(results)

    def of_two(self, a: object, b: object, out: Out = None) -> RealArray:
        """`self(a, b, out=out)` for a body with one result. Arithmetic comes this shorter way."""
        if type(a) is not RealArray or out is not None:
            return self(a, b, out=out)
        kind: object = type(b)
        inputs: list[RealArray] = [a]
        if type(b) is RealArray:
            kind = b._layout
            inputs.append(b)
        elif kind not in NUMBER_TYPES:
            return self(a, b)
        bank = a._storage.buffer.bank
        call = self._calls.get(key := ((a._layout, kind), bank.has_float64, ()))
        if call is None:
            call = self._call_for(*key, {})
        form, scalars = call.outputs[0], [] if len(inputs) == 2 else [b]
        result = RealArray(Storage(bank.pool.take(form.nbytes, state.layer_cache)), form)
        dispatch(call.op, inputs, (result,), scalars, self.name)
        last = inputs[-1]
        if a._edge or last._edge or a._base is not None or last._base is not None:
            call.record(self.name, inputs, scalars, [result])
        return result

    def update_each(
        self,
        runs: Sequence[Sequence[RealArray]],
        args: Sequence[object],
        updates: Shape,
        **options: Any,
    ) -> None:
        """Overwrite the arrays numbered `updates` in each run with the results, outside any graph.

        `args` are the first run's arguments. The others have its bank, dtypes and numbers.
        """
        first, bank = runs[0], runs[0][0]._bank
        scalars: list[Any] = [x for x in args if x is not None and not isinstance(x, RealArray)]
        kinds = tuple(
            x._layout
            if isinstance(x, RealArray)
            else None
            if x is None
            else type(getattr(x, "value", x))
            for x in args
        )
        targets = tuple(first[i]._layout for i in updates)
        op = self._call_for(kinds, bank.has_float64, targets, options).op
        pairs = [(run, [run[i] for i in updates]) for run in runs]
        buffers = [x._storage.buffer for run in runs for x in run]
        written = {x._storage.buffer for _, outputs in pairs for x in outputs}
        if sum(map(written.__contains__, buffers)) == len(written) == len(runs) * len(updates):
            return dispatch_runs(op, pairs, scalars, self.name, updates)
        for pair in pairs:  # They may overlap, and then their order matters.
            dispatch(op, *pair, scalars, self.name)
        return None

    def _inlined(self, args: Sequence[Any], out: object, options: dict[str, object]) -> object:
        """Inside another body, this one becomes part of the same kernel."""
        if type(self) is not Fused or out is not None or "shape" in options:
            raise TypeError(f"{self.name}: this call cannot be part of an element-wise kernel.")
        result = self.body(*(None if arg is None else symbol(arg) for arg in args), **options)
        return tree.mapped(lambda x: symbol(cast(Symbol, x).expr), result)  # As an array, not weak.

    def raw(self, *args: Any, **options: Any) -> Any:
        """Call without recording a gradient, to `record` one's own."""
        return self(*args, grad=False, **options)

    def _call_into(
        self,
        out: Any,
        args: Sequence[Any],
        inputs: list[RealArray],
        scalars: list[Any],
        key: tuple[Any, ...],
        grad: bool,
        options: dict[str, Any],
    ) -> Any:
        targets = list(out) if isinstance(out, (tuple, list)) else [out]
        for i, target in enumerate(targets):
            if type(target) is RealArray and target._base_edge is None:
                continue
            if not isinstance(target, (RealArray, np.ndarray)):
                raise TypeError(f"{self.name}: out must be an array, not {type(target).__name__}.")
            if isinstance(target, np.ndarray) and grad and _graph.needs_grad(*inputs):
                raise TypeError(
                    f"{self.name}: a NumPy array cannot carry the result's gradient. "
                    "Write into a RealArray, or detach() the operands."
                )
            targets[i] = ops.operand(target)
            if grad and targets[i]._base_edge is not None:
                _graph.check_not_blind(targets[i], self.name)
        layouts = tuple(map(_layout_of, targets))
        call = self._call_for(key, targets[0]._storage.buffer.bank.has_float64, layouts, options)
        if grad and _graph.needs_grad(*inputs, *targets):
            for target in targets:
                _graph.check_not_leaf(target, self.name)
            # The gradient may need the values that are about to be overwritten.
            written = {target._storage for target in targets}
            args = [a.copy() if getattr(a, "_storage", None) in written else a for a in args]
            values = self(*args, bank=targets[0]._bank, **options)
            for target, value in zip(
                targets, values if len(targets) > 1 else [values], strict=True
            ):
                target[...] = value
        else:
            dispatch(call.op, inputs, targets, scalars, self.name)
        return out[0] if isinstance(out, (tuple, list)) and len(out) == 1 else out

    def _call_for(
        self,
        kinds: tuple[Any, ...],
        float64: bool,
        targets: tuple[Layout, ...],
        options: dict[str, Any],
    ) -> Call:
        key = (kinds, float64, targets, *options.items()) if options else (kinds, float64, targets)
        call = self._calls.get(key)
        if call is None:
            if len(self._calls) >= _CALLS_KEPT:
                self._calls.clear()
            call = self._calls[key] = self._prepare(kinds, float64, targets, **options)
        return call

    def _trace(
        self, kinds: tuple[Any, ...], float64: bool, options: dict[str, Any]
    ) -> tuple[Expr, ...]:
        args: list[Any] = []
        arrays = numbers = 0
        for kind in kinds:
            if isinstance(kind, Layout):
                args.append(symbol(expr.input_of(arrays, kind.dtype)))
                arrays += 1
            else:
                args.append(kind and scalar(numbers, kind))
                numbers += kind is not None
        result = self.body(*args, **options)
        exprs = tuple(symbol(r).expr for r in (result if isinstance(result, tuple) else [result]))
        return exprs if float64 else expr.narrow(exprs)

    def _space(
        self, kinds: Sequence[Any], exprs: Sequence[Expr], shape: Shape | None, order: Shape | None
    ) -> tuple[Shape, Shape]:
        """The shape to compute over, and the order that its axes have in the inputs' memory."""
        layouts = [kind for kind in kinds if isinstance(kind, Layout)]
        gathered = set(expr.inputs_read(exprs, ("load",))) - set(
            expr.inputs_read(exprs, ("input",))
        )
        layouts = [layout for i, layout in enumerate(layouts) if i not in gathered]
        shapes = [layout.shape for layout in layouts]
        full = broadcast_shape(shapes if shape is None else [*shapes, shape], self.name)
        if shape is not None and full != shape:
            raise ValueError(
                f"{called_function(self.name)}: could not broadcast shape "
                f"{broadcast_shape(shapes, self.name)} into an output of shape {shape}."
            )
        return full, order or axis_order(full, [layout.strides_in(full) for layout in layouts])

    def _converted(
        self, exprs: tuple[Expr, ...], targets: Sequence[Layout], casting: Literal["same_kind"]
    ) -> tuple[Expr, ...]:
        if len(targets) != len(exprs):
            raise ValueError(f"{self.name}: out needs {len(exprs)} arrays, not {len(targets)}.")
        for value, target in zip(exprs, targets, strict=True):
            if not np.can_cast(value.dtype, target.dtype, casting):
                raise TypeError(
                    f"{called_function(self.name)}: cannot write a {value.dtype} result into a "
                    f"{target.dtype} array. Convert with astype() first."
                )
        return tuple(expr.cast(e, target.dtype) for e, target in zip(exprs, targets, strict=True))

    def _prepare(
        self, kinds: tuple[Any, ...], float64: bool, targets: tuple[Layout, ...], **options: Any
    ) -> Call:
        shape, order = options.pop("shape", None), options.pop("order", None)
        exprs = self._trace(kinds, float64, options)
        if targets:
            exprs, shape = self._converted(exprs, targets, "same_kind"), targets[0].shape
        shape, order = self._space(kinds, exprs, shape, order)
        return Call(Map(exprs), exprs, shape, [dense_layout(e.dtype, shape, order) for e in exprs])


class FusedReduce(Fused):
    """A function whose body reduces with `fn.over(kind, value)` and then finishes the totals.

    A call also takes `axes`, a tuple counted from the front, and `keepdims`. The finishing part
    may use numbers but no arrays. Sums have an automatic gradient.
    """

    def _prepare(
        self, kinds: tuple[Any, ...], float64: bool, targets: tuple[Layout, ...], **options: Any
    ) -> Call:
        axes, keepdims = tuple(sorted(options.pop("axes"))), options.pop("keepdims", False)
        shape = options.pop("shape", None)
        exprs = self._trace(kinds, float64, options)
        shape, order = self._space(kinds, exprs, shape, None)
        kept = [axis for axis in range(len(shape)) if keepdims or axis not in axes]
        result = tuple(1 if axis in axes else shape[axis] for axis in kept)
        order = tuple(kept.index(axis) for axis in order if axis in kept)
        if targets:
            exprs = self._converted(exprs, targets, "same_kind")
            if targets[0].shape != result:
                raise ValueError(f"{self.name}: out has shape {targets[0].shape}, not {result}.")
        terms, outputs = split_terms(exprs)
        if any(shape[a] == 0 for a in axes) and any(t.kind not in ("sum", "prod") for t in terms):
            raise ValueError(f"{self.name}: shape {shape} has no elements along axes {axes}.")
        layouts = [dense_layout(e.dtype, result, order) for e in exprs]
        return Call(Reduce(shape, axes, terms, outputs), exprs, shape, layouts)


class FusedRows(Fused):
    """A function that reduces along the last axis with `fn.over`, and uses the totals in the row.

    Results that are the same all along a row get a last axis of length one. There is no
    automatic gradient: call `raw`, and `record` one.
    """

    def _prepare(
        self, kinds: tuple[Any, ...], float64: bool, targets: tuple[Layout, ...], **options: Any
    ) -> Call:
        shape = options.pop("shape", None)
        exprs = self._trace(kinds, float64, options)
        shape, _ = self._space(kinds, exprs, shape, None)
        terms, outputs = split_terms(exprs)
        layouts = [kind for kind in kinds if isinstance(kind, Layout)]

        def varies(node: Expr) -> bool:
            if node.op == "input":
                return layouts[node.attr].shape[-1:] not in ((), (1,))
            return node.op == "position" and node.attr in (None, -1, len(shape) - 1)

        forms = [
            dense_layout(e.dtype, shape if any(map(varies, expr.walk([e]))) else (*shape[:-1], 1))
            for e in outputs
        ]
        return Call(Rowwise(shape, terms, outputs), exprs, shape, forms)


fused, fused_reduce, fused_rows = Fused, FusedReduce, FusedRows


def identity(x: Symbol, *, dtype: DType | None = None) -> Symbol:
    """The body of every copy and conversion. Each has a Fused of its own, for the name."""
    return x if dtype is None else x.astype(dtype)


def _bank_of(out: object) -> Bank | None:
    return next((x._bank for x in tree.found(RealArray, out)), None)


def _normalised(value: Any) -> Any:
    """A number of a plain type, or an array. NumPy's arrays count as on the host."""
    if isinstance(value, LiveNumber):
        return value
    for kind in (int, float, complex):
        if isinstance(value, kind):
            return kind(cast(Any, value))
    return ops.operand(value)
