"""Products, einsum and diagonals against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from interop_helpers import assert_same, check, check_gradient, sample

import kelparray as ka
from kelparray._core.dtypes import SUPPORTED

# The function, its operands' shapes and its options. The first of each name also runs on OpenCL.
CASES = [
    ("dot", [(2, 3, 4), (2, 4, 5)], {}),
    *(("dot", shapes, {}) for shapes in ([(4,), (4,)], [(3, 4), (4,)], [(4,), (4, 20)])),
    *(("dot", shapes, {}) for shapes in ([(3, 4), (4, 5)], [(), (3,)], [(2, 0), (0, 3)])),
    ("vdot", [(2, 3), (3, 2)], {}),
    ("inner", [(2, 3), (4, 3)], {}),
    ("inner", [(2, 3), ()], {}),
    ("outer", [(2, 2), (3,)], {}),
    ("outer", [(1,), (1,)], {}),
    ("tensordot", [(3, 4, 5), (4, 3, 6)], {"axes": ([1, 0], [0, 1])}),
    *(("tensordot", [(2, 3), (2, 3)], {"axes": axes}) for axes in (0, 2, (-1, 1))),
    ("vecdot", [(2, 1, 4), (3, 4)], {}),
    ("vecdot", [(2, 4, 3), (4, 1)], {"axis": -2}),
    ("kron", [(2, 3), (2, 1, 2)], {}),
    ("kron", [(), (2,)], {}),
    ("trace", [(3, 4, 2)], {"offset": 1}),
    ("trace", [(3, 4, 2)], {"offset": -5, "axis1": 2, "axis2": 0}),
    ("diagonal", [(3, 4, 2)], {"offset": -1, "axis1": 1, "axis2": -1}),
    *(("diag", [shape], {"k": k}) for k in (-2, 0, 1) for shape in ((3,), (3, 4), (0,))),
]
FIRSTS = list({case[0]: case for case in reversed(CASES)}.values())
EINSUMS = [
    ("bij,bjk->bik", [(2, 4, 3), (2, 3, 5)]),
    ("iij->ji", [(3, 3, 2)]),
    ("ij,jk,kl", [(4, 3), (3, 2), (2, 5)]),
    ("...i,...i->...", [(2, 1, 4), (3, 4)]),
    ("ii", [(3, 3)]),
    ("Ba, aC", [(2, 1), (3, 2)]),
    ("i...j,j->...i", [(2, 3, 2, 4), (4,)]),
    (",i->i", [(), (3,)]),
    ("i,i,i->", [(3,), (3,), (3,)]),
]


def calls(name, options):
    return [lambda *args, xp=xp: getattr(xp, name)(*args, **options) for xp in (ka, np)]


@pytest.mark.parametrize(("name", "shapes", "options"), CASES)
def test_every_dtype_on_the_host(name, shapes, options):
    for dtype in SUPPORTED:
        values = [sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]
        check("cpu", *calls(name, options), *values)
    check("cpu", *calls(name, options), *map(sample, shapes, ["i2", "f4"]))
    check_gradient("cpu", *calls(name, options), *shapes)


@pytest.mark.parametrize(("name", "shapes", "options"), FIRSTS)
def test_on_the_device(gpu, name, shapes, options):
    check(gpu, *calls(name, options), *map(sample, shapes))
    check_gradient(gpu, *calls(name, options), *shapes)


@pytest.mark.parametrize(("subscripts", "shapes"), EINSUMS)
def test_einsum(bank, subscripts, shapes):
    both = [lambda *args, xp=xp: xp.einsum(subscripts, *args) for xp in (ka, np)]
    check(bank, *both, *map(sample, shapes))
    check_gradient("cpu", *both, *shapes)


@settings(max_examples=200)
@given(st.data(), st.lists(st.text("abcD", max_size=4), min_size=1, max_size=4))
def test_random_einsum(data, terms):
    lengths = {letter: data.draw(st.sampled_from([0, 1, 2, 3, 5, 5])) for letter in "abcD"}
    used = data.draw(st.permutations(sorted(set("".join(terms)))))
    ending = data.draw(st.sampled_from(["", *(f"->{''.join(used[:n])}" for n in range(5))]))
    dtype = data.draw(st.sampled_from(["?", "u1", "i8"]))
    values = [sample([lengths[c] for c in term], dtype, i) for i, term in enumerate(terms)]
    subscripts = ",".join(terms) + ending
    check("cpu", *(lambda *a, xp=xp: xp.einsum(subscripts, *a) for xp in (ka, np)), *values)


def test_einsum_sublists_out_and_dtype():
    a, b = sample((2, 3), "i1"), sample((3, 4), "i1")
    out = ka.empty((4, 2), ka.int32, device="cpu")
    assert ka.einsum(a, [0, 1], b, [1, ...], [..., 0], dtype=ka.int32, out=out) is out
    assert_same(out, (a.astype("i4") @ b).T, "cpu")


def test_einsum_orders_a_chain_to_stay_small(gpu):
    column = ka.ones((3000, 2), ka.float32, device=gpu)
    before = ka.memory_stats(gpu, reset_peak=True).in_use
    assert ka.einsum("ia,ja,jb->ib", column, column, column)[0, 0].item() == 6000
    assert ka.memory_stats(gpu).peak - before < 3000 * 3000


def test_numbers_go_anywhere_and_arrays_do_not(gpu):
    x = ka.asarray(np.arange(3), device=gpu)
    assert ka.dot(2, x).tolist() == [0, 2, 4]
    with pytest.raises(ka.ResidencyError):
        ka.dot(np.arange(3), x)


def test_diagonal_is_a_view():
    x = ka.zeros((2, 3), ka.int32, device="cpu")
    ka.diagonal(x[::-1], 1)[...] = 7
    assert x.tolist() == [[0, 0, 7], [0, 7, 0]]


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.dot(x, x),
        *(lambda xp, x, n=n: getattr(xp, n)(x, x[:, :1]) for n in ("inner", "vdot", "vecdot")),
        lambda xp, x: xp.tensordot(x, x, axes=1),
        *(lambda xp, x, s=s: xp.einsum(s, x) for s in ("i", "ii", "ij->k", "ij->ii", "i1", "i,j")),
        *(lambda xp, x, s=s: xp.einsum(s, x) for s in ("...->", "i..j", "ij->i->j")),
        lambda xp, x: xp.einsum("ij,ji", x, x),
    ],
)
def test_errors_are_numpys_and_give_the_shapes(call):
    with pytest.raises(ValueError):
        call(np, np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"\(2, 3\)"):
        call(ka, ka.ones((2, 3), device="cpu"))
