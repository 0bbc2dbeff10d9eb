"""Indexing, running totals and sorting, against NumPy."""

import numpy as np
import pytest

import kelparray as ka

LENGTH = 2**24


@pytest.fixture(scope="module")
def values():
    return np.random.default_rng(0).random(LENGTH, np.float32)


@pytest.fixture(scope="module")
def x(values, gpu):
    return ka.asarray(values, device=gpu)


def test_cumsum(compare, values, x):
    compare("cumsum, 2^24", lambda: ka.cumsum(x), {"NumPy": values.cumsum}, {"NumPy": 1})


@pytest.mark.parametrize("axis", [0, 1])
def test_cumsum_of_a_matrix(compare, values, x, axis):
    ours, theirs = x.reshape(4096, 4096), values.reshape(4096, 4096)
    label = f"cumsum, 4096x4096, axis {axis}"
    compare(label, lambda: ka.cumsum(ours, axis), {"NumPy": lambda: theirs.cumsum(axis)}, rounds=2)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_mask(compare, values, x, share):
    mask, chosen = x < share, values < share
    label = f"x[mask], 2^24, {share:.0%} true"
    compare(label, lambda: x[mask], {"NumPy": lambda: values[chosen]}, {"NumPy": 1}, rounds=3)


def test_take(compare, values, x):
    places = np.random.default_rng(1).integers(0, LENGTH, LENGTH)
    index = ka.asarray(places, device=x.device)
    peers = {"NumPy": lambda: values.take(places)}
    compare("take, 2^24", lambda: ka.take(x, index), peers, {"NumPy": 1}, rounds=3)


def test_argmax(compare, values, x):
    compare("argmax, 2^24", lambda: ka.argmax(x), {"NumPy": values.argmax}, {"NumPy": 1})


def test_argsort(compare, values, x):
    ours, peers = x[: 2**22], {"NumPy": lambda: values[: 2**22].argsort(stable=True)}
    compare("stable argsort, 2^22", lambda: ka.argsort(ours), peers, {"NumPy": 2}, rounds=2)


@pytest.mark.parametrize("length", [16, 200, 1000])
def test_argsort_of_rows(compare, values, x, length):
    ours, theirs = (a[: 2**20 // length * length].reshape(-1, length) for a in (x, values))
    peers = {"NumPy": lambda: theirs.argsort(stable=True)}
    compare(f"stable argsort, 2^20 in rows of {length}", lambda: ka.argsort(ours), peers, rounds=2)


def test_sorting_rows(compare, values, x):
    ours, theirs = (a[: 2**22].reshape(4096, 1024) for a in (x, values))
    peers = {"NumPy": lambda: np.sort(theirs)}
    compare("sort, 4,096 rows of 1,024", lambda: ka.sort(ours), peers, {"NumPy": 0.7})


def test_median(compare, values, x):
    ours, peers = x[: 2**22], {"NumPy": lambda: np.median(values[: 2**22])}
    compare("median, 2^22", lambda: ka.median(ours), peers, {"NumPy": 2})


def test_embedding_rows(compare, values, x):
    places = np.random.default_rng(1).zipf(1.2, 8192) % 32768
    index = ka.asarray(places, device=x.device)
    ours, theirs = x.reshape(32768, 512).copy(), values.reshape(32768, 512).copy()
    compare("w[index], 8192 rows of 512", lambda: ours[index], {"NumPy": lambda: theirs[places]})
    our_rows, their_rows = ours[index], theirs[places]
    peers = {"NumPy": lambda: np.add.at(theirs, places, their_rows)}
    compare("add_at, 8192 rows of 512", lambda: ka.add_at(ours, index, our_rows), peers, rounds=2)


def test_bincount(compare, gpu):
    labels = np.random.default_rng(1).integers(0, 256, 2**22)
    ours, peers = ka.asarray(labels, device=gpu), {"NumPy": lambda: np.bincount(labels)}
    compare("bincount, 2^22", lambda: ka.bincount(ours), peers, rounds=2)
