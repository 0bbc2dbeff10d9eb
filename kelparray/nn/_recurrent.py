"""RNN, LSTM, GRU and their cells."""

from __future__ import annotations

from typing import Any, Generic, TypeVar, cast

from .. import _ops as xp
from .._array import RealArray
from .._core import DTypeLike, Shape
from .._ops import autocast_dtype, operand
from ..banks import DeviceLike
from . import init
from ._dropout import dropout
from ._module import Module
from ._parameter import new_parameter
from ._recurrence import GRU_CELL, LSTM_CELL, RNN_CELLS, Cell, recur
from ._shared import Integer, check_matching, check_shape, count_of, probability

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")

State = TypeVar("State")  # One array, or an LSTM's pair.


class _Gated(Module):
    @property
    def _cell(self) -> Cell:
        """An RNN's, which goes by name so that it can be pickled. The others fix theirs."""
        if self.nonlinearity not in RNN_CELLS:
            raise ValueError(
                f'{type(self).__name__}: nonlinearity is "tanh" or "relu", '
                f"not {self.nonlinearity!r}."
            )
        return RNN_CELLS[self.nonlinearity]

    def _configure(self, input_size: Integer, hidden_size: Integer, bias: bool) -> None:
        self.input_size = count_of(type(self).__name__, "input_size", input_size)
        self.hidden_size = count_of(type(self).__name__, "hidden_size", hidden_size)
        self.bias = bool(bias)

    def _allocate(
        self, suffix: str, features: Integer, device: DeviceLike, dtype: DTypeLike
    ) -> None:
        gates = self._cell.gates * self.hidden_size
        shapes = [(gates, features), (gates, self.hidden_size), (gates,), (gates,)]
        for name, shape in zip(_WEIGHTS, shapes, strict=True):
            present = self.bias or name.startswith("weight")
            setattr(self, name + suffix, new_parameter(shape, device, dtype) if present else None)

    def reset_parameters(self) -> None:
        """Draw the parameters again, uniformly within 1 / sqrt(hidden_size) of zero."""
        init._within_fan(self.hidden_size, *self.parameters())

    def _run(self, suffix: str, x: RealArray, states: list[RealArray | None]) -> list[RealArray]:
        name, weights = type(self).__name__, [getattr(self, key + suffix) for key in _WEIGHTS]
        gates = self._cell.gates * self.hidden_size
        shapes = [(gates, x.shape[-1]), (gates, self.hidden_size), (gates,), (gates,)]
        for key, weight, shape in zip(_WEIGHTS, weights, shapes, strict=True):
            check_shape(name, key + suffix, weight, shape)
        for given in (x, *states):
            if given is not None:
                check_matching(name, given, *weights)
        if autocast_dtype(x) is not None:  # A state would lose its small changes in 16 bits.
            x = x.astype(weights[0].dtype, copy=False)
            states = [h if h is None else h.astype(x.dtype, copy=False) for h in states]
        return recur(self._cell, x, states, weights, suffix.endswith("reverse"))

    def _states(self, hx: Any, shape: Shape) -> list[RealArray | None]:
        """The initial states, checked, with None for zeros."""
        name, paired = type(self).__name__, self._cell.states == 2
        if hx is None:
            return [None] * self._cell.states
        if isinstance(hx, (tuple, list)) != paired or (paired and len(hx) != 2):
            wanted = "a pair (h, c) of arrays" if paired else "one array"
            raise TypeError(f"{name}: the state is {wanted} of shape {shape}.")
        states: list[RealArray | None] = [operand(state) for state in (hx if paired else [hx])]
        for state in states:
            check_shape(name, "the state", state, shape)
        return states


