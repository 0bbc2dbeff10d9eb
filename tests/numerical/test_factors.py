"""QR, eigenvalues and singular values against NumPy."""

import numpy as np
import pytest
from interop_helpers import assert_same, check, sample
from numerical_helpers import (
    assert_close,
    assert_orthonormal,
    check_eigh,
    check_qr,
    check_svd,
    hermitian,
    run,
    unitary,
)

import kelparray as ka
from kelparray import linalg


def dtypes_for(solver):
    return ["f4"] if solver.startswith("cl") else ["f4", "c16"]


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 5, 3), (3, 7), (20, 20), (90, 70), (2, 1600, 3)])
def test_qr(solver, shape):
    for dtype in dtypes_for(solver):
        check_qr(solver, dtype, shape)
        check_qr(solver, dtype, (*shape[:-2], min(shape[-2], 90), shape[-1]), "complete")


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 2, 2), (5, 3, 3), (14, 14)])
def test_eigh(solver, shape):
    for dtype in dtypes_for(solver):
        check_eigh(solver, a := hermitian(shape, dtype))
        upper = run(solver, lambda x: linalg.eigvalsh(x, "U"), np.triu(a))
        assert_close(upper, np.linalg.eigvalsh(a))


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 2, 2), (4, 5, 3), (3, 7), (40, 13)])
def test_svd(solver, shape, full):
    for dtype in dtypes_for(solver):
        check_svd(solver, sample(shape, dtype), full)


def awkward(n):
    q, steps = unitary((n, n), "f8"), np.arange(n)
    spectra = [np.ones(n), steps % 2, (-1.0) ** steps, 0.1**steps, np.float64(steps == 0)]
    others = [np.zeros((n, n)), np.ones((n, n)), np.eye(n)[::-1], 1 / (1 + steps + steps[:, None])]
    scaled = [hermitian((n, n), "f8") * size for size in (1e-30, 1e30)]
    matrices = [*(q * values @ q.T for values in spectra), *others, *scaled]
    return [np.float32(a + a.T) for a in matrices]


@pytest.mark.parametrize("n", [2, 9])
def test_repeated_zero_graded_and_extreme_values(solver, n):
    for a in awkward(n):
        check_eigh(solver, a)
        check_svd(solver, a)
        q, r = run(solver, linalg.qr, a)
        assert_orthonormal(q)
        assert_close(q @ r, a)


def test_a_diagonal_matrix_keeps_its_values(solver):
    values = np.float32([3, 1e-20, 7, 1e-10])
    assert run(solver, linalg.eigvalsh, np.diag(values)).tolist() == sorted(values)
    assert run(solver, linalg.svdvals, np.diag(values)) == pytest.approx(
        sorted(values)[::-1], 1e-6, 0
    )


def test_nan(solver):
    a = hermitian((3, 2, 2), "f4")
    a[1, 1, 0] = np.nan
    values = run(solver, linalg.eigvalsh, a)
    assert np.isnan(values[1]).all()
    assert_close(values[::2], np.linalg.eigvalsh(a[::2]))
    with pytest.raises(linalg.LinAlgError, match="did not converge"):
        run(solver, linalg.svdvals, a)


@pytest.mark.parametrize("shape", [(0, 3, 3), (0, 0), (3, 0), (0, 3)])
def test_empty_matrices(solver, shape):
    for name, options in (
        ("qr", ["complete"]),
        ("qr", []),
        ("svd", []),
        ("svd", [False]),
        ("pinv", []),
    ):

        def call(xp, a, name=name, options=options):
            return getattr(xp.linalg, name)(a, *options)

        check(solver, lambda a: call(ka, a), lambda a: call(np, a), sample(shape))


def test_singular_values_of_a_hermitian_matrix(solver):
    a = hermitian((2, 4, 4), "f4")
    u, values, vh = run(solver, lambda x: linalg.svd(x, hermitian=True), a)
    assert_close(values, np.linalg.svdvals(a))
    assert_close(u * values[:, None] @ vh, a)


def test_factors_replay(bank):
    step = ka.capture(
        lambda a: (linalg.svd(a).S, linalg.eigh(a + a.mT).eigenvalues, linalg.qr(a).R)
    )
    for seed in range(4):
        x = ka.asarray(a := sample((5, 3, 3), seed=seed), device=bank)
        with ka.track() as counts:
            results = step(x)
        assert_same(
            results, (np.linalg.svdvals(a), np.linalg.eigvalsh(a + a.mT), np.linalg.qr(a).R), bank
        )
    assert counts.waits == counts.uploads == counts.downloads == 0


@pytest.mark.parametrize(
    ("name", "n"),
    [("eig", 3), ("eigvals", 3), ("eigh", 257), ("eigvalsh", 257), ("svd", 257), ("svdvals", 257)],
)
def test_what_is_left_to_the_host_is_counted(gpu, name, n):
    function, x = getattr(linalg, name), ka.asarray(a := hermitian((n, n), "c8"), device=gpu)
    with ka.track() as counts:
        got = function(x)
    assert_same(got, want := getattr(np.linalg, name)(a), gpu)
    assert getattr(got, "_fields", None) == getattr(want, "_fields", None)
    assert counts.downloads == 1 <= counts.uploads
    with ka.no_transfers(), pytest.raises(ka.ResidencyError, match="runs on the host"):
        function(x)
    with pytest.raises(ka.CaptureError, match=r"is computed on the host.*test_factors.py:\d+"):
        ka.capture(lambda x: function(x))(x)


def test_a_captured_call_of_eig_on_the_host_is_not_replayed(gpu):
    x, on_host = ka.eye(2, dtype=ka.float32, device=gpu), ka.eye(2, device="cpu")
    step = ka.capture(lambda x: (x * 2, linalg.eigvals(on_host)))
    with pytest.warns(RuntimeWarning, match="eigvals is computed on the host"):
        for _ in range(4):
            assert step(x)[1].tolist() == [1, 1]


def test_eigenvalues_are_complex_unless_asked_through_numpy(bank):
    x = ka.asarray(a := hermitian((3, 3), "f4"), device=bank)
    want = np.linalg.eig(a)
    assert_same(linalg.eig(x), [part.astype("c8") for part in want], bank)
    assert_same(linalg.eigvals(x), want.eigenvalues.astype("c8"), bank)
    assert_same(np.linalg.eig(x), want, bank)
    assert_same(np.linalg.eigvals(x), want.eigenvalues, bank)


def test_a_parabola_far_from_zero_keeps_its_three_columns(solver):
    years = np.linspace(1990, 2020, 200, dtype="f4")
    a, b = np.vander(years, 3).astype("f4"), (0.01 * (years - 2005) ** 2).astype("f4")
    found = ka.linalg.lstsq(*(ka.asarray(x, device=solver) for x in (a, b)))
    assert found[2] == 3 and found[0].dtype == found[3].dtype == np.float32
    np.testing.assert_allclose(found[0].numpy(), np.linalg.lstsq(a, b)[0], rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-250, 1e-310, 1e300])
def test_singular_values_of_extreme_doubles(scale):
    a = np.array([[1.0, 2], [3, 4]]) * scale
    found = ka.linalg.svdvals(ka.asarray(a, device="plain"))
    np.testing.assert_allclose(found.numpy(), np.linalg.svdvals(a), rtol=1e-10)
