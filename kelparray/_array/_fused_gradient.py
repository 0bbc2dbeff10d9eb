"""The backward kernels of a fused function, derived from its expressions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core import (
    Expr,
    Layout,
    Map,
    Operation,
    Reduce,
    Rowwise,
    Shape,
    computed_as,
    dense_layout,
    expr,
    functions as fn,
    gradients,
    is_inexact,
    layout_like,
    split_terms,
    state,
    symbol,
)
from .._runtime import dispatch
from ._graph import broadcast_axes, needs_grad, record, still_needed
from ._realarray import RealArray, new_array


class Call:
    """A fused function for fixed layouts and options: the operation and its outputs' layouts."""

    def __init__(self, op: Operation, exprs: tuple[Expr, ...], shape: Shape, outputs: list[Layout]):
        self.op, self.exprs, self.shape, self.outputs = op, exprs, shape, outputs
        self.gradients: dict[object, Gradient] = {}

    def record(
        self,
        name: str,
        inputs: list[RealArray],
        scalars: Sequence[Any],
        results: list[RealArray],
        variant: object = None,
    ) -> None:
        """Put one run in the graph, if it belongs there. `variant` tells other layouts apart."""
        needs = needs_grad(*inputs)
        if needs is None or all(not is_inexact(layout.dtype) for layout in self.outputs):
            return
        key = needs if variant is None else (needs, variant)
        gradient = self.gradients.get(key)
        if gradient is None:
            layouts = [x._layout for x in inputs]
            gradient = Gradient(name, self.op, self.exprs, self.shape, layouts, needs)
            self.gradients[key] = gradient
        arrays = (*inputs, *results)
        saved = [arrays[i] for i in gradient.saved]
        record(name, results, inputs, lambda *given: gradient(given, scalars), saved, True)


class _Step(NamedTuple):
    """A launch, the arrays that it reads and the gradients that it makes; or one passed on."""

    call: Call | None
    read: list[int]
    members: list[int]


class Gradient:
    """How to get the gradients that `needs` asks for. `saved` indexes the inputs, then results.

    Its expressions read the results' gradients, then the saved arrays, as their inputs.
    """

    def __init__(
        self,
        name: str,
        op: Operation,
        outputs: tuple[Expr, ...],
        shape: Shape,
        layouts: Sequence[Layout],
        needs: tuple[bool, ...],
    ) -> None:
        self._name, self._shape, self._layouts = f"{name} backward", shape, layouts
        self._needs = needs
        self._reduced = op.axes if isinstance(op, Reduce) else ()
        self._dtypes = [output.dtype for output in outputs]
        n, k = len(layouts), len(outputs)
        upstream = [expr.input_of(n + k + j, dtype) for j, dtype in enumerate(self._dtypes)]
        leaves = gradients(outputs, upstream)
        wanted = {
            i: leaves[leaf]
            for i, layout in enumerate(layouts)
            if needs[i] and (leaf := expr.input_of(i, layout.dtype)) in leaves
        }
        known = {e: expr.input_of(n + j, e.dtype) for j, e in enumerate(outputs) if e.args}
        exprs = expr.substitute(wanted.values(), known)
        if (
            isinstance(op, Rowwise)
            or any(leaf.op == "load" and needs[leaf.attr] for leaf in leaves)
            or any(node.op == "over" for node in expr.walk(exprs))
        ):
            raise NotImplementedError(f"{name} has no gradient. Use detach() or no_grad().")
        self.saved = [i for i in expr.inputs_read(exprs) if i < n + k]
        order = [*range(n + k, n + 2 * k), *self.saved]
        exprs = expr.renumber(exprs, {old: new for new, old in enumerate(order)})
        self._like_results = [new for new, old in enumerate(order) if old >= n]
        self._exprs = dict(zip(wanted, exprs, strict=True))
        self._steps: dict[object, list[_Step]] = {}

    def _plan(self, given: tuple[bool, ...], wanted: tuple[bool, ...]) -> list[_Step]:
        zeros = {
            expr.input_of(j, dtype): expr.constant(0, dtype)
            for j, dtype in enumerate(self._dtypes)
            if not given[j]
        }
        exprs = dict(zip(self._exprs, expr.substitute(self._exprs.values(), zeros), strict=True))
        steps = []
        groups: dict[Shape, list[int]] = {}
        for i, value in exprs.items():
            if not wanted[i]:
                continue
            if value.op == "input":
                steps.append(_Step(None, [value.attr], [i]))
            else:
                groups.setdefault(self._layouts[i].shape, []).append(i)
        for shape, members in groups.items():
            read = expr.inputs_read([exprs[i] for i in members])
            values = expr.renumber([exprs[i] for i in members], {o: n for n, o in enumerate(read)})
            forms = [self._layouts[i] for i in members]
            if shape == self._shape:
                layouts = [layout_like(form, form.dtype) for form in forms]
                steps.append(_Step(Call(Map(values), values, shape, layouts), read, members))
                continue
            wide = [fn.over("sum", symbol(v).astype(computed_as(v.dtype))) for v in values]
            values = tuple(w.astype(v.dtype).expr for w, v in zip(wide, values, strict=True))
            op = Reduce(self._shape, broadcast_axes(shape, self._shape), *split_terms(values))
            padded = (1,) * (len(self._shape) - len(shape)) + shape
            layouts = [dense_layout(form.dtype, padded) for form in forms]
            steps.append(_Step(Call(op, values, self._shape, layouts), read, members))
        return steps

    def __call__(self, given: Sequence[Any], scalars: Sequence[Any]) -> list[RealArray | None]:
        arrays = list(given)
        for i in self._like_results if self._reduced else ():
            if arrays[i] is not None and arrays[i].ndim < len(self._shape):
                arrays[i] = arrays[i]._view(arrays[i]._layout.with_new_axes(self._reduced))
        present = tuple(x is not None for x in arrays[: len(self._dtypes)])
        steps = self._steps.get(key := (present, still_needed(self._needs)))
        if steps is None:
            steps = self._steps[key] = self._plan(*key)
        bank = arrays[present.index(True)]._bank
        grads: list[RealArray | None] = [None] * len(self._layouts)
        for call, read, members in steps:
            if call is None:
                x = arrays[read[0]]
                if x.shape != self._shape:
                    x = x._view(x._layout.with_axes(self._shape, x._layout.strides_in(self._shape)))
                grads[members[0]] = x
                continue
            inputs, outputs = [arrays[i] for i in read], [new_array(bank, x) for x in call.outputs]
            dispatch(call.op, inputs, outputs, scalars, self._name)
            if state.grad_enabled:
                call.record(self._name, inputs, scalars, outputs, tuple(x._layout for x in inputs))
            for i, output in zip(members, outputs, strict=True):
                grads[i] = output
        return grads
