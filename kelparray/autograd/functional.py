"""Jacobians, Hessians and their products with vectors, with PyTorch's arguments.

`inputs` is an array or a tuple of them, and `func` returns the same. With `create_graph` the
results are differentiable. With `strict`, an input that an output does not depend on raises instead
of giving zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from .. import _ops as xp
from .._array import RealArray, enable_grad, gradients
from .._runtime import switched
from ._gradients import listed

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Arrays: TypeAlias = RealArray | Sequence[RealArray]
Function: TypeAlias = Callable[..., Arrays]


class _Run:
    """One call of a function, on inputs of its own."""

    def __init__(
        self, name: str, func: Function, inputs: Arrays, create_graph: bool, strict: bool
    ) -> None:
        self._name, self._keeps, self._strict, self._given = name, create_graph, strict, inputs
        with enable_grad():
            self.inputs = [
                x.copy("K")
                if create_graph and x.requires_grad
                else x.detach().copy("K").requires_grad_()
                for x in listed(name, "inputs", inputs)
            ]
            self._result = func(*self.inputs)
        self.outputs = listed(name, "the function's results", self._result)

    def vectors(self, v: Arrays | None, like: Sequence[RealArray]) -> list[RealArray]:
        """`v`, checked. It may be left out for a single element."""
        if v is None and len(like) == like[0].size == 1:
            return [xp.ones_like(like[0])]
        found = [] if v is None else listed(self._name, "v", v)
        if (shapes := [x.shape for x in found]) != (wanted := [x.shape for x in like]):
            raise RuntimeError(f"{self._name}: v must have the shapes {wanted}, not {shapes}.")
        return found

    def pulled(
        self,
        outputs: Sequence[RealArray],
        weights: Sequence[RealArray],
        inputs: Sequence[RealArray],
        again: bool = False,
    ) -> list[RealArray]:
        """The inputs' gradients. They are differentiable if that is asked, or needed `again`."""
        used = [i for i, y in enumerate(outputs) if y.requires_grad]
        pairs = [outputs[i] for i in used], [weights[i] for i in used]
        found = gradients(*pairs, inputs, True, again or self._keeps)
        for number, grad in enumerate(found):
            if self._strict and (grad is None or len(used) < len(outputs)):
                raise RuntimeError(
                    f"{self._name}: a result, or its derivative, is independent of input {number}. "
                    "With strict=False that gives zeros."
                )
        return [xp.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]

    def pushed(self, outputs: Sequence[RealArray], v: Arrays | None) -> list[RealArray]:
        """How the outputs change along `v`: the gradient of a gradient, by its weights."""
        weights = [xp.zeros(y.shape, y.dtype, device=y.device, requires_grad=True) for y in outputs]
        pulled = self.pulled(outputs, weights, self.inputs, again=True)
        return self.pulled(pulled, self.vectors(v, self.inputs), weights)

    def slopes(self) -> list[RealArray]:
        """The differentiable gradient of a function with a single value."""
        if len(self.outputs) != 1 or self.outputs[0].size != 1:
            shapes = [y.shape for y in self.outputs]
            raise RuntimeError(f"{self._name}: the function must give one element, not {shapes}.")
        return self.pulled(self.outputs, self.vectors(None, self.outputs), self.inputs, again=True)

    def blocks(self, y: RealArray) -> Any:
        """The Jacobian of one array for each input."""
        rows, places = [], xp.arange(y.size, device=y.device).reshape(y.shape)
        for i in range(y.size):
            rows.append(self.pulled([y], [(places == i).astype(y.dtype)], self.inputs))
        with switched(grad_enabled=self._keeps):
            return self.like_inputs(
                [
                    xp.stack([row[k] for row in rows]).reshape(y.shape + x.shape)
                    if rows
                    else xp.zeros(y.shape + x.shape, x.dtype, device=x.device)
                    for k, x in enumerate(self.inputs)
                ]
            )

    def like_inputs(self, values: Sequence[Any]) -> Any:
        """One value or a tuple, as the inputs were given."""
        return values[0] if isinstance(self._given, RealArray) else tuple(values)

    def like_outputs(self, values: Sequence[Any]) -> Any:
        """One value or a tuple, as the function returned."""
        return values[0] if isinstance(self._result, RealArray) else tuple(values)

    def value(self) -> Any:
        """What the function returned."""
        return self.like_outputs([y if self._keeps else y.detach() for y in self.outputs])


def vjp(
    func: Function,
    inputs: Arrays,
    v: Arrays | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The function's value, and `v` times its Jacobian."""
    run = _Run("vjp", func, inputs, create_graph, strict)
    found = run.pulled(run.outputs, run.vectors(v, run.outputs), run.inputs)
    return run.value(), run.like_inputs(found)


def jvp(
    func: Function,
    inputs: Arrays,
    v: Arrays | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The function's value, and its Jacobian times `v`. It takes two backward passes."""
    run = _Run("jvp", func, inputs, create_graph, strict)
    return run.value(), run.like_outputs(run.pushed(run.outputs, v))


def jacobian(
    func: Function,
    inputs: Arrays,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: Literal["reverse-mode", "forward-mode"] = "reverse-mode",
) -> Any:
    """For each output and input, an array with the output's axes and then the input's.

    It takes a backward pass for each element of the outputs, whatever the last two options say.

    >>> ka.autograd.functional.jacobian(lambda x: x * x, ka.asarray([1.0, 2.0])).tolist()
    [[2.0, 0.0], [0.0, 4.0]]
    """
    run = _Run("jacobian", func, inputs, create_graph, strict)
    return run.like_outputs([run.blocks(y) for y in run.outputs])


def hessian(
    func: Function,
    inputs: Arrays,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: Literal["reverse-mode", "forward-mode"] = "reverse-mode",
) -> Any:
    """The Jacobian of the gradient of a function with a single value."""
    run = _Run("hessian", func, inputs, create_graph, strict)
    return run.like_inputs([run.blocks(slope) for slope in run.slopes()])


def vhp(
    func: Function,
    inputs: Arrays,
    v: Arrays | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The function's single value, and `v` times its Hessian."""
    run = _Run("vhp", func, inputs, create_graph, strict)
    found = run.pulled(run.slopes(), run.vectors(v, run.inputs), run.inputs)
    return run.value(), run.like_inputs(found)


def hvp(
    func: Function,
    inputs: Arrays,
    v: Arrays | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The function's single value, and its Hessian times `v`. `vhp` is quicker."""
    run = _Run("hvp", func, inputs, create_graph, strict)
    return run.value(), run.like_inputs(run.pushed(run.slopes(), v))
