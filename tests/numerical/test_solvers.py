"""Systems, inverses, determinants and least squares against NumPy."""

import numpy as np
import pytest
from interop_helpers import assert_same, check, sample
from numerical_helpers import (
    assert_close,
    check_cholesky,
    check_inverse_and_determinant,
    check_solve,
    check_triangles,
    general,
    run,
    wide,
)

import kelparray as ka
from kelparray import linalg
from kelparray.linalg import LinAlgError


@pytest.mark.parametrize("shape", [(1, 1), (2, 9, 2, 2), (33, 8, 8), (3, 9, 9), (70, 70)])
def test_systems(solver, shape):
    for dtype in ["f4"] if solver.startswith("cl") else ["f4", "c16"]:
        check_solve(solver, dtype, shape)
        check_inverse_and_determinant(solver, dtype, shape)
        check_triangles(solver, dtype, shape)
        check_cholesky(solver, dtype, shape)


@pytest.mark.parametrize(
    "shapes",
    [
        ((3, 3), (3,)), ((4, 3, 3), (3,)), ((3, 3), (2, 4, 3, 2)), ((1, 1, 3, 3), (4, 3, 2)),
        ((2, 1, 3, 3), (4, 3, 1)), ((0, 3, 3), (3, 2)), ((3, 3), (3, 0)), ((0, 0), (0,)),
    ],
)  # fmt: skip
def test_systems_broadcast(solver, shapes):
    check(solver, linalg.solve, np.linalg.solve, general(shapes[0], "f4"), sample(shapes[1]))


def test_views_of_matrices(solver):
    def call(xp, a):
        return xp.linalg.solve(a[::-2, ::-1].mT, a[::2, :, 1::2])

    check(solver, lambda a: call(ka, a), lambda a: call(np, a), general((4, 5, 5), "f4"))


@pytest.mark.parametrize("n", [3, 20, 70])
def test_unfit_matrices_raise(solver, n):
    a = sample((5, n, n))
    a[3, -1] = a[3, 0]
    x, ones = ka.asarray(a, device=solver), ka.ones(n, ka.float32, device=solver)
    if solver != "cpu" and n < 64:  # Reciprocals, and blocks, round equal rows differently.
        assert linalg.det(x)[3].item() == 0
        assert [part[3].item() for part in linalg.slogdet(x)] == [0, -np.inf]
    x[3, :, 1] = 0
    for text, call in [
        (rf"inv.*\(5, {n}, {n}\).*Singular", lambda: linalg.inv(x)),
        ("solve.*Singular", lambda: linalg.solve(x, ones)),
        ("zero on its diagonal", lambda: linalg.solve_triangular(x, ones)),
        ("not positive definite", lambda: linalg.cholesky(x)),
    ]:
        with ka.no_transfers(), pytest.raises(LinAlgError, match=text):
            call()
    assert linalg.inv(x[:3]).shape == (3, n, n)


@pytest.mark.parametrize("name", ["inv", "cholesky"])
def test_a_replay_raises_by_the_next_read(bank, name):
    function, good = getattr(linalg, name), ka.eye(3, dtype=ka.float32, device=bank) * 4
    step, unused = (
        ka.capture(lambda a: function(a) + 1),
        ka.capture(lambda a: (function(a), a + 1)[1]),
    )
    for _ in range(3):
        with ka.track() as counts:
            result, _ = step(good), unused(good)
        assert result[0, 0].item() == {"inv": 1.25, "cholesky": 3}[name]
    assert counts.waits == 0
    for call in (step, unused):
        with pytest.raises(LinAlgError, match=name):
            call(good * 0).numpy()
    assert step(good)[0, 1].item() == 1


def test_a_batch_of_small_matrices_takes_one_launch(gpu):
    for n in (3, 9):
        a = ka.asarray(general((40, n, n), "f4"), device=gpu)
        a = a @ a.mT
        for name in ("solve", "solve_triangular", "inv", "det", "slogdet", "cholesky", "qr"):
            with ka.track() as counts:
                getattr(linalg, name)(*[a] * (1 + name.startswith("solve")))
            assert counts.launches == 1, name


