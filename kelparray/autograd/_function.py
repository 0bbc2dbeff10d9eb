"""Differentiable functions of your own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _ops as xp
from .._array import RealArray, _graph, no_grad
from .._core import is_inexact, state
from ..banks import next_serial

Rule = TypeVar("Rule", bound=Callable[..., object])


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
        """Declare float results, or saved arrays, that no gradient flows through."""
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
    each argument. It is recorded only for `create_graph`, and `forward` never. If the class defines
    `setup_context(ctx, inputs, output)`, then `forward` takes no `ctx`.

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
        versions, started = [x._storage.buffer.version for x in tracked], next_serial()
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
            results = _record(cls, ctx, args, results, started)
        return tuple(results) if isinstance(output, (tuple, list)) else results[0]


def once_differentiable(backward: Rule) -> Rule:
    """Mark a Function's `backward` that is not made of differentiable operations.

    Differentiating its gradients then raises. So it does, unmarked, if `forward` keeps a float
    array that is no argument and no saved result, unless `mark_non_differentiable` names that.
    """
    vars(getattr(backward, "__func__", backward))["_once"] = True
    return backward


def _among(x: object, arrays: Sequence[object]) -> bool:
    return any(x is array for array in arrays)


def _untracked(x: object, ctx: FunctionCtx) -> object:
    if isinstance(x, RealArray) and x.requires_grad and not _among(x, ctx._dirty):
        return x.detach()
    return x


def _record(
    function: type[Function],
    ctx: FunctionCtx,
    args: Sequence[object],
    given: list[Any],
    started: int,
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
            found = _checked(name, function.backward(ctx, *grads), shapes, ctx.needs_input_grad)
        finally:
            ctx._saved = ()
        return found if state.grad_enabled else [x if x is None else x.detach() for x in found]

    vars(backward)["is_users_code"] = True  # So `capture` does not replay it alone.
    twins = {
        id(given[s]): results[s]
        for s in slots
        if _among(given[s], dirty) or not _among(given[s], args)
    }
    saved = [twins.get(id(x), x) for x in ctx._saved]
    kept = [x for x in (*ctx._saved, *vars(ctx).values()) if isinstance(x, RealArray)]
    # How such an array depends on the arguments was not recorded.
    opaque = any(
        is_inexact(x.dtype)
        and x._storage.buffer.serial > started
        and not _among(x, ctx._constant)
        and not (id(x) in twins and _among(x, ctx._saved))
        for x in kept
    )
    second = None if opaque or hasattr(function.backward, "_once") else backward
    _graph.record(name, [results[slot] for slot in slots], args, backward, saved, second)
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
    return [grad if isinstance(grad, RealArray) else None for grad in grads[: len(shapes)]]
