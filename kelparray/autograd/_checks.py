"""Checking gradients against finite differences."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _ops as xp
from .._array import RealArray, enable_grad, gradients
from .._core import FLOAT32, FLOAT64, is_complex, is_inexact, is_widened
from .._runtime import switched, transfer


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
    GradcheckError, or gives False without `raise_exception`. Keep the inputs small. A complex
    number counts as two real ones.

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
        arrays = [x for x in results if isinstance(x, RealArray) and is_inexact(x.dtype)]
        return [xp.stack([x.real, x.imag], -1) if is_complex(x.dtype) else x for x in arrays]

    with enable_grad():
        outputs = evaluate()
    if not outputs:
        raise ValueError("gradcheck: the function returned no float RealArray.")
    dtypes = {np.finfo(x.dtype).dtype for x in (*varied.values(), *outputs)}
    if any(map(is_widened, dtypes)):
        raise TypeError("gradcheck: float16 and bfloat16 are too coarse. Use float64 or float32.")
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
        place = [int(i) for i in np.unravel_index(column, _reals(x).shape)]
        repeats = np.array_equal(values(), values(), equal_nan=True)
        raise GradcheckError(
            f"gradcheck: for output {output} at {list(element)} and input {index} at {place}, "
            f"backward gives {found[row, column]:.6g} and finite differences give "
            f"{expected[row, column]:.6g}. {wrong.sum()} of {wrong.size} derivatives differ."
            + ("" if repeats else " The function is random: call ka.manual_seed() inside it.")
        )
    return True


def _jacobians(outputs: Sequence[RealArray], inputs: Sequence[RealArray]) -> list[np.ndarray]:
    """For each input, what backward gives: a row for each element of the outputs."""
    jacobians = [np.zeros((sum(y.size for y in outputs), _reals(x).size)) for x in inputs]
    elements = ((y, element) for y in outputs for element in np.ndindex(y.shape))
    for row, (y, element) in enumerate(elements):
        if not y.requires_grad:
            continue
        chosen = np.zeros(y.shape, y.dtype)
        chosen[element] = 1
        grads = gradients([y], [xp.asarray(chosen, device=y.device)], inputs, True, False)
        for found, jacobian in zip(grads, jacobians, strict=True):
            if found is not None:
                jacobian[row] = _reals(found).ravel()
    return jacobians


def _reals(x: RealArray) -> np.ndarray:
    """A copy on the host, with a last axis for the two parts of complex numbers."""
    values = x.numpy()
    return np.stack([values.real, values.imag], -1) if is_complex(x.dtype) else values


def _differences(
    values: Callable[[], np.ndarray], x: RealArray, eps: float, rows: int
) -> np.ndarray:
    """The same matrix from central differences. `x` changes in place, so it may be a parameter."""
    original = x.numpy()
    units = (1, 1j) if is_complex(x.dtype) else (1,)
    jacobian = np.zeros((rows, x.size * len(units)))
    try:
        for column, (element, unit) in enumerate(itertools.product(np.ndindex(x.shape), units)):
            ends = []
            for step in (eps, -eps):
                moved = original.copy()
                moved[element] += step * unit
                transfer.write(x, moved)
                ends.append((complex(moved[element]), values()))
            (right, above), (left, below) = ends
            if right == left:
                raise ValueError(
                    f"gradcheck: eps={eps} is too small to change {x.dtype} {original[element]}."
                )
            jacobian[:, column] = (above - below) / abs(right - left)
    finally:
        transfer.write(x, original)
    return jacobian


def gradgradcheck(
    func: Callable[..., object],
    inputs: RealArray | Sequence[object],
    grad_outputs: RealArray | Sequence[RealArray] | None = None,
    *,
    eps: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    raise_exception: bool = True,
) -> bool:
    """`gradcheck` of the gradients of `func`, by its inputs and by `grad_outputs`.

    Those are random by default, and draw nothing from the global stream.

    >>> ka.autograd.gradgradcheck(ka.tanh, ka.asarray([0.5, 1.0], requires_grad=True))
    True
    """
    args = list(inputs) if isinstance(inputs, (tuple, list)) else [inputs]

    def tracked(values: object) -> list[RealArray]:
        values = values if isinstance(values, (tuple, list)) else [values]
        return [x for x in values if isinstance(x, RealArray) and x.requires_grad]

    if grad_outputs is None:
        rng, weights = np.random.default_rng(0), []
        with enable_grad():
            for y in tracked(func(*args)):
                real, imag = rng.uniform(-1, 1, (2, *y.shape))
                values = np.asarray(real + 1j * imag if is_complex(y.dtype) else real, y.dtype)
                weights.append(xp.asarray(values, device=y.device, requires_grad=True))
    else:
        weights = [grad_outputs] if isinstance(grad_outputs, RealArray) else list(grad_outputs)

    def first_order(*given: Any) -> list[RealArray | None]:
        own = given[: len(args)]
        with enable_grad():
            return gradients(tracked(func(*own)), given[len(args) :], tracked(own), True, True)

    options = {"eps": eps, "atol": atol, "rtol": rtol}
    return gradcheck(first_order, [*args, *weights], **options, raise_exception=raise_exception)
