"""Limited-memory BFGS. Vectors stay on the device, and a few numbers steer it from the host."""

from __future__ import annotations

import functools
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsFloat, TypeVar

import numpy as np

from .. import _ops as xp
from .._array import RealArray, _residency, enable_grad, fused, fused_reduce, no_grad
from .._core import (
    CaptureError,
    DType,
    RealNumber,
    ResidencyError,
    Shape,
    Symbol,
    computed_as,
    copy_of,
    functions as fn,
    state as modes,
)
from .._runtime import dispatch_runs, refuse_replay
from . import _curvature as curvature
from ._line_search import Point, strong_wolfe
from ._optimizer import Group, Optimizer

Loss = TypeVar("Loss", bound=SupportsFloat)

_LEAST_CURVATURE = 1e-10  # A pair with less would make the estimate singular or indefinite.
_VECTORS = ("d", "prev_flat_grad")


@fused_reduce
def _lbfgs_point(grad: Symbol, d: Symbol, before: Symbol) -> tuple[Symbol, ...]:
    change = grad - before
    sums = [fn.over("sum", value) for value in (grad * d, change * d, change * change)]
    return sums[0], fn.over("max", abs(grad)), *sums[1:]


@fused_reduce
def _lbfgs_line(grad: Symbol, d: Symbol) -> tuple[Symbol, ...]:
    return fn.over("sum", grad * d), fn.over("max", abs(d)), fn.over("sum", abs(grad))


@fused
def _lbfgs_move(x: Symbol, d: Symbol, t: Symbol) -> Symbol:
    return x + t * d


def _copy_each(pairs: Iterable[tuple[RealArray, RealArray]]) -> None:
    """Copy each first array to its second. Small ones share launches."""
    runs: dict[DType, list[tuple[list[RealArray], list[RealArray]]]] = {}
    for source, target in pairs:
        if source.dtype != target.dtype:
            target[...] = source
        elif source.size:
            runs.setdefault(source.dtype, []).append(([source], [target]))
    for dtype, own in runs.items():
        dispatch_runs(copy_of(dtype), own, (), "LBFGS")


class _Problem:
    """The parameters as one vector, and the closure as a function of it, during one `step`."""

    def __init__(self, params: list[RealArray], closure: Callable[[], Any], dtype: DType) -> None:
        self.params, self.closure, self.dtype = params, closure, dtype
        self.device, self.evaluations = params[0].device, 0
        self.ends = [0, *itertools.accumulate(p.size for p in params)]

    def _pieces(self, vector: RealArray) -> list[RealArray]:
        spans = zip(self.params, itertools.pairwise(self.ends), strict=True)
        return [vector[start:stop].reshape(p.shape) for p, (start, stop) in spans]

    def joined(self, arrays: Sequence[RealArray | None]) -> RealArray:
        make = xp.zeros if any(x is None for x in arrays) else xp.empty
        vector = make(self.ends[-1], self.dtype, device=self.device)
        pairs = zip(arrays, self._pieces(vector), strict=True)
        _copy_each((x, piece) for x, piece in pairs if x is not None)
        return vector

    def move(self, origin: RealArray, d: RealArray, t: float) -> None:
        _copy_each(zip(self._pieces(_lbfgs_move(origin, d, t)), self.params, strict=True))

    def call(self) -> Any:
        self.evaluations += 1
        with enable_grad():
            loss = self.closure()
        if not isinstance(loss, numbers.Real) and getattr(loss, "size", None) != 1:
            found = f"shape {loss.shape}" if hasattr(loss, "shape") else repr(loss)
            raise TypeError(f"LBFGS: the closure must return the loss, one number, not {found}.")
        return loss

    def point(self, loss: Any, t: float, d: RealArray | None, before: RealArray | None) -> Point:
        """What the last call found. The loss and the sums come back in one read."""
        grad = self.joined([p.grad for p in self.params])
        beside = isinstance(loss, RealArray) and loss._bank is grad._bank
        dtype = np.promote_types(self.dtype, loss.dtype) if beside else self.dtype
        found = xp.empty(4 + beside, dtype, device=self.device)
        line = (grad, grad) if d is None else (d, before)
        _lbfgs_point(grad, *line, axes=(0,), out=[found[i, ...] for i in range(4)])
        if beside:
            found[4] = loss.reshape(())
        values = found.tolist()
        value = values.pop() if beside else float(loss.item() if hasattr(loss, "item") else loss)
        return Point(t, value, grad, *values)

    def at(self, origin: RealArray, d: RealArray, before: RealArray, t: float) -> Point:
        self.move(origin, d, t)
        return self.point(self.call(), t, d, before)


