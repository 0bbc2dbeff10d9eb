"""Backward passes over arrays: their arithmetic, and the calls that start one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._core import Layout, Shape, is_complex, state
from .._runtime import Later, Storage, copy, switched
from ..banks import Bank, next_serial
from . import _hooks
from ._engine import Edge, Node, Routes, routes_to, run_backward
from ._graph import (
    Accumulator,
    Form,
    Patch,
    broadcast_axes,
    check_gradient,
    edge_of,
    needs_grad,
    passed_on,
    record,
    standing_alone,
)
from ._late import ops
from ._realarray import RealArray, new_array

if TYPE_CHECKING:
    from ._hints import ArrayLike


class _Owned(NamedTuple):
    """A running total that nothing else refers to, so it may be added to in place."""

    array: RealArray


class BackwardPass:
    """The arithmetic and bookkeeping of one call to `backward`."""

    def __init__(self, records: bool) -> None:
        self.records = records
        self.edges: Sequence[Edge | None] | None = None
        self.at_end: list[Callable[[], None]] = []
        self._started = next_serial()
        self._claimed: set[int] = set()

    def claim(self, grad: RealArray, layout: Layout) -> bool:
        """Whether a leaf may keep `grad`'s memory: this pass made it, and no other leaf has it."""
        buffer = grad._storage.buffer
        own, shape = grad._layout, layout.shape
        fits = own is layout or own.strides_in(shape) == layout.strides_in(shape)
        if not fits or buffer.nbytes != layout.nbytes:
            return False
        if buffer.serial < self._started or buffer.serial in self._claimed:
            return False
        self._claimed.add(buffer.serial)
        return True

    def give_away(self, grad: RealArray) -> RealArray:
        """`grad`, for users' code, which may keep it. No leaf will then take its memory."""
        self._claimed.add(grad._storage.buffer.serial)
        return grad

    def finish(self, total: Any) -> RealArray:
        """The array for a complete total."""
        return total.array if type(total) is _Owned else total

    def restore(self, node: Node) -> list[RealArray | None]:
        """The arrays that a node saved, which must not have been written to since."""
        arrays: list[RealArray | None] = []
        for saved in node.saved or ():
            if saved is None:
                arrays.append(None)
                continue
            buffer, layout, offset, version = saved if type(saved) is tuple else saved()
            if buffer.version != version:
                raise RuntimeError(
                    f"backward: {node.name} saved a {layout.dtype} array of shape {layout.shape}, "
                    f"and {buffer.writer} has since overwritten it in place. Write to a .copy() "
                    "instead."
                )
            arrays.append(RealArray(Storage(buffer), layout, offset))
        if self.records and node.second is not None:
            for i, (x, origin) in enumerate(zip(arrays, node.origins, strict=True)):
                if x is not None and origin is not None:
                    arrays[i] = _placed(x, origin if type(origin) is Edge else Edge(node, *origin))
        return arrays

    def derive(self, node: Node, given: list[Any]) -> Sequence[Any]:
        """A node's gradients in the graph, with a node that raises if it has no rule for them."""
        if node.second is not None:
            return node.second(*given)
        with switched(grad_enabled=False):
            parts = node.backward(*(None if x is None else x.detach() for x in given))
        upstream = [x for x in given[: node.outputs] if x is not None]
        return without_gradient(node.name, parts, [*map(edge_of, upstream), *node.parents])

    def add(self, total: Any, grad: Any, form: Form) -> Any:
        """`total` with `grad` added."""
        if total is None and type(grad) is RealArray:  # Most gradients are the first, and fit.
            layout, (shape, dtype, place) = grad._layout, form
            fits = layout.shape == shape and layout.dtype is dtype
            if fits and (place is None or place is grad._storage.buffer.bank):
                return grad
        bank = form.bank or (None if total is None else self.finish(total)._bank)
        if isinstance(grad, Patch):
            return self._add_patch(total, grad, bank or grad.grad._bank)
        grad = sum_to(grad, form.shape)
        if grad._layout.dtype != form.dtype:
            grad = (grad if is_complex(form.dtype) else grad.real).astype(form.dtype, copy=False)
        if bank is not None and grad._bank is not bank:
            grad = grad.to_device(bank.device)
        if total is None:
            return grad
        if isinstance(total, _Owned) and not self.records:
            ops.add(total.array, grad, out=total.array)
            return total
        return _Owned(self.finish(total) + grad)

    def _add_patch(self, total: Any, patch: Patch, bank: Bank) -> Any:
        region, grad = patch.region, patch.grad.to_device(bank.device)
        base, layout = region.base, region.layout
        if layout.repeats:
            shape = tuple(
                n if s else min(n, 1) for n, s in zip(layout.shape, layout.strides, strict=True)
            )
            layout, grad = layout.with_axes(shape, layout.strides), sum_to(grad, shape)
            region = region._replace(layout=layout)
        if total is None and base.dense and layout.dense and 0 < layout.nbytes == base.nbytes:
            if grad._layout.strides_in(layout.shape) == layout.strides_in(layout.shape):
                if self.records:
                    return grad._view(base)
                return RealArray(grad._storage, base.at(grad._offset), grad._offset)
            whole = new_array(bank, base.at(0))
            if self.records:
                region.of(whole)[...] = grad
            else:
                copy(grad, region.of(whole))
            return _Owned(whole)
        if not isinstance(total, _Owned) or total.array._layout.strides != base.strides:
            total = _Owned(region.filled(self.finish(total), bank))
        part = region.of(total.array)
        if part._layout.repeats:  # Windows, whose elements may coincide.
            ops.add_overlapping(part, grad)
        else:
            ops.add(part, grad, out=part)
        return total


