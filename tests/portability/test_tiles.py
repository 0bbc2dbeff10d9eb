"""The gpu family's product with every vendor's tiles, and with each way of loading its factors."""

import numpy as np
import pytest
from portability_helpers import altered, same, whole_numbers

import kelparray as ka
from kelparray.banks._opencl.tuning.settings import VENDORS, Tile
from kelparray.nn import functional as F

TILES = sorted({tile for entry in VENDORS.values() for tile in entry.tiles})


def check_product(device, a, b):
    same(ka.asarray(a, device=device) @ ka.asarray(b, device=device), a @ b)


@pytest.mark.parametrize("tile", TILES, ids=lambda tile: "x".join(map(str, tile)))
def test_every_default_tile(gpu_family, tile):
    device = altered(gpu_family, tile=tile)
    check_product(device, whole_numbers(tile.rows + 4, 20), whole_numbers(20, 68, seed=1))


@pytest.mark.parametrize(
    "m, k, n", [(36, 20, 40), (36, 20, 37), (35, 20, 40), (36, 19, 40), (36, 72, 40)]
)
def test_vector_loads_stop_at_the_edges(gpu_family, m, k, n):
    device = altered(gpu_family, tile=Tile(32, 32, 8, 4, 8))
    a, b = whole_numbers(m, k), whole_numbers(k, n, seed=1)
    check_product(device, a, np.asfortranarray(b))
    check_product(device, np.asfortranarray(a), b)


@pytest.mark.parametrize("block", [(4, 4), (8, 4), (4, 8)], ids=str)
def test_products_with_no_local_memory(gpu_family, block):
    device = altered(gpu_family, direct_block=block)
    check_product(device, whole_numbers(9, 12), whole_numbers(12, 536, seed=1))
    check_product(device, whole_numbers(9, 136), np.asfortranarray(whole_numbers(136, 7, seed=1)))
    check_product(device, np.asfortranarray(whole_numbers(9, 5)), whole_numbers(5, 7, seed=1))


def test_misaligned_and_padded_factors(gpu_family):
    a, b = whole_numbers(21, 24), whole_numbers(24, 40, seed=1)
    x, y = ka.asarray(a, device=gpu_family), ka.asarray(b, device=gpu_family)
    same(x[:, 1:21] @ y[:20, 2:38], a[:, 1:21] @ b[:20, 2:38])
    out = ka.zeros((21, 37), ka.float32, device=gpu_family)
    ka.matmul(x, y[:, :36], out=out[:, 1:])
    same(out, np.pad(a @ b[:, :36], ((0, 0), (1, 0))))


def test_convolution_with_vector_loads(gpu_family):
    def run(device):
        x = ka.asarray(whole_numbers(2, 5, 6, 16), device=device).transpose(0, 3, 1, 2)
        w = ka.asarray(whole_numbers(16, 16, 3, 3, seed=1), device=device)
        y = F.conv2d(x.requires_grad_(), w.requires_grad_(), padding=1)
        (y * y).sum().backward()
        return [value.numpy() for value in (y, x.grad, w.grad)]

    for ours, expected in zip(run(gpu_family), run("cpu"), strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_product_with_no_room_for_any_tile(gpu_family):
    device = altered(gpu_family, {"local_bytes": 256})
    check_product(device, whole_numbers(9, 14), whole_numbers(14, 11, seed=1))
