"""RNN, GRU and LSTM. The usual settings run as the library's layers do, a launch for each step."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import kelparray as ka

from ..._array import RealArray
from ...nn import _recurrence, functional as F
from .._table import Flag, operator
from . import activations as unary
from .shapes import reversed_within
from .shared import like, wide

Activation: TypeAlias = Callable[[RealArray], RealArray]
Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
Names: TypeAlias = list[str] | None
Floats: TypeAlias = list[float] | None


def _affine(x: RealArray, alpha: float = 1.0, beta: float = 0.0) -> RealArray:
    return x * alpha + beta


def _scaled_tanh(x: RealArray, alpha: float = 1.0, beta: float = 1.0) -> RealArray:
    return ka.tanh(x * beta) * alpha


_FUNCTIONS: dict[str, Callable[..., RealArray]] = {
    "relu": lambda x: F.relu(x),
    "tanh": lambda x: ka.tanh(x),
    "sigmoid": lambda x: F.sigmoid(x),
    "softsign": lambda x: F.softsign(x),
    "softplus": lambda x: F.softplus(x),
    "affine": _affine,
    "scaledtanh": _scaled_tanh,
    "leakyrelu": unary.leaky_relu,
    "thresholdedrelu": unary.thresholded_relu,
    "hardsigmoid": unary.hard_sigmoid,
    "elu": unary.elu,
}


class _Kind(NamedTuple):
    """A cell: the library's own, its usual activations, and ONNX's gates in the library's order."""

    cell: _recurrence.Cell
    usual: list[str]
    order: list[int]


_RNN = _Kind(_recurrence.RNN_CELLS["tanh"], ["tanh"], [0])
_GRU = _Kind(_recurrence.GRU_CELL, ["sigmoid", "tanh"], [1, 0, 2])
_LSTM = _Kind(_recurrence.LSTM_CELL, ["sigmoid", "tanh", "tanh"], [0, 2, 3, 1])


class _Pass(NamedTuple):
    """What a step of one direction needs. `squash` has the activations."""

    weight: RealArray
    bias: RealArray | None
    squash: list[Activation]
    direction: int


Step: TypeAlias = Callable[..., list[RealArray]]


def known_activations(attributes: Mapping[str, Any]) -> str | None:
    """The objection to an activation that is not in the standard."""
    unknown = [x for x in attributes.get("activations", ()) if x.lower() not in _FUNCTIONS]
    return f"with the activation {unknown[0]}" if unknown else None


def _activations(names: list[str], alphas: Floats, betas: Floats) -> list[Activation]:
    """The lists have numbers only for those activations that take them."""
    left = {"alpha": list(alphas or ()), "beta": list(betas or ())}
    found: list[Activation] = []
    for function in (_FUNCTIONS[name] for name in names):
        takes = inspect.signature(function).parameters
        numbers = {key: values.pop(0) for key, values in left.items() if key in takes and values}
        found.append(functools.partial(function, **numbers))
    return found


def _stepped(
    step: Step, how: _Pass, inputs: RealArray, states: list[RealArray], lengths: RealArray | None
) -> list[RealArray]:
    outputs = []
    for t in range(len(inputs)):
        new = step(how, inputs[t], *states)
        outputs.append(new[0])
        if lengths is not None:
            live = lengths[:, None] > t
            outputs[-1] = ka.where(live, new[0], 0)
            new = [ka.where(live, a, b) for a, b in zip(new, states, strict=True)]
        states = new
    if lengths is not None:
        states = [ka.where(lengths[:, None] > 0, x, 0) for x in states]
    return [ka.stack(outputs), *states]


