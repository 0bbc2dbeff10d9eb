"""Arrays in the autograd graph: recording, saved values, views, writes and leaves."""

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from .._core import DType, Layout, ResidencyError, Shape, is_complex, is_float, layout_like, state
from .._runtime import Later, Storage, allocate, copy, switched
from ..banks import Bank, Buffer, next_serial
from ._engine import Edge, Node, run_backward
from ._late import ops
from ._realarray import RealArray, new_array

if TYPE_CHECKING:
    from ._hints import ArrayLike


class Form(NamedTuple):
    """What a gradient must be when it reaches a node. With no bank, it may be anywhere."""

    shape: Shape
    dtype: DType
    bank: Bank | None


def edge_of(x: RealArray) -> Edge | None:
    """Where `x`'s gradient goes. A view's edge is made on demand, from its base's present one."""
    base = x._base
    if base is not None and x._base_edge is not base._edge and base._storage is x._storage:
        edge, base_edge = None, base._edge
        if base_edge is not None:
            region = Region(base._layout, x._layout, x._offset - base._offset)
            node = Node("view", (base_edge,), Viewed(region))
            edge = Edge(node, 0, Form(x.shape, x.dtype, None))
        x._edge, x._base_edge = edge, base_edge  # In this order, for other threads that look.
    return x._edge


def needs_grad(*values: object) -> tuple[bool, ...] | None:
    """Which of these need a gradient, or None if nothing is to be recorded."""
    if not state.grad_enabled:
        return None
    needs = []
    for x in values:
        tracked = isinstance(x, RealArray) and (x._edge if x._base is None else edge_of(x))
        needs.append(bool(tracked))
    return tuple(needs) if True in needs else None


def refuse_gradient(name: str, *operands: object) -> None:
    """Raise if a function that has no gradient would have to give one."""
    if needs_grad(*operands):
        raise NotImplementedError(f"{name} has no gradient. Use detach() or no_grad().")


def record(
    name: str,
    result: RealArray | Sequence[RealArray],
    inputs: Sequence[Any],
    backward: Callable[..., Sequence[Any]],
    saved: Sequence[RealArray | None] = (),
) -> None:
    """Make the float arrays in `result` depend on `inputs`. Call it if `needs_grad` says so.

    `backward(*gradients of the results, *saved)` returns a gradient or None for each input; a
    result that was not used gets None. Gradients are summed over broadcast axes, converted and
    moved as need be. Arrays must reach `backward` through `saved`, never through its closure.
    """
    results = (result,) if isinstance(result, RealArray) else result
    parents: list[Edge | None] = []
    for x in inputs:
        parents.append(
            (x._edge if x._base is None else edge_of(x)) if isinstance(x, RealArray) else None
        )
    kept: list[Saved | None] = []
    for x in saved:
        # The buffer, not the storage: moving `x` before backward then changes nothing.
        kept.append(
            None if x is None else (b := x._storage.buffer, x._layout, x._offset, b.version)
        )
    node = Node(name, parents, backward, kept, len(results))
    for slot, x in enumerate(results):
        form = _form_of(x._layout, x._storage.buffer.bank)
        if form is not None:
            x._edge = _new_edge(Edge, (node, slot, form))
            x._base = x._base_edge = None
        elif is_complex(x.dtype):
            raise TypeError(
                f"{name}: gradients do not flow through {x.dtype}. Use detach() or no_grad()."
            )


Saved = tuple[Buffer, Layout, int, int]  # With the offset, and the buffer's version.
_new_edge = tuple.__new__  # Several times as quick as the class's own.


@lru_cache(maxsize=4096)
def _form_of(layout: Layout, bank: Bank) -> Form | None:
    return Form(layout.shape, layout.dtype, bank) if is_float(layout.dtype) else None


class Region(NamedTuple):
    """Where a view lies in its base."""

    base: Layout
    layout: Layout
    offset: int

    def of(self, x: RealArray) -> RealArray:
        """The same region of an array that has the base's strides."""
        offset = x._offset + self.offset
        return RealArray(x._storage, self.layout.at(offset), offset)

    def filled(self, values: RealArray | None, bank: Bank) -> RealArray:
        """A new array with the base's strides, holding `values` or zeros."""
        base = self.base
        buffer = allocate(bank, (base.high - base.low) * base.dtype.itemsize)
        result = RealArray(Storage(buffer), base.at(-base.low), -base.low)
        result[...] = 0 if values is None else values
        return result