def _placed(x: RealArray, edge: Edge) -> RealArray:
    """A saved array in its place in the graph. It may have been saved under another shape."""
    x, shape = standing_alone(x), edge.form.shape
    if x.shape != shape:

        def reshaped(grad: RealArray) -> tuple[RealArray]:
            return (grad.reshape(shape),)

        node = Node("reshape", (edge,), reshaped, second=reshaped)
        edge = Edge(node, 0, Form(x.shape, x.dtype, None))
    x._edge = edge
    return x


def without_gradient(
    name: str, grads: Sequence[RealArray | None], sources: Sequence[Edge | None]
) -> list[RealArray | None]:
    """Gradients that depend on `sources` in a way that is not known, and raise if that is asked."""

    def refuse(*grads: RealArray | None) -> Sequence[None]:
        raise NotImplementedError(
            f"{name} has no second derivative, but a gradient that passed through it is "
            "being differentiated."
        )

    node = Node(f"{name} backward", sources, refuse, (), len(grads), refuse)
    results = [None if grad is None else standing_alone(grad) for grad in grads]
    for slot, x in enumerate(results):
        if x is not None:
            x._edge = Edge(node, slot, Form(x.shape, x.dtype, None))
    return results


def sum_to(grad: RealArray, shape: Shape) -> RealArray:
    """Undo broadcasting: sum over the axes that an array of `shape` was repeated along."""
    if grad._layout.shape == shape:
        return grad
    if grad.ndim < len(shape):
        grad = grad.reshape((1,) * (len(shape) - grad.ndim) + grad.shape)
    axes = broadcast_axes(shape, grad.shape)
    return (grad.sum(axes) if axes else grad).reshape(shape)


def _root(
    name: str, outputs: Sequence[RealArray], grads: Sequence[ArrayLike | None], records: bool
) -> Node:
    """A node that gives each output its gradient."""
    edges = list(map(edge_of, outputs))
    if None in edges:
        raise RuntimeError(
            f"{name}: this array does not depend on any array with requires_grad=True, "
            "or it was computed inside no_grad()."
        )
    seeds = [_seed(name, x, grad, records) for x, grad in zip(outputs, grads, strict=True)]
    return Node(name, edges, lambda: seeds, (), 0, lambda: seeds)


def _seed(name: str, x: RealArray, gradient: ArrayLike | None, records: bool) -> RealArray:
    if gradient is None:
        if x.size != 1:
            raise RuntimeError(
                f"{name}: the shape is {x.shape}, so pass a gradient of that shape, "
                "or reduce to one element first, as with .sum()."
            )
        if is_complex(x.dtype):
            raise RuntimeError(f"{name}: a loss must be real, not {x.dtype}. Take .real or abs().")
        return ops.ones_like(x)
    if isinstance(gradient, (int, float, complex)):
        return ops.full_like(x, gradient)
    seed = ops.operand(gradient, x)
    seed = (seed if records else seed.detach()).astype(x.dtype, copy=False)
    check_gradient(x, seed)
    return seed


def _targets(name: str, inputs: Sequence[RealArray]) -> list[Edge]:
    edges = []
    for number, x in enumerate(inputs):
        if (edge := _hooks.pinned_edge(x)) is None:
            raise RuntimeError(
                f"{name}: input {number} does not require grad. Call .requires_grad_() on it "
                "before computing with it."
            )
        edges.append(edge)
    return edges


Watch = tuple[Edge, Callable[[RealArray], object]]