def _recur(
    kind: _Kind,
    step: Step,
    plain: bool,
    arrays: Sequence[Any],
    starts: Sequence[RealArray | None],
    direction: Direction,
    layout: int,
    functions: tuple[Names, Floats, Floats],
) -> tuple[RealArray, ...]:
    """Every output and the last states. But for its activations, a `plain` cell is the usual."""
    x, w, r, b, lengths = arrays
    given, each = x, len(kind.usual)
    if layout:
        x, starts = x.swapaxes(0, 1), [s if s is None else s.swapaxes(0, 1) for s in starts]
    names = [name.lower() for name in functions[0] or kind.usual * len(w)]
    squash, size, passes = _activations(names, *functions[1:]), r.shape[-1], []
    for d in range(1 + (direction == "bidirectional")):
        back, own = d == 1 or direction == "reverse", slice(d * each, (d + 1) * each)
        biases = [None, None] if b is None else ka.split(b[d], 2)
        states = [s if s is None else s[d] for s in starts]
        if plain and lengths is None and names[own] == kind.usual:
            weights = [
                v if v is None else ka.concat([v[k * size : (k + 1) * size] for k in kind.order])
                for v in (w[d], r[d], *biases)
            ]
            passes.append(_recurrence.recur(kind.cell, x, states, weights, back))
            continue

        def turned(y: RealArray, back: bool = back) -> RealArray:
            return y if not back else y[::-1] if lengths is None else reversed_within(y, lengths, 0)

        first, second = (v if v is None else wide(v) for v in biases)
        inputs = F.linear(wide(turned(x)), wide(w[d]), first)
        zeros = ka.zeros((x.shape[1], size), inputs.dtype)
        filled = [zeros if s is None else wide(s) for s in states]
        y, *last = _stepped(
            step, _Pass(wide(r[d]), second, squash[own], d), inputs, filled, lengths
        )
        passes.append([turned(y), *last])
    ys, *lasts = zip(*passes, strict=True)
    y = ka.stack(ys, axis=1)
    ends = (ka.stack(last, axis=layout) for last in lasts)
    return tuple(like(z, given) for z in (y.transpose(2, 0, 1, 3) if layout else y, *ends))


def _within(x: RealArray, clip: float | None) -> RealArray:
    return x if clip is None else ka.clip(x, -clip, clip)


@operator("RNN", gives=2, check=known_activations)
def rnn(
    x: RealArray,
    w: RealArray,
    r: RealArray,
    b: RealArray | None = None,
    lengths: RealArray | None = None,
    h: RealArray | None = None,
    *,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    activations: Names = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: Flag = 0,
) -> tuple[RealArray, ...]:
    """A plain recurrent layer."""

    def step(how: _Pass, given: RealArray, h: RealArray) -> list[RealArray]:
        return [how.squash[0](_within(given + F.linear(h, how.weight, how.bias), clip))]

    functions = activations, activation_alpha, activation_beta
    return _recur(
        _RNN, step, clip is None, (x, w, r, b, lengths), [h], direction, layout, functions
    )


@operator("GRU", gives=2, check=known_activations)
def gru(
    x: RealArray,
    w: RealArray,
    r: RealArray,
    b: RealArray | None = None,
    lengths: RealArray | None = None,
    h: RealArray | None = None,
    *,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    activations: Names = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: Flag = 0,
    linear_before_reset: int = 0,
) -> tuple[RealArray, ...]:
    """A layer of gated recurrent units."""

    def step(how: _Pass, given: RealArray, h: RealArray) -> list[RealArray]:
        def recalled(state: RealArray, rows: slice) -> RealArray:
            return F.linear(state, how.weight[rows], None if how.bias is None else how.bias[rows])

        gates, rest = slice(2 * h.shape[1]), slice(2 * h.shape[1], None)
        opened = how.squash[0](_within(given[:, gates] + recalled(h, gates), clip))
        update, reset = ka.split(opened, 2, axis=1)
        old = reset * recalled(h, rest) if linear_before_reset else recalled(reset * h, rest)
        new = how.squash[1](_within(given[:, rest] + old, clip))
        return [new + update * (h - new)]

    plain = clip is None and bool(linear_before_reset)
    functions = activations, activation_alpha, activation_beta
    return _recur(_GRU, step, plain, (x, w, r, b, lengths), [h], direction, layout, functions)


@operator("LSTM", gives=3, check=known_activations)
def lstm(
    x: RealArray,
    w: RealArray,
    r: RealArray,
    b: RealArray | None = None,
    lengths: RealArray | None = None,
    h: RealArray | None = None,
    c: RealArray | None = None,
    peepholes: RealArray | None = None,
    *,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    activations: Names = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    input_forget: Flag = 0,
    layout: Flag = 0,
) -> tuple[RealArray, ...]:
    """A layer of long short-term memory."""

    def step(how: _Pass, given: RealArray, h: RealArray, c: RealArray) -> list[RealArray]:
        sums = ka.split(given + F.linear(h, how.weight, how.bias), 4, axis=1)

        def gate(k: int, cell: RealArray) -> RealArray:
            if peepholes is None:
                return how.squash[0](_within(sums[k], clip))
            peep = peepholes[how.direction].reshape(3, -1)[k]
            return how.squash[0](_within(sums[k] + peep * cell, clip))

        admit = gate(0, c)
        keep = 1 - admit if input_forget else gate(2, c)
        c = keep * c + admit * how.squash[1](_within(sums[3], clip))
        return [gate(1, c) * how.squash[2](c), c]

    plain = clip is None and peepholes is None and not input_forget
    functions = activations, activation_alpha, activation_beta
    return _recur(_LSTM, step, plain, (x, w, r, b, lengths), [h, c], direction, layout, functions)
