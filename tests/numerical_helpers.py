"""Checks of transforms, factorisations and sparse products that any device must pass."""

import numpy as np
import scipy.linalg
import scipy.sparse
from interop_helpers import sample

import kelparray as ka
from kelparray import linalg


def run(device, function, *values):
    """The results as NumPy arrays. Nothing is transferred, and the operands stay as they were."""
    arrays = [ka.array(x, device=device) for x in values]
    with ka.no_transfers():
        results = function(*arrays)
    for x, value in zip(arrays, values, strict=True):
        np.testing.assert_array_equal(x.numpy(), value)
    return [x.numpy() for x in results] if isinstance(results, tuple) else results.numpy()


def assert_close(got, want, roundings=32):
    """Same shape, and within so many roundings of the largest value. NaN never passes."""
    want = np.asarray(want)
    assert got.shape == want.shape
    limit = roundings * np.finfo(got.dtype).eps * np.abs(want).max(initial=0)
    assert np.abs(got - want).max(initial=0) <= limit


def wide(x):
    return x.astype(np.result_type(x, np.float64))


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def unitary(shape, dtype, seed=0):
    return np.linalg.qr(wide(sample(shape, dtype, seed))).Q


def general(shape, dtype):
    """Matrices with a condition number of 2, which need their rows exchanged."""
    scales = np.linspace(1, 2, shape[-1])
    return (unitary(shape, dtype) * scales @ unitary(shape, dtype, 1)).astype(dtype)


def lower_only(x):
    return np.where(np.tri(x.shape[-1], dtype=bool), x, np.nan)


def check_transform(device, name, x, **options):
    got = run(device, lambda x: getattr(ka.fft, name)(x, **options), x)
    assert got.dtype == getattr(np.fft, name)(x, **options).dtype
    assert_close(got, getattr(np.fft, name)(wide(x), **options), 8)


def check_lengths(device, dtype, lengths, shapes=((3, 0), (0, 19))):
    """Each kind of transform, along the axis that has 0 for its length."""
    for n in lengths:
        for shape in shapes:
            axis, shape = shape.index(0), [length or n for length in shape]
            z = sample(shape, np.result_type(dtype, 1j))
            for name in ("fft", "ifft", "irfft", "rfft"):
                check_transform(device, name, z.real if name == "rfft" else z, n=n, axis=axis)


def check_solve(device, dtype, shape, wanted=2):
    a, b = general(shape, dtype), sample((*shape[:-1], wanted), dtype)
    assert_close(run(device, linalg.solve, a, b), np.linalg.solve(wide(a), b), 16 + shape[-1])


def check_inverse_and_determinant(device, dtype, shape):
    a, roundings = general(shape, dtype) / 1.5, 16 + 2 * shape[-1]
    assert_close(run(device, linalg.inv, a), np.linalg.inv(wide(a)), roundings)
    assert_close(run(device, linalg.det, a), np.linalg.det(wide(a)), roundings)
    for got, want in zip(run(device, linalg.slogdet, a * 9), np.linalg.slogdet(a * 9), strict=True):
        assert got.dtype == want.dtype
        assert_close(got, want, roundings)


def check_triangles(device, dtype, shape, wanted=18):
    a = (sample(shape, dtype) / shape[-1] + 2 * np.eye(shape[-1])).astype(dtype)
    b = sample((*shape[:-1], wanted), dtype)
    for options in ("N", True, False), ("T", True, True), ("C", True, False), (0, False, False):
        given = lower_only(a) if options[1] else a
        got = run(device, lambda a, b, x=options: linalg.solve_triangular(a, b, *x), given, b)
        solve = np.vectorize(
            lambda a, b, x=options: scipy.linalg.solve_triangular(a, b, *x),
            signature="(n,n),(n,k)->(n,k)",
        )
        assert_close(got, solve(wide(a), wide(b)))


def check_cholesky(device, dtype, shape):
    a = general(shape, dtype)
    a = a @ adjoint(a)
    want = np.linalg.cholesky(wide(a))
    assert_close(run(device, linalg.cholesky, lower_only(a)), want)
    upper = run(device, lambda x: linalg.cholesky(x, upper=True), adjoint(lower_only(a)))
    assert_close(upper, adjoint(want))
    assert not np.tril(upper, -1).any()


def check_qr(device, dtype, shape, mode="reduced"):
    """The factors are NumPy's, signs and all."""
    a, k = sample(shape, dtype), min(shape[-2:])
    a[..., :k] = general((*shape[:-2], k, k), dtype) if shape[-2] == k else a[..., :k]
    q, r = run(device, lambda x: linalg.qr(x, mode), a)
    want = np.linalg.qr(wide(a), mode)
    assert_close(q, want.Q, 64)
    assert_close(r, want.R, 64)
    assert not np.tril(r, -1).any()
    assert_close(run(device, lambda x: linalg.qr(x, "r"), a), want.R[..., :k, :], 64)


def assert_orthonormal(columns):
    products = adjoint(columns) @ columns
    assert_close(products, np.broadcast_to(np.eye(columns.shape[-1]), products.shape), 64)


def check_eigh(device, a):
    values, vectors = run(device, linalg.eigh, lower_only(a))
    assert (values.dtype, vectors.dtype) == (a.real.dtype, a.dtype)
    assert_close(values, np.linalg.eigvalsh(wide(a)))
    assert_close(vectors * values[..., None, :] @ adjoint(vectors), a, 64)
    assert_orthonormal(vectors)


def hermitian(shape, dtype):
    a = sample(shape, dtype)
    return a + adjoint(a)


def check_svd(device, a, full=False):
    u, values, vh = run(device, lambda x: linalg.svd(x, full), a)
    want, k = np.linalg.svd(wide(a), full), values.shape[-1]
    assert (u.shape, vh.shape, values.dtype) == (want.U.shape, want.Vh.shape, a.real.dtype)
    assert_close(values, want.S)
    assert_close(run(device, linalg.svdvals, a), want.S)
    assert_close(u[..., :k] * values[..., None, :] @ vh[..., :k, :], a, 64)
    assert_orthonormal(u)
    assert_orthonormal(adjoint(vh))


def uneven(lengths, columns, dtype="f4"):
    """A SciPy matrix of small integers with rows of these lengths, unsorted and with repeats."""
    rng, entries = np.random.default_rng(0), sum(lengths)
    data = rng.integers(-3, 4, entries) * (1 + 2j if np.dtype(dtype).kind == "c" else 1)
    parts = data.astype(dtype), rng.integers(0, columns, entries), np.cumsum([0, *lengths])
    return scipy.sparse.csr_array(parts, shape=(len(lengths), columns))


def check_sparse_product(device, theirs, *trailing):
    x = np.random.default_rng(1).integers(0, 3, (theirs.shape[1], *trailing)).astype(theirs.dtype)
    got = run(device, ka.sparse.csr_array(theirs, device=device).__matmul__, x)
    np.testing.assert_array_equal(got, theirs @ x, strict=True)
