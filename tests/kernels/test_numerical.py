"""The kernels for transforms, factorisations and sparse products, small enough to simulate."""

import pytest
from interop_helpers import sample
from numerical_helpers import (
    check_cholesky,
    check_eigh,
    check_inverse_and_determinant,
    check_lengths,
    check_qr,
    check_solve,
    check_sparse_product,
    check_svd,
    check_triangles,
    hermitian,
    uneven,
)
from portability_helpers import altered

from kelparray.banks._opencl.linalg import cholesky, elimination, householder, jacobi, triangles
from kelparray.banks._opencl.planners import fourier


@pytest.fixture
def in_blocks(family, monkeypatch):
    """A device that takes even small matrices and short lines in pieces."""
    monkeypatch.setattr(fourier, "_MOST_BYTES", 256)
    monkeypatch.setattr(triangles, "_MOST_ROWS", 8)
    monkeypatch.setattr(elimination, "_SMALL", 8)
    monkeypatch.setattr(elimination, "_PANEL", {"cpu": 8, "gpu": 8})
    monkeypatch.setattr(cholesky, "_SMALL", 8)
    monkeypatch.setattr(cholesky, "_BAND", 16)
    monkeypatch.setattr(householder, "_SMALL_COLUMNS", 8)
    monkeypatch.setattr(householder, "_PANEL", 8)
    monkeypatch.setattr(jacobi, "_ONE_TEAM", 8)
    monkeypatch.setattr(jacobi, "_BLOCK", {"cpu": 4, "gpu": 4})
    monkeypatch.setattr(jacobi, "_SWEEPS", 10)
    return altered(family)


def test_transforms(family):
    check_lengths(family, "f4", [1, 2, 30, 32], [(3, 0), (0, 5)])


def test_transforms_in_blocks(in_blocks):
    check_lengths(in_blocks, "f4", [80], [(2, 0)])


@pytest.mark.parametrize("shape", [(17, 3, 3), (2, 13, 13)])
def test_elimination(family, shape):
    check_solve(family, "f4", shape)
    check_inverse_and_determinant(family, "f4", shape)


def test_elimination_in_blocks(in_blocks):
    check_inverse_and_determinant(in_blocks, "f4", (2, 17, 17))


def test_triangles(family):
    check_triangles(family, "f4", (2, 5, 5))


@pytest.mark.parametrize("shape", [(17, 3, 3), (2, 17, 17)])
def test_cholesky(family, shape):
    check_cholesky(family, "f4", shape)


def test_cholesky_in_blocks(in_blocks):
    check_cholesky(in_blocks, "f4", (19, 19))


def test_householder(family):
    check_qr(family, "f4", (3, 4, 3))
    check_qr(family, "f4", (17, 5))


def test_householder_in_blocks(in_blocks):
    check_qr(in_blocks, "f4", (19, 13))


def test_rotations(family):
    check_svd(family, sample((3, 4, 3)))
    check_eigh(family, hermitian((11, 11), "f4"))


def test_rotations_in_blocks(in_blocks):
    check_eigh(in_blocks, hermitian((13, 13), "f4"))


@pytest.mark.parametrize("trailing", [(), (2,), (19,)])
def test_sparse_products(family, trailing):
    longest = (
        300 if trailing == (19,) and family.startswith("cl_gpu") else 4200 if trailing else 17000
    )
    check_sparse_product(family, uneven([0, 3, longest, 0, 0, 1, 40, 0], 50), *trailing)