class Patch(NamedTuple):
    """A gradient that is zero outside a region. Adding it touches that region alone."""

    region: Region
    grad: RealArray


@dataclass(slots=True)
class Viewed:
    """A view's backward function."""

    region: Region

    def __call__(self, grad: RealArray) -> tuple[Patch]:
        return (Patch(self.region, grad),)


class _Owned(NamedTuple):
    """A running total that nothing else refers to, so it may be added to in place."""

    array: RealArray


def record_write(name: str, target: RealArray, value: object, write: Callable[[], None]) -> None:
    """Run `write`, which overwrites all of `target` with `value`, and keep the graph right."""
    check_not_blind(target, name)
    root = target if target._base is None else target._base
    if not is_float(target.dtype) or not needs_grad(root, value):
        return write()
    check_not_leaf(root, name)
    parents = (edge_of(value) if isinstance(value, RealArray) else None, root._edge)
    region = Region(root._layout, target._layout, target._offset - root._offset)
    write()

    def backward(grad: RealArray) -> tuple[RealArray, RealArray]:
        rest = region.filled(grad, grad._bank)
        inside = region.of(rest).copy()
        region.of(rest)[...] = 0
        return inside, rest

    if target is root:
        node = Node(name, parents[:1], lambda grad: (grad,))
    else:
        node = Node(name, parents, backward)
    root._edge = Edge(node, 0, Form(root.shape, root.dtype, root._bank))
    return None


def check_not_blind(x: RealArray, name: str) -> None:
    """Raise if a write to `x` would change a tracked array without the graph's knowing."""
    if x._base is None and x._base_edge is not None and state.grad_enabled:
        raise RuntimeError(
            f"{name}: this view was taken inside no_grad() from an array that requires grad. "
            "Write to it inside no_grad() too, or take it again outside."
        )


def check_not_leaf(x: RealArray, name: str) -> None:
    """Raise if writing to `x` would change a leaf while gradients are being recorded."""
    edge = (x if x._base is None else x._base)._edge
    if state.grad_enabled and edge is not None and not edge.node.parents:
        raise RuntimeError(
            f"{name}: cannot write in place to a leaf that requires grad, or to a view of one. "
            "Do it inside `with ka.no_grad():`."
        )


class Accumulator:
    """A leaf's backward function. Each of `hooks` is called with the leaf once it has its grad."""

    def __init__(self, leaf: RealArray) -> None:
        self.leaf = weakref.ref(leaf)
        self.hooks: list[Callable[[RealArray], None]] = []
        self._lock = threading.Lock()  # Threads may call backward at once.

    def __call__(self, grad: RealArray) -> tuple[()]:
        leaf = self.leaf()
        if leaf is None or leaf._edge is None:
            return ()
        if grad._storage.buffer.bank is not leaf._storage.buffer.bank:
            grad = grad.to_device(leaf.device)
        with self._lock:
            listener = state.listener
            listener.grad_read(leaf)
            if (total := leaf._grad) is not None:
                check_gradient(leaf, total)
                ops.add(total, grad, out=total)
            else:
                layout = layout_like(leaf._layout, leaf._layout.dtype)
                if state.backward_pass.claim(grad, layout):
                    own = RealArray(Storage(grad._storage.buffer), layout)
                else:
                    own = new_array(leaf._bank, layout)
                    copy(grad, own)
                listener.grad_written(leaf)
                leaf._set_grad(own)
        for hook in self.hooks:
            hook(leaf)
        return ()


def set_requires_grad(x: RealArray, wanted: bool) -> None:
    """Make `x` a leaf that collects gradients, or stop it being one."""
    if wanted == x.requires_grad:
        return
    if not x.is_leaf:
        raise RuntimeError("requires_grad can be changed only on a leaf. Use detach() instead.")
    if wanted and not is_float(x.dtype):
        raise TypeError(f"Only float arrays can require grad, and this one is {x.dtype}.")
    if wanted and (x._layout.repeats or x._layout.high - x._layout.low < x.size):
        raise ValueError(
            "A broadcast or overlapping view cannot require grad. Use a .copy() of it."
        )
    x._base = x._base_edge = None
    x._storage.buffer.stray = None  # A leaf is its own array, and writes to it are meant for it.
    x._edge = (
        Edge(Node("leaf", (), Accumulator(x)), 0, Form(x.shape, x.dtype, None)) if wanted else None
    )


