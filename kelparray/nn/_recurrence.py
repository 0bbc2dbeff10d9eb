"""One direction of one recurrent layer, as a single node of the graph.

Only what depends on the previous step is inside the time loop: one product a step, forward and
backward, which is finished by the gates' arithmetic. The input's product and the weights' gradients
are one product each.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from .._array import Fused, RealArray, fused, needs_grad, new_array, record, rederived
from .._core import (
    DType,
    Recurrence,
    Shape,
    Symbol,
    dense_layout,
    functions as fn,
    input_of,
    result_of,
    symbol,
)
from .._ops import product, split, stack, unstack
from .._runtime import dispatch
from ._linear import linear, product_into, transposed
from ._parameter import MaybeArray
from ._shared import as_rows, bare, bare_reshaped, copied, summed, wide


def _total(*grads: Symbol | None) -> Symbol:
    """The sum of those Symbols that are there."""
    first, *rest = [wide(grad) for grad in grads if grad is not None] or [fn.symbol(0)]
    return sum(rest, first)


def _lstm_step(products: Sequence[Symbol], *args: Symbol, keeps: bool) -> tuple[Symbol, ...]:
    """From the state's four gates, the input's four and the cell: the new state, and the gates."""
    i, f, g, o = (wide(a) + b for a, b in zip(args[:4], products, strict=True))
    i, f, g, o = fn.logistic(i), fn.logistic(f), fn.tanh(g), fn.logistic(o)
    cell = f * args[4] + i * g
    return (o * fn.tanh(cell), cell, i, f, g, o) if keeps else (o * fn.tanh(cell), cell)


@fused
def _lstm_step_backward(
    from_output: Symbol | None, from_hidden: Symbol | None, from_cell: Symbol | None, *kept: Symbol
) -> tuple[Symbol, ...]:
    """The gradients of the previous cell and of the four gates."""
    i, f, g, o, previous = map(wide, kept)
    squashed = fn.tanh(f * previous + i * g)
    hidden = _total(from_output, from_hidden)
    cell = _total(from_cell, hidden * o * (1 - squashed * squashed))
    return (
        cell * f,
        cell * g * i * (1 - i),
        cell * previous * f * (1 - f),
        cell * i * (1 - g * g),
        hidden * squashed * o * (1 - o),
    )


def _gru_step(products: Sequence[Symbol], *args: Symbol, keeps: bool) -> tuple[Symbol, ...]:
    """From the state's three gates, the input's three, the third's bias if there is one, and the
    state: the new state, and the gates."""
    reset, update, recalled, _ = map(wide, products)
    input_reset, input_update, input_new, *bias, previous = map(wide, args)
    recalled = sum(bias, recalled)
    reset, update = fn.logistic(input_reset + reset), fn.logistic(input_update + update)
    new = fn.tanh(input_new + reset * recalled)
    hidden = new + update * (previous - new)
    return (hidden, reset, update, new, recalled) if keeps else (hidden,)


@fused
def _gru_step_backward(
    from_output: Symbol | None, from_hidden: Symbol | None, *kept: Symbol
) -> tuple[Symbol, ...]:
    """The gradients of the previous state, directly, and of the input's and the state's gates."""
    reset, update, new, recalled, previous = map(wide, kept)
    hidden = _total(from_output, from_hidden)
    of_new = hidden * (1 - update) * (1 - new * new)
    of_reset = of_new * recalled * reset * (1 - reset)
    of_update = hidden * (previous - new) * update * (1 - update)
    return hidden * update, of_reset, of_update, of_new, of_reset, of_update, of_new * reset


class Cell(NamedTuple):
    """A kind of recurrence."""

    name: str
    gates: int
    states: int
    step: Callable[..., tuple[Symbol, ...]]
    step_backward: Fused

    @property
    def gated(self) -> bool:
        """Whether a step also reads its last state outside the product."""
        return self.gates > 1

    @property
    def width(self) -> int:
        """The gates of its Recurrence, and the values for each unit that are kept for backward."""
        return 4 if self.gated else 1


def _simple_cell(squash: Callable[[Symbol], Symbol], pull: Callable[..., Symbol]) -> Cell:
    """`pull` gives the gradient before `squash`, from the one after it and its result."""

    def step(products: Sequence[Symbol], *args: Symbol, keeps: bool) -> tuple[Symbol, ...]:
        return (squash(wide(args[0]) + products[0]),) * (1 + keeps)

    def backward(
        from_output: Symbol | None, from_hidden: Symbol | None, hidden: Symbol
    ) -> tuple[Symbol]:
        return (pull(_total(from_output, from_hidden), wide(hidden)),)

    return Cell("rnn", 1, 1, step, Fused(backward, "rnn_step_backward"))


LSTM_CELL = Cell("lstm", 4, 2, _lstm_step, _lstm_step_backward)
GRU_CELL = Cell("gru", 3, 1, _gru_step, _gru_step_backward)
RNN_CELLS = {
    "tanh": _simple_cell(fn.tanh, lambda grad, y: grad * (1 - y * y)),
    "relu": _simple_cell(fn.relu, lambda grad, y: fn.where(y > 0, grad, 0)),
}


def _finished(dtype: DType, gates: int, results: Sequence[Symbol]) -> Recurrence:
    return Recurrence(gates, tuple(x.astype(dtype).expr for x in results))


@lru_cache(maxsize=64)
def _forward_step(cell: Cell, dtype: DType, inputs: int, keeps: bool) -> Recurrence:
    products = [symbol(result_of(k, dtype)) for k in range(cell.width)]
    args = [symbol(input_of(2 + i, dtype)) for i in range(inputs)]
    return _finished(dtype, cell.width, cell.step(products, *args, keeps=keeps))


@lru_cache(maxsize=64)
def _backward_step(cell: Cell, dtype: DType, from_output: bool) -> Recurrence:
    """Its inputs are any from the output, what the step before passed on directly, and the kept."""
    count = from_output + 2 * cell.gated + cell.width
    args = [symbol(input_of(2 + i, dtype)) for i in range(count)]
    output = args.pop(0) if from_output else None
    carried, kept = [symbol(result_of(0, dtype)), *args[: cell.gated]], args[cell.gated :]
    if cell is GRU_CELL:
        carried = [wide(carried[0]) + carried[1]]
    return _finished(dtype, 1, cell.step_backward.body(output, *carried, *kept))


@fused
def _side_by_side(weight: Symbol, size: Symbol) -> Symbol:
    """Over (inputs, units, gates): the weights, and zero for a gate that the cell lacks."""
    return weight.at(fn.position(2) * size + fn.position(1), fn.position(0))


@fused
def _joint_bias(first: Symbol | None, second: Symbol, count: Symbol) -> Symbol:
    """The sum of two biases for the first `count` gate values, and then the first's alone."""
    return _total(first, fn.where(fn.position(0) < count, second, 0)).astype(second.dtype)


