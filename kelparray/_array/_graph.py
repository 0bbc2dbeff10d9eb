"""Arrays in the autograd graph: recording, saved values, views, writes and leaves."""

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from .._core import DType, Layout, ResidencyError, Shape, is_inexact, layout_like, state
from .._runtime import Storage, View, allocate, copy, packed, switched
from ..banks import Bank, Buffer
from ._engine import Edge, Node, Rule
from ._late import ops
from ._realarray import Mark, RealArray, new_array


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
            rule = Viewed(region_of(x, base), getattr(x, "_taken_from", None))
            node = Node("view", (base_edge,), rule, (), 1, rule)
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


def still_needed(needs: tuple[bool, ...]) -> tuple[bool, ...]:
    """Inside a rule: `needs`, less the gradients that this call of `autograd.grad` would drop."""
    edges = state.backward_pass.edges
    return needs if edges is None else tuple(edge is not None for edge in edges)


def refuse_gradient(name: str, *operands: object) -> None:
    """Raise if a function that has no gradient would have to give one."""
    if needs_grad(*operands):
        raise NotImplementedError(f"{name} has no gradient. Use detach() or no_grad().")


def record(
    name: str,
    result: RealArray | Sequence[RealArray],
    inputs: Sequence[Any],
    backward: Rule,
    saved: Sequence[RealArray | None] = (),
    second: Rule | Literal[True] | None = None,
    stand_for: Sequence[int | None] = (),
) -> None:
    """Make the float and complex arrays in `result` depend on `inputs`, if `needs_grad` says so.

    `backward(*gradients of the results, *saved)` returns a gradient or None for each input; a
    result that was not used gets None. Gradients are summed over broadcast axes, converted and
    moved as need be. Arrays must reach `backward` through `saved`, never through its closure.

    `second` is the same rule in differentiable operations, for `create_graph`, or True if
    `backward` is that already. Without one, differentiating the gradients raises. It gets the saved
    inputs and results in their places in the graph, and other saved arrays as constants, unless
    `stand_for` gives the number of an input whose elements such an array holds, in any shape.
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
    node = Node(name, parents, backward, kept, len(results), backward if second is True else second)
    for slot, x in enumerate(results):
        form = _form_of(x._layout, x._storage.buffer.bank)
        if form is not None:
            x._edge = _new_edge(Edge, (node, slot, form))
            x._base = x._base_edge = None
    if kept:
        node.origins = origins = []
        for x in saved:
            edge = None if x is None else x._edge if x._base is None else edge_of(x)
            # A node must not hold itself.
            origins.append(edge if edge is None or edge[0] is not node else edge[1:])
        for place, number in enumerate(stand_for):
            if number is not None:
                origins[place] = parents[number]
        if state.segment is not None:
            state.segment.nodes.append(node)


class _Keeper(NamedTuple):
    """Gives a node its own copy of a saved value."""

    node: "weakref.ref[Node]"
    place: int

    def saved(self) -> list[Any]:
        return getattr(self.node(), "saved", None) or []

    def __call__(self) -> None:
        if (saved := self.saved()) and type(saved[self.place]) is tuple:
            buffer, layout, offset, version = saved[self.place]
            if buffer.version == version:
                own = packed(View(Storage(buffer), layout, offset))
                buffer = own._storage.buffer
                saved[self.place] = buffer, own._layout, 0, buffer.version


def copy_before_writes(result: RealArray, places: Sequence[int]) -> None:
    """Let these of the arrays that `result`'s node saved be overwritten: they are copied first."""
    assert result._edge is not None
    for place in places:
        keeper = _Keeper(weakref.ref(result._edge.node), place)
        if (saved := keeper.saved()[place]) is not None:
            saved[0].keepers = (*filter(_Keeper.saved, saved[0].keepers), keeper)


def record_linear(
    name: str,
    result: RealArray,
    x: RealArray,
    apply: Callable[..., RealArray],
    transpose: Callable[..., RealArray],
    saved: Sequence[RealArray | None] = (),
) -> None:
    """`record` for a result that is linear in `x`, as `apply(x, *saved)` would give it.

    Each of the two functions is the other's gradient, so neither need be differentiable.
    """

    def second(grad: RealArray, *saved: RealArray | None) -> tuple[RealArray]:
        with switched(grad_enabled=False):
            found = standing_alone(transpose(grad.detach(), *saved))
        if needs_grad(grad):
            record_linear(name, found, grad, transpose, apply, saved)
        return (found,)

    record(name, result, (x,), lambda *given: (transpose(*given),), saved, second)