class _Step(_Gated, Generic[State]):
    _shown: tuple[str, ...] = ("input_size", "hidden_size", "bias")

    def __init__(
        self,
        input_size: Integer,
        hidden_size: Integer,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        self._configure(input_size, hidden_size, bias)
        self._allocate("", input_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: RealArray, hx: State | None = None) -> State:
        x = operand(input)
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            raise ValueError(
                f"{type(self).__name__}: the input must have shape (batch, {self.input_size}) or "
                f"({self.input_size},), not {x.shape}."
            )
        states = self._states(hx, (*x.shape[:-1], self.hidden_size))
        if x.ndim == 2:
            final = self._run("", x[None], states)[1:]
        else:
            states = [state if state is None else state[None] for state in states]
            final = [state.squeeze(0) for state in self._run("", x[None, None], states)[1:]]
        return cast(State, final[0] if len(final) == 1 else tuple(final))


class _Sequence(_Gated, Generic[State]):
    _shown: tuple[str, ...] = (
        *("input_size", "hidden_size", "num_layers", "bias", "batch_first", "dropout"),
        "bidirectional",
    )

    def __init__(
        self,
        input_size: Integer,
        hidden_size: Integer,
        num_layers: Integer = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        self._configure(input_size, hidden_size, bias)
        self.num_layers = count_of(type(self).__name__, "num_layers", num_layers)
        self.dropout = probability(type(self).__name__, "dropout", dropout)
        self.batch_first, self.bidirectional = batch_first, bidirectional
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            features = hidden_size * len(suffixes) if layer else input_size
            for suffix in suffixes:
                self._allocate(suffix, features, device, dtype)
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Do nothing. PyTorch packs the weights for cuDNN, and these kernels need no packing."""

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 2 if self.bidirectional else 1]

    def _time_major(self, x: RealArray) -> RealArray:
        time = 1 if self.batch_first and x.ndim == 3 else 0
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[time]:
            leading = "batch, steps" if self.batch_first else "steps, batch"
            raise ValueError(
                f"{type(self).__name__}: the input must have shape ({leading}, {self.input_size}) "
                f"or (steps, {self.input_size}), with at least one step, not {x.shape}."
            )
        return x[:, None] if x.ndim == 2 else x.swapaxes(0, 1) if time else x

    def forward(self, input: RealArray, hx: State | None = None) -> tuple[RealArray, State]:
        given = operand(input)
        x, batched = self._time_major(given), given.ndim == 3
        runs = self.num_layers * len(self._suffixes(0))
        states = self._states(hx, (runs, *x.shape[1 : 1 + batched], self.hidden_size))
        if not batched:
            states = [state if state is None else state[:, None] for state in states]
        finals: list[list[RealArray]] = []
        for layer in range(self.num_layers):
            if layer:
                x = dropout(x, self.dropout, self.training)
            outputs = []
            for suffix in self._suffixes(layer):
                starts = [state if state is None else state[len(finals)] for state in states]
                output, *final = self._run(suffix, x, starts)
                outputs.append(output)
                finals.append(final)
            x = outputs[0] if len(outputs) == 1 else xp.concat(outputs, axis=-1)
        ends = [xp.stack(kind) for kind in zip(*finals, strict=True)]
        if not batched:
            x, ends = x.squeeze(1), [end.squeeze(1) for end in ends]
        elif self.batch_first:
            x = x.swapaxes(0, 1)
        return x, cast(State, ends[0] if len(ends) == 1 else tuple(ends))


class LSTM(_Sequence[tuple[RealArray, RealArray]]):
    """Long short-term memory: `output, (h, c) = lstm(x, (h, c))`.

    `x` is `(steps, batch, input_size)`, or has its batch first if `batch_first`. Each state is
    `(num_layers * directions, batch, hidden_size)`, and zero if left out.

    >>> output, (h, c) = nn.LSTM(3, 8)(ka.ones((5, 2, 3), ka.float32))
    >>> output.shape, h.shape
    ((5, 2, 8), (1, 2, 8))
    """

    _cell = LSTM_CELL


class GRU(_Sequence[RealArray]):
    """Gated recurrent units: `output, h = gru(x, h)`, with the shapes of LSTM."""

    _cell = GRU_CELL


class RNN(_Sequence[RealArray]):
    """Elman's network, with "tanh" or "relu": `output, h = rnn(x, h)`, with the shapes of LSTM."""

    _shown = (*_Sequence._shown, "nonlinearity")

    def __init__(
        self,
        input_size: Integer,
        hidden_size: Integer,
        num_layers: Integer = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *options, device=device, dtype=dtype)


class RNNCell(_Step[RealArray]):
    """One step of an RNN: `h = cell(x, h)`, for `x` of `(batch, input_size)`."""

    _shown = (*_Step._shown, "nonlinearity")

    def __init__(
        self,
        input_size: Integer,
        hidden_size: Integer,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(_Step[tuple[RealArray, RealArray]]):
    """One step of an LSTM: `h, c = cell(x, (h, c))`, for `x` of `(batch, input_size)`."""

    _cell = LSTM_CELL


class GRUCell(_Step[RealArray]):
    """One step of a GRU: `h = cell(x, h)`, for `x` of `(batch, input_size)`."""

    _cell = GRU_CELL
