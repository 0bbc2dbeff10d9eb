"""ka.sparse against SciPy."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from array_helpers import DTYPES
from interop_helpers import assert_same, sample
from numerical_helpers import check_sparse_product, uneven

import kelparray as ka
from kelparray.sparse import csr_array
from kelparray.sparse.linalg import cg

MATRIX = uneven([2, 0, 9, 1, 0], 4)
COORDINATES = np.float32([1, 2, 3, 0, 5]), ([2, 0, 2, 1, 0], [1, 3, 1, 0, 0])


def assert_equal(ours, theirs):
    if isinstance(ours, csr_array):
        assert (ours.shape, ours.dtype, ours.ndim) == (theirs.shape, theirs.dtype, 2)
        theirs = theirs.toarray()
        np.testing.assert_array_equal(ours.to_scipy().toarray(), theirs)
        ours = ours.toarray()
    np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)


SOURCES = {
    "coordinates": (COORDINATES, {}),
    "coordinates and shape": (COORDINATES, {"shape": (5, 6)}),
    "no coordinates": (([], ([], [])), {"shape": (2, 3), "dtype": "f4"}),
    "compressed": ((MATRIX.data, MATRIX.indices, MATRIX.indptr), {}),
    "dense": (MATRIX.toarray(), {}),
    "list": ([[0, 2], [3, 0]], {"dtype": "f4"}),
    "shape": ((3, 0), {"dtype": "f4"}),
    **{name: (MATRIX.copy().asformat(name), {}) for name in ("csr", "csc", "coo", "lil")},
    "matrix": (scipy.sparse.csr_matrix(MATRIX), {}),
}


@pytest.mark.parametrize("name", SOURCES)
def test_sources(bank, name):
    source, options = SOURCES[name]
    ours, theirs = (
        csr_array(source, **options, device=bank),
        scipy.sparse.csr_array(source, **options),
    )
    assert ours.device == bank and ours.nnz == theirs.nnz and ka.sparse.issparse(ours)
    for part in ("data", "indices", "indptr"):
        assert getattr(ours, part).tolist() == getattr(theirs, part).tolist()
    assert_equal(ours, theirs)


def test_it_is_built_where_its_arrays_are(gpu):
    data, row, col = (ka.asarray(x, device=gpu) for x in (COORDINATES[0], *COORDINATES[1]))
    with ka.no_transfers():
        a = csr_array(csr_array(csr_array((data, (row, col))).toarray()))
    assert_equal(a, scipy.sparse.csr_array(COORDINATES))
    with pytest.raises(ka.ResidencyError):
        csr_array((data, (row.numpy(), col)))
    with pytest.raises(ka.ResidencyError, match="matmul"):
        a @ np.ones(4, "f4")


CALLS = {
    "transpose": lambda a, x: a.T,
    "transposed product": lambda a, x: a.T @ x[:, ::-2],
    "from the left": lambda a, x: x.T @ a,
    "vector from the left": lambda a, x: x[:, 1] @ a,
    "strided columns": lambda a, x: a.dot(x.T),
    "scaled": lambda a, x: (-(2 * a * 3) / 4).astype("f4"),
    "rows scaled": lambda a, x: x[:, :1] * a,
    "element-wise": lambda a, x: a.multiply(x),
    "sums": lambda a, x: a + a.T.T - abs(a),
    "sum": lambda a, x: a.sum(),
    "row sums": lambda a, x: a.sum(1),
    "column sums": lambda a, x: a.sum(0),
    **{f"diagonal {k}": lambda a, x, k=k: a.diagonal(k) for k in (0, 1, -2, 7, -7)},
}


@pytest.mark.parametrize("name", CALLS)
def test_arithmetic(solver, name):
    x = np.arange(20, dtype="f4").reshape(5, 4)
    arguments = csr_array(MATRIX, device=solver), ka.asarray(x, device=solver)
    with ka.no_transfers():
        got = CALLS[name](*arguments)
    assert_equal(got, CALLS[name](MATRIX.copy(), x))


@pytest.mark.parametrize(
    "lengths", [[70000, 1], [0] * 40000 + [5], [7] * 5000, [1, 0] * 9, [0], []]
)
def test_uneven_rows(solver, lengths):
    for trailing in (), (3,), (17,), (0,):
        check_sparse_product(solver, uneven(lengths, 30), *trailing)


@pytest.mark.parametrize("dtype", [x for x in DTYPES if x != "float16"])
def test_dtypes(dtype):
    for device in ("cpu", "plain"):
        check_sparse_product(device, uneven([300, 0, 2], 3, dtype), 2)


def test_what_is_not_stored_does_not_meet_nan(solver):
    a = csr_array([[0, 2], [3, 0]], dtype="f4", device=solver)
    assert_equal(a @ ka.asarray([np.nan, 1], "f4", device=solver), np.float32([2, np.nan]))


def test_moves_and_writes(gpu):
    a = csr_array(MATRIX, device="cpu")
    doubled, _ = a * 2, a.T
    with ka.track() as counts:
        assert a.to_gpu(gpu) is a and a.is_gpu and a.to_device(gpu) is a
    assert counts.uploads == 3 and not doubled.is_gpu
    a.data *= 3
    a /= 1.5
    assert_equal(a.T, 2 * MATRIX.T)
    assert_equal(doubled, 2 * MATRIX)
    for indices in (a.indices, a.indptr, a.T.indices):
        with pytest.raises(ValueError, match="read-only"):
            indices[0] = 99
    assert_equal(pickle.loads(pickle.dumps(a)).to_cpu(), 2 * MATRIX)
    assert "nnz=12" in repr(a) and a.to_device("cpu").device == "cpu" and a.is_gpu


def test_gradients(solver):
    def leaf(values):
        return ka.asarray(values, device=solver, requires_grad=True)

    x, y, weights, dense = sample((4, 3)), sample(5), sample((5, 3), seed=1), MATRIX.toarray()
    data, right, left = leaf(MATRIX.data), leaf(x), leaf(y)
    a = csr_array((data, MATRIX.indices.tolist(), MATRIX.indptr.tolist()))
    upstream = ka.asarray(weights, device=solver)
    with ka.no_transfers():
        ((a @ right * upstream).sum() + (left @ a).sum()).backward()
    assert_same(right.grad, dense.T @ weights, solver)
    assert_same(left.grad, dense.sum(1), solver)
    rows = np.repeat(range(5), np.diff(MATRIX.indptr))
    assert_same(data.grad, (weights @ x.T + y[:, None])[rows, MATRIX.indices], solver)


@pytest.mark.parametrize("transposed_before", [False, True])
def test_replays_follow_the_matrix(bank, transposed_before):
    fixed, x = csr_array(MATRIX, device=bank), ka.arange(5, dtype="f4", device=bank)
    step = ka.capture(lambda a: (a.T @ x + fixed.T @ x, a * 2))
    for shift in range(5):
        theirs = scipy.sparse.csr_array(
            (MATRIX.data, (MATRIX.indices + shift) % 4, MATRIX.indptr), (5, 4)
        )
        a = csr_array(theirs, device=bank)
        if transposed_before:
            a.transpose(), fixed.transpose()
        fixed.data *= 2
        total, doubled = step(a)
        assert_equal(total, (theirs + MATRIX * 2 ** (shift + 1)).T @ np.arange(5, dtype="f4"))
        assert_equal(doubled, theirs * 2)


BAD = {
    "less than 2": ([1, 1], [0, 2], [0, 1, 2]),
    "at least 0.*from -1 to 0": ([1, 1], [0, -1], [0, 1, 2]),
    "from 4294967296": ([1], [2**32], [0, 1, 1]),
    "never fall": ([1, 1], [0, 1], [0, 3, 2]),
    "go from 0": ([1, 1], [0, 1], [1, 1, 2]),
    "number of entries, 2": ([1, 1], [0, 1], [0, 1, 1]),
    "need 3 in indptr": ([1, 1], [0, 1], [0, 2]),
    "data has 1": ([1], [0, 1], [0, 1, 2]),
    "must be a vector": ([[1]], [0], [0, 1, 1]),
    "row must be": ([1], ([2], [0])),
    "col must be": ([1], ([0], [-1])),
    "a tuple must be": (1, 2, 3, 4),
    "two axes": [1, 2],
    r"has shape \(1, 2\)": [[1, 2]],
}


@pytest.mark.parametrize("text", BAD)
def test_bad_input(bank, text):
    with pytest.raises(ValueError, match=text):
        csr_array(BAD[text], (2, 2), device=bank)


def test_a_replay_with_bad_indices_raises_by_the_next_read(gpu):
    def put(*values):
        return ka.asarray(values, "i4", device=gpu)

    data = ka.ones(2, "f4", device=gpu)
    step = ka.capture(lambda indices, indptr: csr_array((data, indices, indptr), (2, 2)) @ data)
    for _ in range(3):
        assert step(put(0, 1), put(0, 2, 2)).tolist() == [2, 0]
    for arrays in (put(0, 10**9), put(0, 1, 2)), (put(0, 1), put(0, 10**9, 2)):
        with pytest.raises(ValueError, match="csr_array"):
            step(*arrays).tolist()


def test_bad_operands():
    a = csr_array(MATRIX)
    for error, call in [
        (ValueError, lambda: a @ ka.ones(5)),
        (ValueError, lambda: ka.ones(4) @ a),
        (ValueError, lambda: a * ka.ones(5)),
        (ValueError, lambda: a + a.T),
        (TypeError, lambda: a @ a.T),
        (TypeError, lambda: a + 1),
        (TypeError, lambda: np.asarray(a)),
        (TypeError, lambda: csr_array(([1.0], [0.0], [0, 1]))),
    ]:
        with pytest.raises(error):
            call()


def chain(n, dtype):
    beside = -1j if np.dtype(dtype).kind == "c" else -1
    parts = [beside, np.linspace(2.2, 9, n), np.conj(beside)]
    return scipy.sparse.diags_array(
        parts, offsets=[-1, 0, 1], shape=(n, n), format="csr", dtype=dtype
    )


@pytest.mark.parametrize(
    "options", [{}, {"maxiter": 3}, {"rtol": 0, "atol": 0.1}, {"x0": 1}, {"M": 1}]
)
def test_cg_takes_scipys_steps(bank, options):
    for dtype in ["f4", "c16"] if bank == "cpu" else ["f4"]:
        a, b = chain(60, dtype), sample(60, dtype)
        extras = {"x0": b / 3, "M": np.diag(1 / a.diagonal())}
        theirs = {name: extras.get(name, x) for name, x in options.items()}
        ours = {
            name: ka.array(x, device=bank) if name in extras else x for name, x in theirs.items()
        }
        arguments = csr_array(a, device=bank), ka.array(b, device=bank)
        with ka.no_transfers():
            x, info = cg(*arguments, **ours)
        want, their_info = scipy.sparse.linalg.cg(a, b, **theirs)
        assert info == their_info
        assert_same(x, want, bank)


def test_cg_seldom_waits_and_can_be_replayed(gpu):
    a, b = csr_array(chain(60, "f4"), device=gpu), ka.asarray(sample(60), device=gpu)
    seen = []
    want, _ = cg(a.dot, b, callback=seen.append)
    with ka.track() as counts:
        cg(a, b)
    assert counts.waits < len(seen) / 3
    step = ka.capture(lambda b: cg(a, b, maxiter=len(seen) + 2))
    for scale in (1, 2, 4, 0):
        x, info = step(b * scale)
        assert info == 0
        assert_same(x, want.numpy() * scale, gpu)
    with pytest.raises(ka.CaptureError, match="maxiter"):
        ka.capture(cg)(a, b)


def test_cg_stops_at_nan_and_refuses_bad_input():
    a = csr_array(chain(60, "f8"))
    assert cg(a, ka.full(60, np.nan))[1] == 1
    with pytest.raises(ValueError, match=r"\(60, 60\)"):
        cg(a, ka.ones(3))
    with pytest.raises(TypeError, match="scipy"):
        cg(chain(60, "f8"), ka.ones(60))


@pytest.mark.parametrize("passed", [False, True])
def test_a_replay_sees_new_values(gpu, passed):
    a, x = ka.sparse.csr_array(np.eye(2, dtype="f4"), device=gpu), ka.ones(2, "f4", device=gpu)
    step = ka.capture(lambda x, *given: (given[0] if given else a) @ x)
    for scale in (1, 1, 3, 3):
        if a.data[0] != scale:
            a.data = a.data * scale
        assert step(x, *[a][:passed]).tolist() == [scale, scale]


@pytest.mark.parametrize(("value", "dtype"), [(1, "u1"), (-128, "i1"), (True, "?")])
def test_subtracting_a_narrower_matrix(value, dtype):
    a, b = ka.sparse.csr_array([[5.0]]), ka.sparse.csr_array(np.array([[value]], dtype))
    assert (a - b).toarray().tolist() == [[5 - value]]
    assert sum([a, b]).toarray().tolist() == [[5 + value]]


def test_comparisons_are_refused():
    a = ka.sparse.csr_array([[5.0]])
    for compare in (a.__eq__, a.__ne__):
        with pytest.raises(TypeError, match="compared"):
            compare(0)


def test_moving_a_part_or_a_twin_leaves_a_matrix_whole(gpu):
    a = ka.sparse.csr_array(np.eye(2, dtype="f4"), device=gpu)
    assert a.indices.to_cpu().tolist() == [0, 1] and not ka.sparse.csr_array(a).to_cpu().is_gpu
    assert (a @ ka.ones(2, "f4", device=gpu)).tolist() == [1, 1]
