"""Differentiable functions of your own, and a check of their gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _ops as xp
from ._array import Node, RealArray, _graph, enable_grad, no_grad
from ._core import FLOAT16, FLOAT32, FLOAT64, is_float, is_inexact, state
from ._runtime import switched, transfer

__all__ = ["Function", "FunctionCtx", "GradcheckError", "gradcheck"]


class FunctionCtx:
    """What `forward` hands to `backward`. Other values than arrays go in plain attributes."""

    #: For each argument of `apply`, whether it needs a gradient.
    needs_input_grad: tuple[bool, ...]

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: Sequence[RealArray | None] = ()
        self._constant: Sequence[RealArray] = ()
        self._dirty: Sequence[RealArray] = ()
        self._materialize = True

    if TYPE_CHECKING:  # It takes any attribute.

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...

    def save_for_backward(self, *arrays: RealArray | None) -> None:
        """Keep arrays for `backward`, which raises if one has been overwritten by then."""
        for array in arrays:
            if array is not None and not isinstance(array, RealArray):
                raise TypeError(
                    f"save_for_backward takes arrays or None, not {type(array).__name__}. "
                    "Keep other values as attributes of ctx."
                )
        self._saved = arrays

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return tuple(self._saved)

    def mark_non_differentiable(self, *outputs: RealArray) -> None:
        """Declare float results that no gradient flows through."""
        self._constant = outputs

    def mark_dirty(self, *inputs: RealArray) -> None:
        """Declare arguments that `forward` changed in place. It must also return them."""
        self._dirty = inputs

    def set_materialize_grads(self, value: bool) -> None:
        """With False, the gradient of a result that was not used is None instead of zeros."""
        self._materialize = value


class Function:
    """A function with a gradient that you write. Subclass it, and call `YourClass.apply(...)`.

    The static method `forward(ctx, *args)` returns an array or a tuple. The static method
    `backward(ctx, *gradients)` takes a gradient for each result, and returns one, or None, for
    each argument. Neither is recorded. If the class defines `setup_context(ctx, inputs, output)`,
    then `forward` takes no `ctx`.

    >>> class Square(ka.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         ctx.save_for_backward(x)
    ...         return x * x
    ...
    ...     @staticmethod
    ...     def backward(ctx, grad):
    ...         return 2 * ctx.saved_tensors[0] * grad
    >>> x = ka.asarray([3.0], requires_grad=True)
    >>> Square.apply(x).sum().backward()
    >>> x.grad.tolist()
    [6.0]
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the results."""
        raise NotImplementedError("A Function needs a static method forward(ctx, *args).")

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Any, ...], output: Any) -> None:
        """Fill `ctx` apart from `forward`."""

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        """Compute the arguments' gradients. Do not write to those that are passed in."""
        raise NotImplementedError("A Function needs a static method backward(ctx, *gradients).")

    def __new__(cls, *args: object, **kwargs: object) -> Any:
        raise TypeError(f"Call {cls.__name__}.apply(...) instead of making an instance.")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run `forward`, and record `backward` as its gradient."""
        if state.fusing:
            raise TypeError(
                f"{cls.__name__} has its own backward, so it cannot be part of a kernel."
            )
        needs = _graph.needs_grad(*args)
        ctx = FunctionCtx(needs or (False,) * len(args))
        tracked = [x for x, need in zip(args, ctx.needs_input_grad, strict=True) if need]
        versions = [x._storage.buffer.version for x in tracked]
        with no_grad():
            if cls.setup_context is Function.setup_context:
                output = cls.forward(ctx, *args)
            else:
                output = cls.forward(*args)
                cls.setup_context(ctx, args, output)
        results = list(output) if isinstance(output, (tuple, list)) else [output]
        if needs is None:
            results = [_untracked(x, ctx) for x in results]
        else:
            declared = {x._storage for x in ctx._dirty}
            for x, version in zip(tracked, versions, strict=True):
                if x._storage.buffer.version != version and x._storage not in declared:
                    raise RuntimeError(
                        f"{cls.__name__}.forward wrote to an argument that needs a gradient. "
                        "Work on a .copy(), or return it and call ctx.mark_dirty() on it."
                    )
            results = _record(cls, ctx, args, results)
        return tuple(results) if isinstance(output, (tuple, list)) else results[0]


def _among(x: object, arrays: Sequence[object]) -> bool:
    return any(x is array for array in arrays)


def _untracked(x: object, ctx: FunctionCtx) -> object:
    if isinstance(x, RealArray) and x.requires_grad and not _among(x, ctx._dirty):
        return x.detach()
    return x


def _record(
    function: type[Function], ctx: FunctionCtx, args: Sequence[object], given: list[Any]
) -> list[Any]:
    """The results as arrays in the graph. `ctx` is left holding no array."""
    name, dirty = function.__name__, ctx._dirty
    if not any(isinstance(x, RealArray) for x in given):
        kinds = ", ".join(type(x).__name__ for x in given)
        raise TypeError(
            f"{name}.forward must return a RealArray. Wrap its {kinds} in ka.asarray()."
        )
    if not all(_among(x, given) and _among(x, args) for x in dirty):
        raise RuntimeError(f"{name}.forward: mark_dirty takes arguments that are also returned.")
    results, slots = list(given), []
    taken = {x._storage for x in args if isinstance(x, RealArray)}
    for slot, x in enumerate(given):
        if not isinstance(x, RealArray):
            continue
        results[slot] = x.detach()
        if is_inexact(x.dtype) and not _among(x, ctx._constant):
            # In shared memory, a later write to one array would change another behind the graph.
            if not _among(x, dirty) and (x._storage in taken or not x._layout.dense):
                results[slot] = results[slot].copy()
            taken.add(x._storage)
            slots.append(slot)
    forms = [(x.shape, x.dtype, x.device) if isinstance(x, RealArray) else None for x in given]
    shapes = [x.shape if isinstance(x, RealArray) else None for x in args]

    def backward(*values: RealArray | None) -> Sequence[RealArray | None]:
        if state.later is not None:  # Users' code may write where that cannot be noticed.
            state.later.flush()
        arrived = dict(zip(slots, values, strict=False))
        grads = [arrived.get(slot) for slot in range(len(forms))]
        for slot, form in enumerate(forms):
            if form is not None and grads[slot] is None and ctx._materialize:
                grads[slot] = xp.zeros(form[0], form[1], device=form[2])
        ctx._saved = values[len(slots) :]
        try:
            return _checked(name, function.backward(ctx, *grads), shapes, ctx.needs_input_grad)
        finally:
            ctx._saved = ()

    vars(backward)["is_users_code"] = True  # So `capture` does not replay it alone.
    _graph.record(name, [results[slot] for slot in slots], args, backward, ctx._saved)
    ctx._saved = ctx._constant = ctx._dirty = ()
    for slot, x in enumerate(given):
        if _among(x, dirty):
            _graph.record_write(name, x, results[slot], lambda: None)
            results[slot] = x
    return results


def _checked(
    name: str, returned: object, shapes: list[Any], needs: Sequence[bool]
) -> list[RealArray | None]:
    grads = list(returned) if isinstance(returned, (tuple, list)) else [returned]
    if len(grads) < len(shapes) or any(grad is not None for grad in grads[len(shapes) :]):
        raise RuntimeError(
            f"{name}.backward returned {len(grads)} gradients, but forward took {len(shapes)} "
            "arguments. Return one for each, with None for those that need none."
        )
    for index, (grad, shape, needed) in enumerate(zip(grads, shapes, needs, strict=False)):
        if grad is None or not needed:
            continue
        if not isinstance(grad, RealArray):
            raise TypeError(
                f"{name}.backward: gradient {index} is a {type(grad).__name__}, not a RealArray."
            )
        pairs = zip(reversed(shape), reversed(grad.shape), strict=False)
        if grad.ndim < len(shape) or any(own not in (1, other) for own, other in pairs):
            raise RuntimeError(
                f"{name}.backward: gradient {index} has shape {grad.shape}, "
                f"but that argument had shape {shape}."
            )
    return [grad.detach() if isinstance(grad, RealArray) else None for grad in grads]


class GradcheckError(RuntimeError):
    """A gradient disagrees with finite differences."""


# The step, the absolute tolerance and the relative one, for the narrowest dtype involved.
_PRECISION = {FLOAT64: (1e-6, 1e-5, 1e-3), FLOAT32: (5e-3, 5e-3, 1e-2)}


def gradcheck(
    func: Callable[..., object],
    inputs: RealArray | Sequence[object],
    *,
    eps: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    raise_exception: bool = True,
) -> bool:
    """Compare the gradients of `func(*inputs)` with central differences, element by element.

    It covers the inputs that require grad, and leaves every value and gradient as it was. The
    defaults are PyTorch's for float64, and coarser for float32. A difference raises
    GradcheckError, or gives False without `raise_exception`. Keep the inputs small.

    >>> ka.autograd.gradcheck(ka.tanh, ka.asarray([0.5, 1.0], requires_grad=True))
    True
    """
    args = list(inputs) if isinstance(inputs, (tuple, list)) else [inputs]
    varied = {}
    for index, x in enumerate(args):
        if isinstance(x, RealArray) and x.requires_grad:
            args[index] = varied[index] = x if x.is_leaf else x.detach().copy().requires_grad_()
    if not varied:
        raise ValueError(
            "gradcheck: no input has requires_grad=True, so there is nothing to check."
        )

    def evaluate() -> list[RealArray]:
        output = func(*args)
        results = output if isinstance(output, (tuple, list)) else [output]
        return [x for x in results if isinstance(x, RealArray) and is_float(x.dtype)]

    with enable_grad():
        outputs = evaluate()
    if not outputs:
        raise ValueError("gradcheck: the function returned no float RealArray.")
    dtypes = {x.dtype for x in (*varied.values(), *outputs)}
    if FLOAT16 in dtypes:
        raise TypeError("gradcheck: float16 is too coarse for differences. Use float64 or float32.")
    defaults = _PRECISION[FLOAT32 if FLOAT32 in dtypes else FLOAT64]
    eps, atol, rtol = (
        d if v is None else v for v, d in zip((eps, atol, rtol), defaults, strict=True)
    )
    # Results that are declared constant are left out, unless all are: that is a broken graph.
    kept = [i for i, y in enumerate(outputs) if y.requires_grad] or list(range(len(outputs)))
    outputs = [outputs[i] for i in kept]

    def values() -> np.ndarray:
        with switched(grad_enabled=False):
            results = evaluate()
        return np.concatenate([results[i].numpy().astype(FLOAT64).ravel() for i in kept])

    jacobians = _jacobians(outputs, list(varied.values()))
    for (index, x), found in zip(varied.items(), jacobians, strict=True):
        expected = _differences(values, x, eps, len(found))
        wrong = ~np.isclose(found, expected, rtol, atol)
        if not wrong.any():
            continue
        if not raise_exception:
            return False
        row, column = np.argwhere(wrong)[0]
        output, element = [
            (k, e) for k, y in zip(kept, outputs, strict=True) for e in np.ndindex(y.shape)
        ][row]
        place = [int(i) for i in np.unravel_index(column, x.shape)]
        repeats = np.array_equal(values(), values(), equal_nan=True)
        raise GradcheckError(
            f"gradcheck: for output {output} at {list(element)} and input {index} at {place}, "
            f"backward gives {found[row, column]:.6g} and finite differences give "
            f"{expected[row, column]:.6g}. {wrong.sum()} of {wrong.size} derivatives differ."
            + ("" if repeats else " The function is random: call ka.manual_seed() inside it.")
        )
    return True


def _leaves(outputs: Sequence[RealArray]) -> list[RealArray]:
    """Every array that backward from the outputs gives a gradient to."""
    nodes: list[Node] = [edge.node for edge in map(_graph.edge_of, outputs) if edge is not None]
    seen = set(nodes)
    for node in nodes:
        parents = {edge.node for edge in node.parents if edge is not None} - seen
        seen |= parents
        nodes += parents
    found = [node.backward.leaf() for node in seen if isinstance(node.backward, _graph.Accumulator)]
    return [leaf for leaf in found if leaf is not None]


def _jacobians(outputs: Sequence[RealArray], inputs: Sequence[RealArray]) -> list[np.ndarray]:
    """For each input, what backward gives: a row for each element of the outputs."""
    jacobians = [np.zeros((sum(y.size for y in outputs), x.size)) for x in inputs]
    before = {leaf: leaf.grad for leaf in (*_leaves(outputs), *inputs)}
    try:
        elements = ((y, element) for y in outputs for element in np.ndindex(y.shape))
        for row, (y, element) in enumerate(elements):
            for leaf in before:
                leaf.grad = None
            if y.requires_grad:
                chosen = np.zeros(y.shape, y.dtype)
                chosen[element] = 1
                y.backward(xp.asarray(chosen, device=y.device), retain_graph=True)
            for x, jacobian in zip(inputs, jacobians, strict=True):
                if x.grad is not None:
                    jacobian[row] = x.grad.numpy().ravel()
    finally:
        for leaf, grad in before.items():
            leaf.grad = grad
    return jacobians


def _differences(
    values: Callable[[], np.ndarray], x: RealArray, eps: float, rows: int
) -> np.ndarray:
    """The same matrix from central differences. `x` changes in place, so it may be a parameter."""
    original = x.numpy()
    jacobian = np.zeros((rows, x.size))
    try:
        for column, element in enumerate(np.ndindex(x.shape)):
            ends = []
            for step in (eps, -eps):
                moved = original.copy()
                moved[element] += step
                transfer.write(x, moved)
                ends.append((float(moved[element]), values()))
            (right, above), (left, below) = ends
            if right == left:
                raise ValueError(f"gradcheck: eps={eps} is too small to change {x.dtype} {right}.")
            jacobian[:, column] = (above - below) / (right - left)
    finally:
        transfer.write(x, original)
    return jacobian