def _sliced(x: RealArray, parts: int = 1) -> list[list[RealArray]]:
    """For each step of (steps, batch, width), its matrix cut into `parts` side by side."""
    layout, storage = x._layout, x._storage
    (steps, batch, width), strides = layout.shape, layout.strides
    part = layout.with_axes((batch, width // parts), strides[1:])
    skips = [x._offset + k * (width // parts) * strides[2] for k in range(parts)]
    starts = [t * strides[0] for t in range(steps)]
    return [[RealArray(storage, part.at(s + k), s + k) for k in skips] for s in starts]


def _steps_from(history: RealArray, first: int) -> RealArray:
    """All of a history but one step, starting at `first`."""
    layout = history._layout
    offset = first * layout.strides[0]
    shorter = layout.with_axes((layout.shape[0] - 1, *layout.shape[1:]), layout.strides)
    return RealArray(history._storage, shorter.at(offset), offset)


def _empty(like: RealArray, *shape: int) -> RealArray:
    return new_array(like._bank, dense_layout(like.dtype, shape))


def recur(
    cell: Cell,
    x: RealArray,
    states: Sequence[RealArray | None],
    weights: Sequence[MaybeArray],
    reverse: bool,
) -> list[RealArray]:
    """Every step's output for `x` of (steps, batch, features), followed by the final states.

    `states` are matrices, or None for zeros. `weights` are the input's, the state's, and their
    two biases or None.
    """
    steps, batch, _ = shape = x.shape
    size = weights[1].shape[1]
    needs = needs_grad(x, *weights, *states)
    biases = [None if bias is None else bare(bias) for bias in weights[2:]]
    rows = as_rows(x)
    bias, inner_bias = biases[0], []
    if biases[1] is not None:  # Only a GRU's third gate needs its own.
        bias = _joint_bias.raw(*biases, 2 * size if cell is GRU_CELL else 4 * size)
        inner_bias = [biases[1][2 * size :]] if cell is GRU_CELL else []
    from_input = product(rows, transposed(weights[0]), bias)
    from_input = bare_reshaped(from_input, (steps, batch, cell.gates * size))
    recurrent = _side_by_side.raw(weights[1], size, shape=(size, size, cell.width))
    recurrent = bare_reshaped(recurrent, (size, size * cell.width))

    # Step t reads entry t + before of each history, and writes entry t + after.
    before, after = (1, 0) if reverse else (0, 1)
    times = range(steps)[::-1] if reverse else range(steps)
    histories = [_empty(x, steps + 1, batch, size) for _ in states]
    entries = [[matrix for (matrix,) in _sliced(history)] for history in histories]
    for history, start in zip(entries, states, strict=True):
        history[times[0] + before][...] = 0 if start is None else bare(start)
    kept = _empty(x, steps, batch, cell.width * size) if needs else None
    keeping = [[]] * steps if kept is None else _sliced(kept, cell.width)
    inputs = _sliced(from_input, cell.gates)
    op = _forward_step(cell, x.dtype, cell.gates + len(inner_bias) + cell.gated, bool(needs))
    for t in times:
        last = [entries[-1][t + before]] if cell.gated else []
        read = entries[0][t + before], recurrent, *inputs[t], *inner_bias, *last
        dispatch(op, read, [history[t + after] for history in entries] + keeping[t], (), cell.name)
    results = [_steps_from(histories[0], after)]
    results += [copied.raw(history[times[-1] + after]) for history in entries]
    if needs:
        previous = [_steps_from(history, before) for history in histories]

        def backward(*given: RealArray | None) -> list[RealArray | None]:
            return _backward(cell, needs, shape, times[::-1], *given[: -2 - cell.states])

        def second(*given: MaybeArray) -> list[RealArray | None]:
            rows, *own = given[1 + cell.states :]
            inputs = [rows.reshape(shape), *own[:2], *own[5:]]
            return rederived(partial(_plainly, cell, times), inputs, *given[: 1 + cell.states])

        # Only `second` reads the input for frozen weights, and it may be overwritten by then.
        rows = rows if needs[1] else copied.raw(rows)
        starts = [history[times[0] + before] for history in entries]
        saved = (rows, *weights[:2], kept, previous[0], previous[-1], *weights[2:], *starts)
        places = (0, *[None] * 7, 5, 6)[: len(saved)]
        record(cell.name, results, (x, *weights, *states), backward, saved, second, places)
    return results


@fused
def _plain_step(*args: Symbol, cell: Cell) -> tuple[Symbol, ...]:
    """From the state's gates with their biases, the input's, and the last state."""
    products = (*args[: cell.gates], args[0])[: cell.width]
    found = cell.step(products, *args[cell.gates :], keeps=False)
    return tuple(x.astype(args[0].dtype) for x in found)


def _plainly(cell: Cell, times: range, x: RealArray, *arrays: MaybeArray) -> list[RealArray]:
    """`recur` in differentiable steps."""
    input_weight, state_weight, input_bias, state_bias, *states = arrays
    outputs, from_input = {}, unstack(linear(x, input_weight, input_bias))
    for t in times:
        sides = linear(states[0], state_weight, state_bias), from_input[t]
        gates = [gate for side in sides for gate in split(side, cell.gates, -1)]
        found = _plain_step(*gates, states[-1], cell=cell)
        states = list(found) if cell.states > 1 else [found]
        outputs[t] = states[0]
    return [stack([outputs[t] for t in sorted(times)]), *states]


def _backward(
    cell: Cell, needs: Sequence[bool], shape: Shape, times: range, *given: MaybeArray
) -> list[RealArray | None]:
    from_output, *carried = given[: 1 + cell.states]
    rows, input_weight, state_weight, kept, hiddens, last_states = given[1 + cell.states :]
    steps, batch, size = hiddens.shape
    shared = cell is not GRU_CELL  # Where gates are plain sums, both sides get one gradient.
    sides = [_empty(kept, steps, batch, cell.gates * size) for _ in range(1 if shared else 2)]
    outputs = [[None]] * steps if from_output is None else _sliced(from_output)
    values = _sliced(kept, cell.width)
    previous = _sliced(last_states) if cell.gated else [[]] * steps
    gates, wholes = [_sliced(side, cell.gates) for side in sides], _sliced(sides[-1])
    # Two take turns, so that no step writes what it reads.
    direct = [[_empty(kept, batch, size)] if cell.gated else [] for _ in range(2)]
    op, name = _backward_step(cell, kept.dtype, from_output is not None), f"{cell.name} backward"
    for done, t in zip([None, *times], times, strict=False):
        written = [*direct[t % 2], *(gate for side in gates for gate in side[t])]
        if done is None:
            cell.step_backward.raw(*outputs[t], *carried, *values[t], *previous[t], out=written)
            continue
        passed = [
            *outputs[t][: from_output is not None],
            *direct[done % 2],
            *values[t],
            *previous[t],
        ]
        dispatch(op, (wholes[done][0], state_weight, *passed), written, (), name)
    last, hidden = direct[times[-1] % 2], None
    if needs[5]:
        hidden = _empty(kept, batch, size)
        product_into(hidden, wholes[times[-1]][0], state_weight, None if shared else last[0], name)
    carried = [hidden, *last][: cell.states]

    of_input, of_state = as_rows(sides[0]), as_rows(sides[-1])
    of_bias = summed.raw(of_input, axes=(0,)) if needs[3] or (shared and needs[4]) else None
    return [
        bare_reshaped(product(of_input, input_weight), shape) if needs[0] else None,
        product(transposed(of_input), rows) if needs[1] else None,
        product(transposed(of_state), as_rows(hiddens)) if needs[2] else None,
        of_bias,
        summed.raw(of_state, axes=(0,)) if needs[4] and not shared else of_bias,
        *carried,
    ]