@pytest.mark.parametrize("n", [4, 12, 72])
def test_only_the_determinant_itself_can_overflow(solver, n):
    a = np.diag(np.repeat(np.float32([2.0**100, 2.0**-100]), n // 2))
    assert run(solver, linalg.det, a) == pytest.approx(1, rel=1e-3)
    assert run(solver, linalg.det, np.abs(a) + np.eye(n, dtype="f4")) == np.inf
    assert run(solver, linalg.slogdet, a[: n // 2, : n // 2])[1] == pytest.approx(
        50 * n * np.log(2)
    )


@pytest.mark.parametrize("n", [3, 12])
def test_nan_stays_in_its_own_matrix(solver, n):
    a = general((3, n, n), "f4")
    a[1, 1, 1] = np.nan
    inverse, det = run(solver, lambda x: (linalg.inv(x), linalg.det(x)), a)
    assert np.isnan(inverse[1]).any() and np.isnan(det).tolist() == [False, True, False]
    assert_close(inverse[::2], np.linalg.inv(wide(a[::2])))


@pytest.mark.parametrize(
    "shapes",
    [
        ((9, 3), (9,)),
        ((9, 3), (9, 2)),
        ((3, 5), (3,)),
        ((4, 4), (4, 1)),
        ((0, 2), (0,)),
        ((3, 0), (3,)),
    ],
)
def test_least_squares(solver, shapes):
    check(solver, linalg.lstsq, np.linalg.lstsq, sample(shapes[0]), sample(shapes[1], seed=1))


@pytest.mark.parametrize("rows", [8, 5000])
def test_columns_that_add_up_lower_the_rank(solver, rows):
    """A column of ones beside a column for every group, as in a careless regression."""
    a = np.float32(np.c_[np.ones(rows), np.eye(3)[np.arange(rows) % 3]])
    b = sample(rows) + 1
    check(solver, linalg.lstsq, np.linalg.lstsq, a, b)
    assert_close(run(solver, np.linalg.pinv, a), np.linalg.pinv(wide(a), 1e-9), 4 * rows**0.5)
    assert run(solver, linalg.matrix_rank, a) == 3


@pytest.mark.parametrize("scales", [(1, 1e-4, 1e-8), (1e-3, 1e6, 1)])
def test_columns_in_other_units_are_kept(solver, scales):
    a, want = (sample((5000, 3)) + 2) * np.float32(scales), 1 / np.float32(scales)
    assert run(solver, linalg.lstsq, a, a @ want)[0] == pytest.approx(want, 1e-4)


def test_least_squares_replays_with_full_rank(gpu):
    step, b = ka.capture(linalg.lstsq), sample(9)
    for seed in range(3):
        a = sample((9, 3), seed=seed + 1)
        x, y = (ka.asarray(v, device=gpu) for v in (a, b))
        assert_same(step(x, y), np.linalg.lstsq(a, b), gpu)
    with pytest.raises(LinAlgError, match="full rank"):
        step(x * 0, y)[0].numpy()


DERIVED = {
    **{f"cond {p}": lambda xp, a, p=p: xp.linalg.cond(a, p) for p in (None, -2, 1, "fro")},
    **{f"norm {p}": lambda xp, a, p=p: xp.linalg.norm(a, p, (2, 0), True) for p in (2, -2, "nuc")},
    "cond of singular": lambda xp, a: xp.stack([xp.linalg.cond(a * 0, p) for p in (1, 2)]),
    "pinv": lambda xp, a: xp.linalg.pinv(a[:, 1:]),
    "pinv with cutoffs": lambda xp, a: xp.linalg.pinv(a, rtol=a[:, 0, 0] * 0 + 0.6),
    "pinv hermitian": lambda xp, a: xp.linalg.pinv(
        a @ a.mT - 2 * xp.eye(4, dtype="f4", like=a), hermitian=True
    ),
    "rank": lambda xp, a: xp.linalg.matrix_rank(a, 1.5),
    "rank of a vector": lambda xp, a: xp.linalg.matrix_rank(a[0, 0]),
    "negative power": lambda xp, a: xp.linalg.matrix_power(a, -2),
    "tensorinv": lambda xp, a: xp.linalg.tensorinv(a[0].reshape(2, 2, 4)),
    "tensorsolve": lambda xp, a: xp.linalg.tensorsolve(a[0].reshape(2, 2, 4), a[1, 0], (0, 1)),
    "multi_dot": lambda xp, a: xp.linalg.multi_dot([a[0, 0], a[1], a[2, :, :2], a[0, :2]]),
    "no matrices": lambda xp, a: (xp.linalg.det(a[:, :0, :0]), *xp.linalg.slogdet(a[:0])),
}


@pytest.mark.parametrize("name", DERIVED)
def test_derived_functions(solver, name):
    call = DERIVED[name]
    check(solver, lambda a: call(ka, a), lambda a: call(np, a), general((3, 4, 4), "f4"))


@pytest.mark.parametrize("dtypes", [("i4", "f4"), ("?", "?"), ("f4", "c8"), ("f8", "c8")])
def test_dtypes_are_numpys(dtypes):
    a, b = np.eye(2, dtype=dtypes[0]), np.ones(2, dtypes[1])
    check("plain", linalg.solve, np.linalg.solve, a, b)


def test_errors(bank):
    x = ka.ones((2, 3), ka.float32, device=bank)
    for error, text, call in [
        (LinAlgError, r"\(2, 3\).*square", lambda: linalg.inv(x)),
        (LinAlgError, r"\(3,\)", lambda: linalg.qr(x[0])),
        (LinAlgError, r"\(2, 3\) and \(3,\)", lambda: linalg.lstsq(x, x[0])),
        (LinAlgError, "empty", lambda: linalg.cond(x[:0])),
        (ValueError, r"\(2, 2\) and \(3,\)", lambda: linalg.solve(x[:, :2], x[0])),
        (ValueError, "trans", lambda: linalg.solve_triangular(x[:, :2], x, "H")),
        (TypeError, "float16", lambda: linalg.det(x.astype("f2"))),
        (NotImplementedError, "no gradient", lambda: linalg.svd(x.copy().requires_grad_())),
    ]:
        with pytest.raises(error, match=text):
            call()
    if x.is_gpu:
        with pytest.raises(ka.ResidencyError, match="solve"):
            linalg.solve(x[:, :2], np.ones(2))


@pytest.mark.parametrize("values", [[[3, 6], [1, 2]], [[3, 3], [1, 1]], [[6, 9], [2, 3]]])
def test_proportional_rows_are_singular(solver, values):
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        ka.linalg.inv(ka.asarray(values, ka.float32, device=solver))
