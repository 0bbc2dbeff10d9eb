"""Looking up rows of a table."""

from __future__ import annotations

from typing import Self

from .._array import ArrayLike, RealArray, fused, needs_grad, record_linear
from .._core import INT64, DTypeLike, ResidencyError, Scatter, Symbol, functions as fn, is_integer
from .._ops import asarray, operand, where, zeros
from .._runtime import dispatch
from ..banks import DeviceLike
from . import init
from ._module import Module
from ._parameter import Parameter, new_parameter
from ._quantized import QuantizedWeight
from ._shared import Integer, bare_reshaped, checked_row, count_of

_ADD_ROWS = Scatter("add", 1, False)


@fused
def _embedding(table: Symbol, index: Symbol, rows: Symbol) -> Symbol:
    return table.at(checked_row(index, rows), fn.position(1))


@fused
def _trained_rows(index: Symbol, rows: Symbol, padding: Symbol) -> Symbol:
    index = index.astype(INT64)
    return fn.where((index == padding) | (index >= rows), -1, index)


@fused
def _one_hot(label: Symbol, classes: Symbol) -> Symbol:
    label = label.astype(INT64)
    message = "one_hot: a label is negative, or not less than num_classes."
    label = fn.checked(label, (label >= 0) & (label < classes), message)
    return (fn.position(-1) == label).astype(INT64)


def _indices(name: str, input: ArrayLike) -> RealArray:
    index = operand(input)
    if not is_integer(index.dtype):
        raise TypeError(
            f"{name}: indices must be integers, not {index.dtype}. "
            "Convert them with .astype(ka.int64)."
        )
    return index


def _padding_row(name: str, padding_idx: Integer | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ValueError(f"{name}: padding_idx {padding_idx} is not one of the {rows} rows.")
    return None if padding_idx is None else int(padding_idx) % rows


def embedding(
    input: ArrayLike, weight: ArrayLike | QuantizedWeight, padding_idx: Integer | None = None
) -> RealArray:
    """The rows of `weight` at the indices `input`. The row `padding_idx` gets no gradient.

    An index that is out of range raises IndexError, on a device by the first dependent read.
    """
    index = _indices("embedding", input)
    if isinstance(weight, QuantizedWeight):
        return weight._rows(index)
    table = operand(weight)
    if table.ndim != 2:
        raise ValueError(f"embedding: the weight must be a matrix, not of shape {table.shape}.")
    if index._bank is not table._bank:
        raise ResidencyError(
            f"embedding: the indices are on {index.device} but the weight is on {table.device}. "
            "Move the input or the model with .to_gpu() or .to_cpu()."
        )
    (rows, width), count = table.shape, index.size
    padding = _padding_row("embedding", padding_idx, rows)
    column = bare_reshaped(index, (count, 1))
    result = _embedding.raw(table, column, rows, shape=(count, width), order=(0, 1))
    result = bare_reshaped(result, (*index.shape, width))
    if needs_grad(table):
        shape = result.shape

        def look_up(v: RealArray, column: RealArray) -> RealArray:
            found = _embedding(v, column, rows, shape=(count, width), order=(0, 1))
            return (found if padding is None else where(column == padding, 0, found)).reshape(shape)

        def backward(grad: RealArray, column: RealArray) -> RealArray:
            total = zeros((rows, width), grad.dtype, device=grad.device)
            flat = bare_reshaped(column, (count,))
            places = _trained_rows(flat, rows, -1 if padding is None else padding)
            if count:
                values = bare_reshaped(grad, (count, width))
                dispatch(_ADD_ROWS, (places, values), (total,), (), "embedding backward")
            return total

        record_linear("embedding", result, table, look_up, backward, (column,))
    return result


def one_hot(tensor: ArrayLike, num_classes: Integer) -> RealArray:
    """For each label, `num_classes` int64 zeros with a one at the label."""
    labels, classes = _indices("one_hot", tensor), count_of("one_hot", "num_classes", num_classes)
    shape = (*labels.shape, classes)
    column = bare_reshaped(labels, (*labels.shape, 1))
    return _one_hot(column, classes, shape=shape, order=tuple(range(len(shape))))


class Embedding(Module):
    """A table of `num_embeddings` vectors. The one at `padding_idx` starts at zero and stays.

    >>> nn.Embedding(10, 4)(ka.asarray([[1, 2, 9]])).shape
    (1, 3, 4)
    """

    _shown = ("num_embeddings", "embedding_dim", "padding_idx")

    def __init__(
        self,
        num_embeddings: Integer,
        embedding_dim: Integer,
        padding_idx: Integer | None = None,
        *,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        self._configure(num_embeddings, embedding_dim, padding_idx)
        self.weight = new_parameter((num_embeddings, embedding_dim), device, dtype)
        self.reset_parameters()

    def _configure(self, rows: Integer, width: Integer, padding_idx: Integer | None) -> None:
        self.num_embeddings = count_of("Embedding", "num_embeddings", rows)
        self.embedding_dim = count_of("Embedding", "embedding_dim", width)
        self.padding_idx = _padding_row("Embedding", padding_idx, self.num_embeddings)

    @classmethod
    def from_pretrained(
        cls, embeddings: ArrayLike, freeze: bool = True, padding_idx: Integer | None = None
    ) -> Self:
        """A layer over a given matrix, which is not trained unless `freeze` is false."""
        table = embeddings if isinstance(embeddings, RealArray) else asarray(embeddings)
        if table.ndim != 2:
            raise ValueError(f"Embedding: the table must be a matrix, not of shape {table.shape}.")
        layer = cls.__new__(cls)
        layer._configure(table.shape[0], table.shape[1], padding_idx)
        layer.weight = Parameter(table, not freeze)
        return layer

    def reset_parameters(self) -> None:
        """Draw the vectors again, from the standard normal distribution."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight[self.padding_idx])

    def forward(self, input: RealArray) -> RealArray:
        return embedding(input, self.weight, self.padding_idx)
