"""What a bank is asked to do, as hashable data. Results go to outputs that the caller supplies."""

from functools import cache
from typing import NamedTuple

from .dtypes import INT64, DType
from .expr import Expr, input_of, inputs_read, renumber
from .jpeg import DecodeJpeg, IndexJpeg
from .layout import Shape


class Term(NamedTuple):
    """One accumulation of `value`: "sum", "prod", "max", "min", "argmax" or "argmin".

    NaN wins a maximum or minimum. The last two give the first such element's flat C-order
    position among the reduced axes.
    """

    kind: str
    value: Expr

    @property
    def dtype(self) -> DType:
        """The dtype of the accumulated result."""
        return INT64 if self.kind.startswith("arg") else self.value.dtype


class Map(NamedTuple):
    """Compute one expression per output, for every element. All outputs have one shape.

    Gathers are maps too: an expression may `load` from an input at computed coordinates.
    """

    outputs: tuple[Expr, ...]


@cache
def copy_of(dtype: DType) -> Map:
    """The Map that copies its one input."""
    return Map((input_of(0, dtype),))


@cache
def fill_of(dtype: DType) -> Map:
    """The Map that writes its one scalar everywhere."""
    return Map((Expr("scalar", dtype, (), 0),))


class Batch(NamedTuple):
    """`runs` runs of one operation, none of which touches what another writes.

    The inputs are listed run by run, and so are the outputs. Each run of a Map may have `scalars`
    scalars of its own; with zero, all runs read the same ones. If every run works in place,
    `updates` gives the input that each of its outputs is.
    """

    op: "Map | Reduce | Matmul"
    runs: int
    scalars: int = 0
    updates: Shape = ()


class Reduce(NamedTuple):
    """Accumulate `terms` over the sorted `axes` of `shape`, which the inputs broadcast to.

    Each output is an expression of scalars and of `result` i, the total of term i. The outputs
    either lack the reduced axes or have them with length one.
    """

    shape: Shape
    axes: Shape
    terms: tuple[Term, ...]
    outputs: tuple[Expr, ...]


class Rowwise(NamedTuple):
    """Accumulate `terms` along the last axis, one after another, then map: softmax and its kin.

    A term or output may use `result` i, the row's total of an earlier term. An output has
    `shape`, or a last axis of length one if it does not vary along the row.
    """

    shape: Shape
    terms: tuple[Term, ...]
    outputs: tuple[Expr, ...]


class Matmul(NamedTuple):
    """Multiply inputs 0 and 1, which share a dtype, as stacks of matrices that broadcast.

    Each output is an expression of `result` 0, the product, and of any further inputs, which
    broadcast to the outputs' shape. To accumulate, pass the output as a further input.
    """

    outputs: tuple[Expr, ...]


class Recurrence(NamedTuple):
    """One step of a recurrence: a Matmul of two matrices, which the next step waits for.

    The product has `gates` neighbouring columns, 1 or 4, for each of the outputs' columns, and an
    output reads them as `result` 0 onwards.
    """

    gates: int
    outputs: tuple[Expr, ...]


class Convolution(NamedTuple):
    """One direction of a 2-d cross-correlation, with NCHW shapes, finished as a Matmul is.

    By `direction`, inputs 0 and 1 and the result are: "forward", (images, weights) to features;
    "input", (features, weights) to images; "weight", (images, features) to weights. `padding`
    is the zeros before each axis; the shapes imply those after it.
    """

    direction: str
    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]
    groups: int
    outputs: tuple[Expr, ...]


class Convolution3d(NamedTuple):
    """A Convolution with NCDHW shapes. It is apart, so that a bank's 2-d code never gets one."""

    direction: str
    stride: tuple[int, int, int]
    padding: tuple[int, int, int]
    dilation: tuple[int, int, int]
    groups: int
    outputs: tuple[Expr, ...]


AnyConvolution = Convolution | Convolution3d


class Coding(NamedTuple):
    """A float32 matrix that is stored as codes and scales, and used as it is or `transposed`.

    Its rows, padded with zeros, have blocks of two runs of 16. The codes have the shape (rows,
    blocks, 1 or 2, 16) and the scales (rows, blocks, 1 or 2, 1), both contiguous. An element
    is its scale times `level`, an expression of its code, input 0, and of its position on axis 2.
    """

    level: Expr
    transposed: bool


class Converting(NamedTuple):
    """A product or convolution, `like` but for its outputs, that converts factors as it loads them.

    Each is any float of up to 32 bits, and `result` 0 is float32. With a `coding`, the product is
    of two matrices, and inputs 1 and 2 are the right one's codes and scales.
    """

    like: Matmul | AnyConvolution
    coding: Coding | None
    outputs: tuple[Expr, ...]

    @property
    def factors(self) -> int:
        """How many inputs come before those that the outputs read."""
        return 2 if self.coding is None else 3

    @property
    def plain(self) -> Matmul | AnyConvolution:
        """The operation on two factors that need no conversion."""
        moved = {i: i + 2 - self.factors for i in inputs_read(self.outputs)}
        return self.like._replace(outputs=renumber(self.outputs, moved))


# These read their leading inputs themselves, and finish each sum with expressions.
PRODUCTS = (Matmul, Recurrence, Convolution, Convolution3d, Converting)


def factors_of(op: object) -> int:
    """How many such inputs one of `PRODUCTS` has."""
    return op.factors if type(op) is Converting else 2


class AttentionNumbers(NamedTuple):
    """An Attention's first scalars. Query i sees key j if j < `length` and j <= i + `ahead`."""

    scale: Expr
    length: Expr
    ahead: Expr