def standing_alone(x: RealArray) -> RealArray:
    """A new array of the same values that can be given an edge, and be the base of views."""
    return x.detach() if x._layout.one_to_one else x.detach().copy()


def passed_on(*grads: RealArray | None) -> Sequence[RealArray | None]:
    """The rule of a copy."""
    return grads


Saved = tuple[Buffer, Layout, int, int]  # With the offset, and the buffer's version.
_new_edge = tuple.__new__  # Several times as quick as the class's own.


@lru_cache(maxsize=4096)
def _form_of(layout: Layout, bank: Bank) -> Form | None:
    return Form(layout.shape, layout.dtype, bank) if is_inexact(layout.dtype) else None


class Region(NamedTuple):
    """Where a view lies in its base."""

    base: Layout
    layout: Layout
    offset: int  # In bytes, since a complex array's parts are views of it.

    def of(self, x: RealArray) -> RealArray:
        """The same region of an array that has the base's strides."""
        offset = (x._offset * self.base.dtype.itemsize + self.offset) // self.layout.dtype.itemsize
        if state.grad_enabled:
            return x._view(self.layout, offset)
        return RealArray(x._storage, self.layout.at(offset), offset)

    def filled(self, values: RealArray | None, bank: Bank) -> RealArray:
        """A new array with the base's strides, holding `values` or zeros."""
        base = self.base
        buffer = allocate(bank, (base.high - base.low) * base.dtype.itemsize)
        result = RealArray(Storage(buffer), base.at(-base.low), -base.low)
        result[...] = 0 if values is None else values
        return result


def region_of(view: RealArray, base: RealArray) -> Region:
    """Where one array lies in another over the same memory."""
    own, whole = view._layout, base._layout
    offset = view._offset * own.dtype.itemsize - base._offset * whole.dtype.itemsize
    return Region(whole, own, offset)


class Patch(NamedTuple):
    """A gradient that is zero outside a region. Adding it touches that region alone."""

    region: Region
    grad: RealArray


@dataclass(slots=True)
class Viewed:
    """A view's backward function. It leads straight to the base, past any views in between."""

    region: Region
    between: Mark | None = None
    first: tuple[Edge | None, int] | None = None  # The base's edge and the offset, once rerouted.

    def __call__(self, grad: RealArray) -> tuple[Patch]:
        return (Patch(self.region, grad),)


def record_write(name: str, target: RealArray, value: object, write: Callable[[], None]) -> None:
    """Run `write`, which overwrites all of `target` with `value`, and keep the graph right."""
    check_not_blind(target, name)
    root = target if target._base is None else target._base
    if not is_inexact(target.dtype) or not needs_grad(root, value):
        return write()
    check_not_leaf(root, name)
    parents = (edge_of(value) if isinstance(value, RealArray) else None, root._edge)
    region = region_of(target, root)
    write()

    def backward(grad: RealArray) -> tuple[RealArray, RealArray]:
        rest = region.filled(grad, grad._bank)
        inside = region.of(rest).copy()
        region.of(rest)[...] = 0
        return inside, rest

    if target is root:
        node = Node(name, parents[:1], passed_on, second=passed_on)
    else:
        node = Node(name, parents, backward, second=backward)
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
            if state.grad_enabled or (total is not None and total._edge is not None):
                # The graph may have saved either array, so neither is written to.
                own = grad.copy("K") if total is None else total + grad
                listener.grad_written(leaf)
                leaf._set_grad(own)
            elif total is not None:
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
    if wanted and not is_inexact(x.dtype):
        raise TypeError(f"Only float and complex arrays can require grad. This one is {x.dtype}.")
    if wanted and (x._layout.repeats or x._layout.high - x._layout.low < x.size):
        raise ValueError(
            "A broadcast or overlapping view cannot require grad. Use a .copy() of it."
        )
    x._base = x._base_edge = None
    x._storage.buffer.stray = None  # A leaf is its own array, and writes to it are meant for it.
    x._edge = None
    if wanted:
        rule = Accumulator(x)
        x._edge = Edge(Node("leaf", (), rule, second=rule), 0, Form(x.shape, x.dtype, None))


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


def broadcast_axes(shape: Shape, full: Shape) -> Shape:
    """The axes of `full` that an array of `shape` is repeated along."""
    padded = (1,) * (len(full) - len(shape)) + shape
    return tuple(axis for axis, length in enumerate(full) if padded[axis] != length)