class LBFGS(Optimizer):
    """Limited-memory BFGS, for smooth losses of the whole data set. It takes one group.

    Each `step(closure)` runs up to `max_iter` iterations and about `max_eval` calls of the closure.
    It ends early if no element of the gradient is above `tolerance_grad`, or if the loss or the
    parameters change by less than `tolerance_change`. `line_search_fn` is None or "strong_wolfe".

    >>> w = nn.Parameter(ka.asarray([0.0, 0.0]))
    >>> optimizer = optim.LBFGS([w], line_search_fn="strong_wolfe")
    >>> def closure():
    ...     optimizer.zero_grad()
    ...     loss = (w[0] - 1) ** 2 + 10 * (w[1] - 2) ** 2
    ...     loss.backward()
    ...     return loss
    >>> first_loss = optimizer.step(closure)
    >>> [round(value, 3) for value in w.tolist()]
    [1.0, 2.0]
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: RealNumber = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: RealNumber = 1e-7,
        tolerance_change: RealNumber = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if max_eval is None and isinstance(max_iter, numbers.Real):
            max_eval = max_iter * 5 // 4
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Set the one group that this optimizer can have."""
        if self.param_groups:
            raise ValueError("LBFGS takes one group of parameters, since it moves them as one.")
        super().add_param_group(param_group)

    def _check_group(self, group: Group) -> None:
        if not group["params"]:
            raise ValueError("LBFGS: there are no parameters.")
        for name in ("lr", "tolerance_grad", "tolerance_change", "max_iter", "max_eval"):
            value = group[name]
            if not isinstance(value, numbers.Real):
                raise TypeError(f"LBFGS: {name} must be a number, not {value!r}.")
            if math.isnan(value) or (float(value) < 0 and not name.startswith("tolerance")):
                raise ValueError(f"LBFGS: {name} must be 0 or more, not {value}.")
        if not isinstance(size := group["history_size"], numbers.Integral) or int(size) < 1:
            raise ValueError(f"LBFGS: history_size must be an integer, 1 or more, not {size!r}.")
        if (search := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise ValueError(f'LBFGS: line_search_fn is None or "strong_wolfe", not {search!r}.')

    def _dtype(self) -> DType:
        return computed_as(np.result_type(*{p.dtype for p in self._parameters()}))

    def step(self, closure: Callable[[], Loss]) -> Loss:  # type: ignore[override]
        """Iterate, and return the first loss. `closure` sets the gradients and returns a loss."""
        if not callable(closure):
            raise TypeError(
                "LBFGS: step needs a closure that calls zero_grad() and backward(), and returns "
                f"the loss, not {type(closure).__name__}."
            )
        (group,) = self.param_groups
        self._check_group(group)
        params = group["params"]
        if modes.listener.recording and not params[0]._bank.is_host:
            raise CaptureError(
                f"LBFGS.step reads the loss to decide what to do next, so {modes.listener.name} "
                "cannot be captured. Capture the closure instead, and pass that to step()."
            )
        refuse_replay("steps an LBFGS, which decides as it goes. Capture its closure instead")
        if len(places := {str(p.device) for p in params}) > 1:
            raise ResidencyError(
                f"LBFGS: the parameters are on {' and '.join(sorted(places))}. "
                "Move them to one device."
            )
        state, problem = self.state[params[0]], _Problem(params, closure, self._dtype())
        # A parameter that is a slice of another array moves alone, so its state follows here.
        arrays = [x for x in state.values() if isinstance(x, RealArray)]
        if strays := [x for x in arrays if x._bank is not params[0]._bank]:
            _residency.move(strays, params[0]._bank)
        state.setdefault("n_iter", 0)
        if state.get("history_size") != group["history_size"]:
            curvature.forget(state, int(group["history_size"]))
        try:
            with no_grad():
                loss = problem.call()
                point = problem.point(loss, state.get("t", 0.0), *map(state.get, _VECTORS))
                self._iterate(problem, point, state, group)
        finally:
            state["func_evals"] = state.get("func_evals", 0) + problem.evaluations
        return loss

    def _iterate(
        self, problem: _Problem, point: Point, state: dict[str, Any], group: Group
    ) -> None:
        least = group["tolerance_change"]
        for iteration in itertools.count(1):
            if iteration > group["max_iter"] or point.steepest <= group["tolerance_grad"]:
                return
            start, reach, t = self._aim(problem, point, state, float(group["lr"]))
            if start.slope > -least:
                return
            origin, d = problem.joined(problem.params), state["d"]
            evaluate = functools.partial(problem.at, origin, d, start.grad)
            if group["line_search_fn"]:
                left = int(min(group["max_eval"], 2**31)) - problem.evaluations
                point = strong_wolfe(evaluate, start, t, reach, left)
                state["t"] = point.t
                problem.move(origin, d, point.t)
            elif iteration + 1 > group["max_iter"]:
                return problem.move(origin, d, t)  # The next step evaluates here, on its own data.
            else:
                point = evaluate(t)
            stalled = abs(point.t) * reach <= least or abs(point.loss - start.loss) < least
            if stalled or problem.evaluations >= group["max_eval"]:
                return

    def _aim(
        self, problem: _Problem, point: Point, state: dict[str, Any], lr: float
    ) -> tuple[Point, float, float]:
        """Learn from the last step, and choose a line: its start, `d`'s reach and a first step."""
        first, bend = "d" not in state, point.t * point.slope_change
        if not first and bend > _LEAST_CURVATURE and point.squared_change > 0:
            before = state["prev_flat_grad"]
            curvature.remember(state, state["d"], point.t, point.grad, before, 1 / bend)
            state["H_diag"] = bend / point.squared_change
        d = curvature.direction(state, point.grad)
        found = xp.empty(3, problem.dtype, device=problem.device)
        _lbfgs_line(point.grad, d, axes=(0,), out=[found[i, ...] for i in range(3)])
        slope, reach, total = found.tolist()
        t = lr / max(total, 1.0) if first else lr
        state.update(d=d, t=t, prev_flat_grad=point.grad, prev_loss=point.loss)
        state["n_iter"] += 1
        return Point(0.0, point.loss, point.grad, slope, point.steepest, 0.0, 0.0), reach, t

    def _state_dtype(self, parameter: RealArray, saved: RealArray | np.ndarray) -> DType:
        return self._dtype()

    def _state_mismatches(self, parameter: RealArray, values: Mapping[str, Any]) -> list[str]:
        if "d" not in values:
            return []
        size, listed = sum(p.size for p in self._parameters()), _is_pytorchs(values)
        needed = ["t", "H_diag", "n_iter", *_VECTORS]
        needed += ["old_stps", "ro"] if listed else ["pairs", "history_size"]
        needed += curvature.ARRAYS if values.get("pairs") else ()
        if missing := [name for name in needed if name not in values]:
            return [f"missing keys {missing}"]
        arrays: list[tuple[str, Any, Shape]] = [(name, values[name], (size,)) for name in _VECTORS]
        if listed:
            arrays += [(name, x, (size,)) for name in curvature.ARRAYS[:2] for x in values[name]]
        elif values["pairs"]:
            rows = max(len(values["inverse"]), min(values["pairs"], values["history_size"]))
            widths = zip(curvature.ARRAYS, (size, size, rows), strict=True)
            arrays += [(name, values[name], (rows, width)) for name, width in widths]
        return [
            f"{name} must be an array of shape {shape}, not {type(x).__name__} {np.shape(x)}"
            for name, x, shape in arrays
            if not isinstance(x, (RealArray, np.ndarray)) or x.shape != shape
        ]

    def _load(self, state_dict: Mapping[str, Any]) -> None:
        number, first, saved = self._saved_states(state_dict)[0]
        if not _is_pytorchs(saved):
            return super()._load(state_dict)
        own = {name: saved[name] for name in ("n_iter", "func_evals", *_VECTORS) if name in saved}
        curvature.forget(own, state_dict["param_groups"][0]["history_size"])
        own.update(t=float(saved["t"]), H_diag=float(saved["H_diag"]))
        for *pair, rho in zip(saved["old_stps"], saved["old_dirs"], saved["ro"], strict=True):
            step, change = (xp.asarray(x, self._dtype(), device=first.device) for x in pair)
            curvature.remember(own, step, 1.0, change, 0.0, float(rho))
        return super()._load({**state_dict, "state": {number: own}})


def _is_pytorchs(values: Mapping[str, Any]) -> bool:
    """PyTorch keeps the history as lists of vectors."""
    return isinstance(values.get("old_dirs"), list)
