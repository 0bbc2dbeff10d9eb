"""The sparse product as a gather and a scatter."""

from collections.abc import Callable

from ..._core import INT64, Scan, Scatter, SparseProduct, Term, input_of, position
from .._plan import Composite


def _product(plan: Composite, op: SparseProduct) -> None:
    (indptr, indices, data, x), out = plan.inputs, plan.outputs[0]
    entries, (rows, columns) = data.layout.size, out.layout.shape
    # An entry's row is the number of rows that end at it or before it.
    ends, one = plan.temporary(INT64, (rows,)), plan.temporary(INT64, ())
    marks, row_of = (plan.temporary(INT64, (entries + 1,)) for _ in range(2))
    for target, value in ((marks, 0), (one, 1), (out, 0)):
        plan.compute(lambda number: number, [], [target], value)
    plan.run(
        Scatter("add", 1, False), [plan.copy(indptr.sliced(slice(1, None)), ends), one], [marks]
    )
    plan.run(Scan(0, Term("sum", input_of(0, INT64))), [marks], [row_of])
    products = plan.temporary(out.layout.dtype, (entries, columns))
    down = [y.reshaped((entries, 1)) for y in (data, indices)]
    plan.compute(lambda value, j, x: value * x.at(j, position(1)), [*down, x], [products])
    plan.run(Scatter("add", 1, False), [row_of.sliced(slice(entries)), products], [out])


DECOMPOSITIONS: dict[type, Callable[..., None]] = {SparseProduct: _product}
