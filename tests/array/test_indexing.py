"""Index expressions, to read and to write, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as hnp

import kelparray as ka


def same(ours, expected):
    np.testing.assert_array_equal(ours.numpy(), expected, strict=True)


@st.composite
def shapes_and_keys(draw):
    """A shape and an index for it. Now and then the index is a wrong one."""
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    shape = tuple(n or draw(st.sampled_from([0, 2, 3])) for n in shape)
    common = draw(hnp.array_shapes(min_dims=0, max_dims=2, min_side=1, max_side=3))
    kinds = ["slice", "slice", "int", "array", "array", "list", "mask", "new", "bool", "dots"]
    key, axis = [], 0
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=4)):
        n = shape[axis] if axis < len(shape) else 1
        inside = st.integers(-n, max(n - 1, 0) + draw(st.sampled_from([0] * 15 + [1])))
        if kind == "new":
            key.append(None)
        elif kind == "bool":
            key.append(draw(st.sampled_from([True, np.True_, np.array(True), False])))
        elif kind == "dots":
            key.append(...)
            axis += draw(st.integers(0, 2))
        elif kind == "mask":
            width = draw(st.integers(1, 2))
            key.append(draw(hnp.arrays(bool, shape[axis : axis + width], fill=st.nothing())))
            axis += width
        elif axis < len(shape):
            axis += 1
            if kind in ("slice", "int"):
                key.append(draw(st.slices(n) if kind == "slice" else inside))
            else:
                own = tuple(draw(st.sampled_from([m, m, 1])) for m in common)
                dtype = draw(st.sampled_from([np.int64, np.int8]))
                array = draw(hnp.arrays(dtype, own, elements=inside, fill=st.nothing()))
                key.append(array.tolist() if kind == "list" else array)
    return shape, tuple(key)


def ours(key, device):
    return tuple(ka.asarray(k, device=device) if isinstance(k, np.ndarray) else k for k in key)


def check_expression(shape, key, device, convert, transposed):
    values = np.arange(np.prod(shape, dtype=int), dtype=np.float32)
    values = values.reshape(shape[::-1]).T if transposed else values.reshape(shape)
    x, our_key = ka.array(values, device=device), ours(key, device) if convert else key
    try:
        expected = values[key]
    except IndexError:
        try:
            empty = x[our_key].numpy().size == 0
        except IndexError:
            return
        assert empty and convert  # With no result, no kernel looks at a device index.
        return
    same(x[our_key], expected)
    new = -1 - np.arange(expected.size, dtype=np.float32).reshape(expected.shape)
    for value in (new, np.float32(0.5), new[(0,) * (new.ndim - 1) + (...,)] if new.size else new):
        if value.ndim > expected.ndim:
            continue
        our_value = ka.asarray(value, device=device) if isinstance(value, np.ndarray) else value
        values[key], x[our_key] = value, our_value
        same(x, values)
        # Flat positions, since `add.at` mishandles some mixed keys and broadcast values.
        places = np.arange(values.size).reshape(shape)[key]
        added = np.zeros(values.size, np.float32)
        np.add.at(added, np.ravel(places), np.broadcast_to(value, places.shape).ravel())
        values += added.reshape(shape)
        ka.add_at(x, our_key, our_value)
        same(x, values)


@settings(max_examples=600)
@given(shapes_and_keys(), st.booleans(), st.booleans())
def test_expressions_on_the_host(case, convert, transposed):
    check_expression(*case, "cpu", convert, transposed)


ROWS, MASK = np.array([2, 0, 2, -1]), np.arange(20).reshape(4, 5) % 3 == 0


@pytest.mark.parametrize(
    "key",
    [(ROWS,), (ROWS, slice(None), ROWS), (..., ROWS), (slice(None), MASK), (ROWS[:0],)],
    ids=["rows", "apart", "last", "mask", "none"],
)
def test_expressions_on_a_device(family, key):
    check_expression((3, 4, 5), key, family, True, False)


@settings(max_examples=200)
@given(shapes_and_keys(), st.sampled_from(["read", "set", "add"]))
def test_gradients_follow_the_elements(case, how):
    shape, key = case
    places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    try:
        picked = np.asarray(places[key])
    except IndexError:
        return
    x, weights = ka.ones(shape, requires_grad=True), places + 1.0
    if how == "read":
        (x[key] * (picked + 1.0)).sum().backward()
        counts = np.bincount(picked.ravel(), minlength=places.size).reshape(shape)
        return same(x.grad, counts * weights)
    value, y = ka.ones(picked.shape, requires_grad=True), x * 1
    writers = np.arange(picked.size).reshape(picked.shape)
    last = np.full(shape, -1)
    last[key] = writers
    if how == "set":
        y[key] = value
    else:
        ka.add_at(y, key, value)
    (y * weights).sum().backward()
    same(x.grad, np.where(last < 0, weights, 0) if how == "set" else weights)
    counted = last[key] == writers if how == "set" else True
    same(value.grad, np.where(counted, picked + 1.0, 0))


def test_reported_cases(bank):
    same(ka.arange(4, device=bank).reshape(2, 2)[[0, 1], [0, 1]], np.array([0, 3]))
    v = ka.asarray([3, 1, 2], device=bank)
    same(v[[-1, 0]], np.array([2, 3]))
    with pytest.raises(IndexError, match="Index 3 is out of bounds for axis 0 with size 3"):
        v[[0, 3]]
    w = ka.ones((3, 2), ka.float32, device=bank, requires_grad=True)
    w[[1, 1]].sum().backward()
    same(w.grad, np.float32([[0, 0], [2, 2], [0, 0]]))


def test_a_list_that_changes_later_does_not_change_the_gradient():
    w, index = ka.ones(3, requires_grad=True), np.array([0, 0])
    total = w[index].sum()
    index[:] = 2
    total.backward()
    assert w.grad.tolist() == [2, 0, 0]


def test_writing_to_a_leaf_is_refused_and_changes_nothing():
    w = ka.ones(3, requires_grad=True)
    for key in ([0], w > 0):
        with pytest.raises(RuntimeError, match="leaf"):
            w[key] = 5
    assert w.tolist() == [1, 1, 1]


@pytest.mark.parametrize("bad", [3, -4, 2**40])
def test_a_device_index_out_of_range_raises_and_touches_nothing(bank, bad):
    whole = ka.zeros(9, ka.float32, device=bank)
    x, index = whole[3:6], ka.asarray([bad, bad], device=bank)
    with pytest.raises(IndexError, match="take"):
        (ka.take(x, index) + 1).numpy()
    with pytest.raises(IndexError, match="assignment"):
        x[index] = 1
        x.numpy()
    with pytest.raises(IndexError, match="add_at"):
        ka.add_at(x, index, 1)
        x.numpy()
    same(whole, np.zeros(9, np.float32))


def test_values_that_overlap_the_target_are_read_first(bank):
    x = ka.arange(6, dtype=ka.float32, device=bank)
    x[[5, 4, 3, 2, 1, 0]] = x
    assert x.tolist() == [5, 4, 3, 2, 1, 0]


def test_launches_waits_and_transfers(gpu):
    w, index = ka.ones((50, 32), ka.float32, device=gpu), ka.arange(7, device=gpu)
    mask = w > 0
    with ka.no_transfers():
        with ka.track() as rows:
            w[index]
        with ka.track() as filling:
            w[mask] = 2
        assert w[mask].shape == (1600,)  # Its size is waited for, which is no transfer.
        with pytest.raises(ka.ResidencyError):
            w[[1, 2]]
    assert (rows.launches, rows.waits, filling.launches, filling.waits) == (1, 0, 1, 0)


def test_operands_in_different_places(gpu):
    x = ka.ones(3, ka.float32, device=gpu)
    with ka.no_transfers(), pytest.raises(ka.ResidencyError, match="upload"):
        x[ka.asarray([0])]
    with pytest.raises(ka.ResidencyError, match="index is on"):
        ka.ones(3)[x > 0]
    with pytest.raises(ka.ResidencyError):
        x[[0, 1]] = np.ones(2, np.float32)


@pytest.mark.parametrize(
    "key", [1.5, "a", [0.5], np.ones(2), [True, False], ([0, 1], [0, 1, 2]), ([0], [0], [0])]
)
def test_bad_indices(key):
    with pytest.raises(IndexError):
        ka.ones((3, 3))[key]


def test_bad_values():
    x = ka.zeros((3, 2), ka.int32)
    for key in ([0, 1], np.array([True, False, True])):
        with pytest.raises(ValueError, match=r"\(3, 2\).*\(2, 2\)"):
            x[key] = ka.ones((3, 2))
    with pytest.raises(ValueError, match="read-only"):
        ka.broadcast_to(x, (2, 3, 2))[[0]] = 1
    with pytest.raises(TypeError, match="float64"):
        ka.add_at(x, [0], 0.5)
    assert not x.numpy().any()


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("mode", ["raise", "wrap", "clip"])
def test_take(axis, mode):
    values = np.arange(24).reshape(2, 3, 4)
    for index in (1, [], [[1, -2], [0, 0]], [1] if mode == "raise" else [-30, 30]):
        same(ka.take(values, index, axis, mode=mode), np.take(values, index, axis, mode=mode))


@pytest.mark.parametrize("shape", [(3, 5), (1, 2)])
@pytest.mark.parametrize("axis", [0, 1])
def test_along_an_axis(bank, shape, axis):
    rng = np.random.default_rng(0)
    values = rng.random(shape if axis else shape[::-1], np.float32)
    index = rng.integers(-2, 2, (3, 4) if axis else (4, 3))
    x = ka.array(values, device=bank, requires_grad=True)
    result = ka.take_along_axis(x, ka.asarray(index, device=bank), axis)
    same(result, np.take_along_axis(values, index, axis))
    result.sum().backward()
    places = np.take_along_axis(np.arange(values.size).reshape(values.shape), index, axis)
    assert x.grad.numpy().ravel().tolist() == np.bincount(places.ravel(), None, x.size).tolist()
    ka.put_along_axis(x.detach(), index, 7, axis)
    np.put_along_axis(values, index, 7, axis)
    same(x, values)