def check_gradient(x: RealArray, grad: object) -> None:
    """Raise unless `grad` can be the gradient of `x`."""
    if not isinstance(grad, RealArray):
        raise TypeError(f"A gradient is a RealArray or None, not {type(grad).__name__}.")
    if (grad.shape, grad.dtype) != (x.shape, x.dtype):
        raise ValueError(
            f"A {x.dtype} array of shape {x.shape} needs a gradient of the same, "
            f"not {grad.dtype} of shape {grad.shape}."
        )
    if grad._bank is not x._bank:
        raise ResidencyError(
            f"The array is on {x.device} and its gradient on {grad.device}. "
            "Move one with .to_gpu() or .to_cpu()."
        )


class BackwardPass:
    """The arithmetic and bookkeeping of one call to `backward`."""

    def __init__(self) -> None:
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
            buffer, layout, offset, version = saved
            if buffer.version != version:
                raise RuntimeError(
                    f"backward: {node.name} saved a {layout.dtype} array of shape {layout.shape}, "
                    f"and {buffer.writer} has since overwritten it in place. Write to a .copy() "
                    "instead."
                )
            arrays.append(RealArray(Storage(buffer), layout, offset))
        return arrays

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
            grad = grad.astype(form.dtype)
        if bank is not None and grad._bank is not bank:
            grad = grad.to_device(bank.device)
        if total is None:
            return grad
        if isinstance(total, _Owned):
            ops.add(total.array, grad, out=total.array)
            return total
        return _Owned(total + grad)

    def _add_patch(self, total: Any, patch: Patch, bank: Bank) -> Any:
        region, grad = patch.region, patch.grad.to_device(bank.device)
        base, layout = region.base, region.layout
        if layout.repeats:
            shape = tuple(
                n if s else min(n, 1) for n, s in zip(layout.shape, layout.strides, strict=True)
            )
            layout, grad = layout.with_axes(shape, layout.strides), sum_to(grad, shape)
            region = region._replace(layout=layout)
        if total is None and base.dense and layout.dense and layout.size == base.size:
            if grad._layout.strides_in(layout.shape) == layout.strides_in(layout.shape):
                return RealArray(grad._storage, base.at(grad._offset), grad._offset)
            whole = new_array(bank, base.at(0))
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


def sum_to(grad: RealArray, shape: Shape) -> RealArray:
    """Undo broadcasting: sum over the axes that an array of `shape` was repeated along."""
    if grad._layout.shape == shape:
        return grad
    if grad.ndim < len(shape):
        grad = grad.reshape((1,) * (len(shape) - grad.ndim) + grad.shape)
    axes = broadcast_axes(shape, grad.shape)
    return (grad.sum(axes) if axes else grad).reshape(shape)


def broadcast_axes(shape: Shape, full: Shape) -> Shape:
    """The axes of `full` that an array of `shape` is repeated along."""
    padded = (1,) * (len(full) - len(shape)) + shape
    return tuple(axis for axis, length in enumerate(full) if padded[axis] != length)


def backward(x: RealArray, gradient: "ArrayLike | None", retain_graph: bool) -> None:
    """The body of `RealArray.backward`."""
    edge = edge_of(x)
    if edge is None:
        raise RuntimeError(
            "backward: this array does not depend on any array with requires_grad=True, "
            "or it was computed inside no_grad()."
        )
    if gradient is None:
        if x.size != 1:
            raise RuntimeError(
                f"backward: the shape is {x.shape}, so pass a gradient of that shape, "
                "or reduce to one element first, as with .sum()."
            )
        gradient = ops.ones_like(x)
    elif isinstance(gradient, (int, float)):
        gradient = ops.full_like(x, gradient)
    else:
        gradient = ops.operand(gradient, x).detach().astype(x.dtype, copy=False)
        check_gradient(x, gradient)
    pass_back(Node("backward", (edge,), lambda grad: (grad,)), [gradient], retain_graph)


def pass_back(root: Node, grads: list[object], retain_graph: bool) -> None:
    """One whole backward pass from a node, given its outputs' gradients."""
    walk, later = BackwardPass(), Later()
    if state.later is not None:  # This pass is inside another, and may write to what that reads.
        state.later.flush()
    with switched(backward_pass=walk, later=later):
        try:
            run_backward(root, grads, walk, retain_graph)
        finally:
            later.flush()
    with switched(grad_enabled=False):
        for callback in walk.at_end:
            callback()
