"""Transforms, factorisations and sparse products, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.fft
import scipy.sparse

import kelparray as ka

both_precisions = pytest.mark.parametrize("dtype", ["float32", "float64"])


def normal(dtype, *shape):
    parts = np.random.default_rng(0).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def positive_definite(dtype, *shape):
    a = normal(dtype, *shape, shape[-1])
    return a @ a.mT + shape[-1] * np.eye(shape[-1], dtype=dtype)


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "target"),
    [
        ("fft2", "complex64", (1024, 1024), 3),
        ("fft2", "complex128", (1024, 1024), None),
        ("rfft", "float32", (4096, 1000), 1.5),
        ("rfft", "float64", (4096, 1000), 1.5),
        ("fft", "complex64", (2**20,), None),
        ("fft", "complex64", (256, 1009), None),
    ],
)
def test_transforms(compare, gpu, name, dtype, shape, target):
    values = normal(dtype, *shape)
    x = ka.asarray(values, device=gpu)
    # With its default norm, NumPy takes single precision through double, and is slower.
    peers = {
        "NumPy": lambda: getattr(np.fft, name)(values, norm="ortho"),
        "SciPy, all cores": lambda: getattr(scipy.fft, name)(values, norm="ortho", workers=-1),
    }
    label = f"{name}, {'x'.join(map(str, shape))} {dtype}"
    compare(label, lambda: getattr(ka.fft, name)(x, norm="ortho"), peers, {"NumPy": target}, 5)


def against_numpy(compare, gpu, name, *values, target=None, **options):
    arrays = [ka.asarray(x, device=gpu) for x in values]
    label = f"{name}, {'x'.join(map(str, values[0].shape))} {values[0].dtype}"
    peers = {"NumPy": lambda: getattr(np.linalg, name)(*values, **options)}
    compare(label, lambda: getattr(ka.linalg, name)(*arrays, **options), peers, {"NumPy": target})


@both_precisions
def test_large_matrices(compare, gpu, dtype):
    against_numpy(compare, gpu, "solve", normal(dtype, 2048, 2048), normal(dtype, 2048), target=0.7)
    against_numpy(compare, gpu, "cholesky", positive_definite(dtype, 2048), target=0.7)
    against_numpy(compare, gpu, "qr", normal(dtype, 1024, 1024))


@both_precisions
@pytest.mark.parametrize("n", [3, 5, 8])
def test_many_small_systems(compare, gpu, dtype, n):
    a, b = normal(dtype, 100_000, n, n), normal(dtype, 100_000, n, 1)
    against_numpy(compare, gpu, "solve", a, b, target=4)


@both_precisions
def test_spectra(compare, gpu, dtype):
    against_numpy(compare, gpu, "eigh", positive_definite(dtype, 100_000, 3))
    against_numpy(compare, gpu, "eigh", positive_definite(dtype, 256))
    against_numpy(compare, gpu, "svd", normal(dtype, 10_000, 256), full_matrices=False)
    against_numpy(compare, gpu, "lstsq", normal(dtype, 100_000, 32), normal(dtype, 100_000))


def sparse_matrix(kind, dtype):
    """Five million entries."""
    rng, rows = np.random.default_rng(0), 100_000
    if kind == "stencil":
        options = {"offsets": [-1000, -1, 0, 1, 1000], "shape": (10**6, 10**6), "dtype": dtype}
        return scipy.sparse.diags_array([-1, -1, 4, -1, -1], format="csr", **options)
    weights = np.ones(rows) if kind == "random" else 1 / np.arange(1, rows + 1)
    indptr = np.cumsum([0, *rng.multinomial(5_000_000, weights / weights.sum())], dtype=np.int32)
    parts = normal(dtype, 5_000_000), rng.integers(0, rows, 5_000_000, np.int32), indptr
    return scipy.sparse.csr_array(parts, shape=(rows, rows)).sorted_indices()


@both_precisions
@pytest.mark.parametrize("kind", ["stencil", "random", "uneven"])
def test_sparse_product(compare, gpu, kind, dtype):
    theirs = sparse_matrix(kind, dtype)
    values = normal(dtype, theirs.shape[1])
    ours, x = ka.sparse.csr_array(theirs, device=gpu), ka.asarray(values, device=gpu)
    label = f"CSR times vector, 5 million entries, {kind}, {dtype}"
    compare(label, lambda: ours @ x, {"SciPy": lambda: theirs @ values}, {"SciPy": 1.3}, 10)