class Attention(NamedTuple):
    """The softmax of `score`, times `kept` if there is one, times the values. None is empty.

    The inputs are queries, (*batch, heads, queries, width), and keys and values that have 1 for
    `heads`, all of one dtype; then masks, which the expressions read as input 0 onwards. `score` is
    `result` 0, a dot product, times the scale and masked. `kept` may use the flat position.

    The outputs are the result and, if wanted, notes: for each query, its top score and the inverse
    of its softmax's total, both 0 if it sees no key. `backward` takes the result, the notes and the
    result's gradient before the masks, and gives the gradients of the first three inputs.
    """

    backward: bool
    score: Expr
    kept: Expr | None

    @property
    def arrays(self) -> int:
        """How many inputs come before the masks."""
        return 6 if self.backward else 3

    @staticmethod
    def numbers(dtype: DType) -> AttentionNumbers:
        """The scalars, for sums in `dtype`."""
        kinds = enumerate((dtype, INT64, INT64))
        return AttentionNumbers(*(Expr("scalar", kind, (), i) for i, kind in kinds))


class Append(NamedTuple):
    """Copy each input into its output, from place scalar 0 on along `axis`. All have one shape."""

    axis: int


class Scatter(NamedTuple):
    """For each i in order, "set" or "add" `values[i]` into the output's entry `index[i]`.

    The inputs are `index`, int64 of shape (n,), and `values`, which broadcasts to (n, *rest).
    The output has `rank` leading axes and then `rest`. An index is a flat C-order position among
    those leading axes; a negative one is skipped. `unique` promises that none repeats.
    """

    mode: str
    rank: int
    unique: bool


class CheckedScatter(NamedTuple):
    """A Scatter along one axis, whose indices may repeat, and count from the end if negative.

    One that is out of range is skipped, and the launch reports the IndexError text `message`.
    """

    mode: str
    message: str


class Scan(NamedTuple):
    """The running "sum", "prod", "max" or "min" of `term` along `axis`, each element included."""

    axis: int
    term: Term


class Sort(NamedTuple):
    """Stably sort the one input along its last axis, with NaN as the largest value.

    The outputs are the sorted values if `values`, then their int64 positions if `positions`.
    """

    descending: bool
    values: bool
    positions: bool


class Select(NamedTuple):
    """The elements that a Sort of the one input would put at `ranks`, along the output's last axis.

    A zero may come back with the other sign, and a NaN as another NaN.
    """

    ranks: Shape


class Compact(NamedTuple):
    """Pack, in order, the elements of a vector where the bool vector in input 0 is true.

    They are their own int64 positions if `positions`, or else come from input 1. The output is a
    vector with as many elements as are true.
    """

    positions: bool


class Fourier(NamedTuple):
    """The discrete Fourier transform of `length` points along the last axis, times `scale`.

    A shorter input is padded with zeros. If `real`, the signal is real and the spectrum has only
    the frequencies from zero up. The output may be the input itself.
    """

    length: int
    inverse: bool
    real: bool
    scale: float


# The operations on matrices take stacks with one leading axis, of one dtype, and none is empty.
# Where a matrix is unfit, the launch reports `message`.


class Solve(NamedTuple):
    """The X for which input 0 times X is input 1, or with no input 1 the inverse."""

    message: str


class Substitute(NamedTuple):
    """A Solve that reads only one triangle of input 0, and with `unit` takes its diagonal as 1."""

    lower: bool
    unit: bool
    message: str


class Determinant(NamedTuple):
    """Each determinant, or with `logarithm` its sign and the real logarithm of its size."""

    logarithm: bool


class Cholesky(NamedTuple):
    """The lower factor of Hermitian matrices, of which only the lower triangle is read."""

    message: str


class QR(NamedTuple):
    """Householder's R and, if `with_q`, Q. Their shapes say whether these are the complete ones."""

    with_q: bool


class Eigh(NamedTuple):
    """The ascending eigenvalues and, if `vectors`, the eigenvectors, from the lower triangle."""

    vectors: bool
    message: str


class SVD(NamedTuple):
    """The descending singular values and, if `vectors`, U and Vh, of matrices that are not wide.

    U's shape says whether it is the complete one. A NaN makes a matrix unfit.
    """

    vectors: bool
    message: str


class Rotations(NamedTuple):
    """Jacobi's method, in place, on an output of shape (matrices, columns, 1 or 2, length).

    Each column has a vector G, and may have another, V, which is rotated with it. Pairs of columns
    are rotated until G^H G is diagonal, leaving out any whose own square is `negligible`. With
    `hermitian` it is V^H G, and its negligible elements are left.
    """

    hermitian: bool
    negligible: float
    message: str


class SparseProduct(NamedTuple):
    """A CSR matrix times a dense one. The inputs are `indptr`, `indices`, `data` and the latter.

    The indices are known to be valid.
    """


class Source(NamedTuple):
    """A user's OpenCL kernel, which no other bank runs. Its arrays are contiguous, at offset 0.

    `roles` has "input", "output", "scalar" or "local" for each of its parameters.
    """

    text: str
    name: str
    roles: tuple[str, ...]
    local_bytes: Shape
    grid: Shape
    group: Shape | None


Operation = (
    Map
    | Batch
    | Reduce
    | Rowwise
    | Matmul
    | Recurrence
    | Convolution
    | Convolution3d
    | Converting
    | Attention
    | Append
    | Scatter
    | CheckedScatter
    | Scan
    | Sort
    | Select
    | Source
    | Compact
    | Fourier
    | IndexJpeg
    | DecodeJpeg
    | Solve
    | Substitute
    | Determinant
    | Cholesky
    | QR
    | Eigh
    | SVD
    | Rotations
    | SparseProduct
)