def backward(
    outputs: Sequence[RealArray],
    grads: Sequence[ArrayLike | None],
    retain_graph: bool | None,
    create_graph: bool,
    inputs: Sequence[RealArray] | None,
) -> None:
    """The body of `RealArray.backward` and of `autograd.backward`."""
    root, routes = _root("backward", outputs, grads, create_graph), None
    kept: list[Watch] = []
    if inputs is not None:
        if not inputs:
            raise RuntimeError("backward: inputs is empty. Leave it out to reach every leaf.")
        targets = _targets("backward", inputs)
        for x, edge in dict(zip(inputs, targets, strict=True)).items():
            if x.is_leaf or not x.retains_grad:
                kept.append((edge, edge.node.backward if x.is_leaf else _keeper(x)))
        _hooks.route_through_pins(root)
        routes = routes_to(root, targets, False)
    kept += [(edge, _keeper(x)) for x, edge in _hooks.retained()]
    if inputs is None:
        _hooks.route_through_pins(root)
    retain_graph = create_graph if retain_graph is None else retain_graph
    pass_back(root, retain_graph, create_graph, kept, routes)


def _keeper(x: RealArray) -> Callable[[RealArray], object]:
    """What adds to the `grad` of an array that is no leaf. The gradient has further to go."""
    return lambda grad: Accumulator(x)(state.backward_pass.give_away(grad))


def gradients(
    outputs: Sequence[RealArray],
    grads: Sequence[ArrayLike | None],
    inputs: Sequence[RealArray],
    retain_graph: bool,
    create_graph: bool,
    independent: bool = False,
) -> list[RealArray | None]:
    """Each input's gradient, or None if the outputs do not depend on it. No `grad` changes."""
    root, targets = _root("grad", outputs, grads, create_graph), _targets("grad", inputs)
    if not independent:
        _hooks.route_through_pins(root)
    routes, found = routes_to(root, targets, independent), dict[int, RealArray]()
    watches = [(edge, functools.partial(found.__setitem__, i)) for i, edge in enumerate(targets)]
    pass_back(root, retain_graph, create_graph, watches, routes)
    used = {edge[:2] for edges in routes.values() for edge in edges if edge is not None}
    results: list[RealArray | None] = []
    with switched(grad_enabled=create_graph):
        for i, (x, edge) in enumerate(zip(inputs, targets, strict=True)):
            if i in found:
                grad = found[i].to_device(x.device)
                results.append(grad if grad._layout.one_to_one else grad.copy())
            else:  # A step function passes nothing on.
                results.append(ops.zeros_like(x) if edge[:2] in used else None)
    return results


def rederived(
    function: Callable[..., RealArray | Sequence[RealArray]],
    inputs: Sequence[RealArray | None],
    *grads: RealArray | None,
) -> list[RealArray | None]:
    """A `second` rule from a plainer way to the same results: the gradients of `function`."""
    twins = list(inputs)
    tracked = [i for i, x in enumerate(inputs) if needs_grad(x)]
    for i, x in enumerate(inputs):
        if x is not None and i in tracked:  # One input may have been computed from another.
            twins[i] = twin = standing_alone(x)
            record("input", twin, (x,), passed_on, second=True)
    result = function(*twins)
    outputs = [result] if isinstance(result, RealArray) else result
    pairs = [(y, g) for y, g in zip(outputs, grads, strict=True) if g is not None and needs_grad(y)]
    if not pairs:
        return [None] * len(inputs)
    varied = [x for i, x in enumerate(twins) if x is not None and i in tracked]
    found = gradients([y for y, _ in pairs], [g for _, g in pairs], varied, True, True, True)
    return list(map(dict(zip(tracked, found, strict=True)).get, range(len(inputs))))


def pass_back(
    root: Node,
    retain_graph: bool,
    records: bool = False,
    watches: Sequence[Watch] = (),
    routes: Routes | None = None,
) -> None:
    """One whole backward pass from a node. Each of `watches` is given its edge's gradient."""
    by_node: dict[Node, list[Watch]] = {}
    for watch in watches:
        by_node.setdefault(watch[0].node, []).append(watch)
    watchers = {node: functools.partial(_show, own) for node, own in by_node.items()}
    walk, later = BackwardPass(records), Later()
    state.listener.backward(root)
    if state.later is not None:  # This pass is inside another, and may write to what that reads.
        state.later.flush()
    # Not `switched`: a Ctrl-C in a context manager's own code would leave gradients off.
    modes = state.grad_enabled, state.backward_pass, state.later, state.segment
    autocast = state.autocast  # Gradients have the dtypes that forward gave their arrays.
    try:
        state.autocast = None
        state.backward_pass, state.later, state.segment = walk, None if records else later, None
        try:
            run_backward(root, walk, retain_graph, watchers, routes)
        finally:
            later.flush()
        state.grad_enabled, state.backward_pass, state.later = False, modes[1], modes[2]
        for callback in walk.at_end:
            callback()
    finally:
        state.grad_enabled, state.backward_pass, state.later, state.segment = modes
        state.autocast = autocast


def _show(watches: Sequence[Watch], grads: Sequence[RealArray | None]) -> None:
    for edge, receive in watches:
        if (grad := grads[edge.slot]) is not None:
            receive(grad)
