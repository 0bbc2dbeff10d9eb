"""The backward kernels of a fused function, derived from its expressions."""

from collections.abc import Sequence
from typing import Any

from .._core import (
    Expr,
    Layout,
    Map,
    Operation,
    Reduce,
    Rowwise,
    Shape,
    Term,
    computed_as,
    dense_layout,
    expr,
    gradients,
    layout_like,
)
from .._runtime import dispatch
from ._graph import broadcast_axes
from ._realarray import RealArray, new_array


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
        self._steps: dict[tuple[bool, ...], list[tuple[Any, list[int], list[int]]]] = {}

    def _plan(self, given: tuple[bool, ...]) -> list[tuple[Any, list[int], list[int]]]:
        """Steps of (operation, arrays read, gradients made). With no operation, one passes on."""
        zeros = {
            expr.input_of(j, dtype): expr.constant(0, dtype)
            for j, dtype in enumerate(self._dtypes)
            if not given[j]
        }
        exprs = dict(zip(self._exprs, expr.substitute(self._exprs.values(), zeros), strict=True))
        steps: list[tuple[Any, list[int], list[int]]] = []
        groups: dict[Shape, list[int]] = {}
        for i, value in exprs.items():
            if value.op == "input":
                steps.append((None, [value.attr], [i]))
            else:
                groups.setdefault(self._layouts[i].shape, []).append(i)
        for shape, members in groups.items():
            read = expr.inputs_read([exprs[i] for i in members])
            values = expr.renumber([exprs[i] for i in members], {o: n for n, o in enumerate(read)})
            op: Operation = Map(values)
            if shape != self._shape:
                terms = tuple(Term("sum", expr.cast(v, computed_as(v.dtype))) for v in values)
                totals = [expr.result_of(j, term.dtype) for j, term in enumerate(terms)]
                outputs = tuple(expr.cast(t, v.dtype) for t, v in zip(totals, values, strict=True))
                op = Reduce(self._shape, broadcast_axes(shape, self._shape), terms, outputs)
            steps.append((op, read, members))
        return steps

    def __call__(self, given: Sequence[Any], scalars: Sequence[Any]) -> list[RealArray | None]:
        arrays = list(given)
        for i in self._like_results if self._reduced else ():
            if arrays[i] is not None and arrays[i].ndim < len(self._shape):
                arrays[i] = arrays[i]._view(arrays[i]._layout.with_new_axes(self._reduced))
        present = tuple(x is not None for x in arrays[: len(self._dtypes)])
        if present not in self._steps:
            self._steps[present] = self._plan(present)
        bank = arrays[present.index(True)]._bank
        grads: list[RealArray | None] = [None] * len(self._layouts)
        for op, read, members in self._steps[present]:
            if op is None:
                x = arrays[read[0]]
                if x.shape != self._shape:
                    x = x._view(x._layout.with_axes(self._shape, x._layout.strides_in(self._shape)))
                grads[members[0]] = x
                continue
            forms = [self._layouts[i] for i in members]
            if isinstance(op, Map):
                outputs = [new_array(bank, layout_like(form, form.dtype)) for form in forms]
            else:
                shape = (1,) * (len(self._shape) - forms[0].ndim) + forms[0].shape
                outputs = [new_array(bank, dense_layout(form.dtype, shape)) for form in forms]
            dispatch(op, [arrays[i] for i in read], outputs, scalars, self._name)
            for i, output in zip(members, outputs, strict=True):
                grads[i] = output
        return grads
