"""Rearranging, joining, splitting and padding, against NumPy."""

import numpy as np
import pytest
from array_helpers import LAYOUTS, assert_gradients, assert_like_numpy, assert_matches, sample
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

import kelparray as ka

CASES = {
    "reshape": lambda xp, x: xp.reshape(x, (2, -1)),
    "reshape F": lambda xp, x: x.reshape(-1, 2, order="F"),
    "ravel": lambda xp, x: xp.ravel(x),
    "ravel F": lambda xp, x: x.ravel("F"),
    "flatten": lambda xp, x: x.flatten(),
    "flatten F": lambda xp, x: x.flatten("F"),
    "ascontiguousarray": lambda xp, x: xp.ascontiguousarray(x),
    "moveaxis": lambda xp, x: xp.moveaxis(xp.expand_dims(x, (0, -1)), (0, 1), (-1, 0)),
    "squeeze": lambda xp, x: xp.squeeze(x[None]),
    "matrix_transpose": lambda xp, x: x.mT,
    "flip": lambda xp, x: xp.flip(x),
    "flipud": lambda xp, x: xp.flipud(x),
    "fliplr": lambda xp, x: xp.fliplr(x),
    "rot90": lambda xp, x: [xp.rot90(x, k) for k in range(-1, 4)],
    "atleast": lambda xp, x: [xp.atleast_1d(x), xp.atleast_2d(x), *xp.atleast_3d(x, x.ravel())],
    "broadcast_arrays": lambda xp, x: xp.broadcast_arrays(x, xp.stack([x, x])),
    "meshgrid": lambda xp, x: xp.meshgrid(x.ravel()[:2], x.ravel()[:3], x.ravel()[:4]),
    "meshgrid ij": lambda xp, x: xp.meshgrid(x.ravel()[:2], x, indexing="ij", sparse=True),
    "tril": lambda xp, x: xp.tril(xp.atleast_1d(x), 1),
    "triu": lambda xp, x: xp.triu(xp.stack([x, x]), -1),
    "concat": lambda xp, x: xp.concat([x, 2 * x, x], axis=-1),
    "concat flat": lambda xp, x: xp.concatenate([x, x.T], axis=None),
    "stack": lambda xp, x: xp.stack([x, -x], axis=-1),
    "hstack": lambda xp, x: xp.hstack([x, -x]),
    "vstack": lambda xp, x: xp.vstack([x, -x]),
    "dstack": lambda xp, x: xp.dstack([x, -x]),
    "column_stack": lambda xp, x: xp.column_stack([x.ravel(), -x.ravel()]),
    "append": lambda xp, x: xp.append(x, x),
    "asarray": lambda xp, x: xp.asarray([[x, -x], (x, x)]),
    "split": lambda xp, x: xp.split(xp.atleast_2d(x), 2, axis=1),
    "split at": lambda xp, x: xp.split(xp.atleast_1d(x), [1, -1, 9], axis=-1),
    "array_split": lambda xp, x: xp.array_split(x.ravel(), 5),
    "hsplit": lambda xp, x: xp.hsplit(x, 2),
    "vsplit": lambda xp, x: xp.vsplit(x, [1]),
    "unstack": lambda xp, x: xp.unstack(x, axis=-1),
    "tile": lambda xp, x: xp.tile(x, (2, 1, 3)),
    "tile fewer": lambda xp, x: xp.tile(x, 2),
    "repeat": lambda xp, x: x.repeat(2, axis=-1),
    "repeat flat": lambda xp, x: xp.repeat(x, 3),
    "roll": lambda xp, x: xp.roll(x, (1, -6, 3), (0, 1, 1)),
    "roll flat": lambda xp, x: xp.roll(x, 5),
    "pad": lambda xp, x: xp.pad(x, ((1, 2), (0, 3)), constant_values=7),
    "pad values": lambda xp, x: xp.pad(x, 1, constant_values=((1, 2), (3, 4))),
    "pad edge": lambda xp, x: xp.pad(x, (2, 1), "edge"),
    "pad reflect": lambda xp, x: xp.pad(x, (2, 9), "reflect"),
    "pad symmetric": lambda xp, x: xp.pad(x, (9, 2), "symmetric"),
    "pad wrap": lambda xp, x: xp.pad(x, (7, 2), "wrap"),
    "linspace": lambda xp, x: xp.linspace(x, 3 * x + 1, 4),
}


def case(name, layout, dtype):
    shape, view = LAYOUTS[layout]
    return lambda xp, x: CASES[name](xp, view(xp, x)), [sample(shape, dtype)]


@pytest.mark.parametrize("name", CASES)
def test_values_in_every_layout(name):
    for layout in LAYOUTS:
        for dtype in ("float32", "uint8", "complex64"):
            steps = 4 if name == "linspace" else 0
            assert_like_numpy(*case(name, layout, dtype), "cpu", steps, f"{layout} {dtype}")


@pytest.mark.parametrize("name", CASES)
def test_gradients_in_every_layout(name):
    for layout in LAYOUTS:
        function, bases = case(name, layout, "float64")
        try:
            function(np, *bases)
        except (ValueError, IndexError):
            continue  # The value test checks that this is refused.
        assert_gradients(function, bases, "cpu", layout)


@pytest.mark.parametrize(
    "name", ["concat", "asarray", "triu", "tile", "roll", "pad", "pad reflect", "linspace"]
)
def test_on_opencl(name, gpu):
    function, bases = case(name, "contiguous", "float32")
    assert_like_numpy(function, bases, gpu, 4 if name == "linspace" else 0)
    assert_gradients(function, bases, gpu)


SHAPES = arrays.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=4)


@settings(max_examples=150)
@given(st.data(), SHAPES, st.sampled_from(["constant", "edge", "reflect", "symmetric", "wrap"]))
def test_pad_by_any_widths(data, shape, mode):
    widths = [data.draw(st.tuples(st.integers(0, 20), st.integers(0, 20))) for _ in shape]
    assert_like_numpy(lambda xp, x: xp.pad(x, widths, mode), [sample(shape, "float32")], "cpu", 0)


@given(st.data(), SHAPES)
def test_roll_by_any_shifts(data, shape):
    moves = st.tuples(st.integers(-9, 9), st.integers(-len(shape), len(shape) - 1))
    shifts, axes = zip(*data.draw(st.lists(moves, min_size=1, max_size=4)), strict=True)
    assert_like_numpy(lambda xp, x: xp.roll(x, shifts, axes), [sample(shape, "float32")], "cpu", 0)


@given(st.data(), SHAPES, st.lists(st.integers(-6, 6), max_size=4).map(sorted))
def test_split_anywhere(data, shape, cuts):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    assert_like_numpy(lambda xp, x: xp.split(x, cuts, axis), [sample(shape, "float32")], "cpu", 0)


@given(st.data(), SHAPES)
def test_repeat_by_any_counts(data, shape):
    axis = data.draw(st.integers(0, len(shape) - 1))
    counts = data.draw(st.lists(st.integers(0, 3), min_size=shape[axis], max_size=shape[axis]))
    function, bases = lambda xp, x: xp.repeat(x, counts, axis), [sample(shape, "float64")]
    assert_like_numpy(function, bases, "cpu", 0)
    assert_gradients(function, bases, "cpu")


def test_counts_on_the_device_are_not_downloaded(bank):
    x, counts = ka.asarray([5, 6, 7], device=bank), ka.asarray([2, 0, 1], device=bank)
    with ka.no_transfers():
        result = ka.repeat(x, counts)
    assert result.tolist() == ka.repeat(x, [2, 0, 1]).tolist() == [5, 5, 7]


def test_joining_promotes_and_takes_numbers_and_out(bank):
    small, real = ka.asarray([1, 2], "int8", device=bank), ka.asarray([0.5], "float32", device=bank)
    out = ka.empty(3, "float32", device=bank)
    assert ka.concat([small, real], out=out) is out
    assert out.tolist() == [1, 2, 0.5]
    with ka.no_transfers():
        longer = ka.append(small, 3)
    assert_matches(longer, np.array([1, 2, 3]))


def test_joining_across_devices_is_refused(gpu):
    with pytest.raises(ka.ResidencyError, match="concat.*cpu"):
        ka.concat([ka.ones(2, "float32", device=gpu), np.ones(2, "float32")])


def test_views_share_memory_and_copies_do_not():
    x = ka.zeros((2, 4), device="cpu")
    views = [x.ravel(), ka.flip(x), ka.split(x, 2)[1], ka.unstack(x)[0], ka.moveaxis(x, 0, 1)]
    copies = [x.flatten(), ka.tile(x, 1), x.repeat(1), ka.roll(x, 0), ka.pad(x, 0), ka.concat([x])]
    assert all(np.shares_memory(view.data, x.data) for view in views)
    assert not any(np.shares_memory(copy.data, x.data) for copy in copies)


def test_pad_by_axis():
    assert ka.pad(ka.ones((1, 1), "int8"), {-1: (1, 2)}).tolist() == [[0, 1, 0, 0]]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: ka.concat([x, x.T]), ValueError, r"\(2, 3\) and array 1 has shape \(3, 2\)"),
        (lambda x: ka.concat([]), ValueError, "at least one"),
        (lambda x: ka.concat(v for v in x), TypeError, "list or tuple"),
        (lambda x: ka.concat([x], dtype="int8"), TypeError, "float64 into int8"),
        (lambda x: ka.concat([x], axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: ka.concat([x], out=3), TypeError, "out must be an array"),
        (lambda x: ka.stack([x, x[0]]), ValueError, r"array 1 has shape \(3,\)"),
        (lambda x: ka.split(x, 2, axis=1), ValueError, "array_split"),
        (lambda x: ka.split(x, 0), ValueError, "positive"),
        (lambda x: ka.pad(x, -1), ValueError, "negative"),
        (lambda x: ka.pad(x, 1.5), TypeError, "integer"),
        (lambda x: ka.pad(x, (1, 2, 3)), ValueError, r"shape \(2, 3\)"),
        (lambda x: ka.pad(x, 1, "mirror"), ValueError, "reflect"),
        (lambda x: ka.repeat(x, -1), ValueError, "negative"),
        (lambda x: ka.repeat(x, [1, 2], axis=1), ValueError, r"\(2,\) do not fit axis 1"),
        (lambda x: ka.repeat(x, ka.ones(6)), TypeError, "integers"),
        (lambda x: ka.roll(x, (1, 2, 3), (0, 1)), ValueError, "different lengths"),
        (lambda x: ka.moveaxis(x, (0, 1), 0), ValueError, "numbers of axes"),
        (lambda x: ka.broadcast_shapes((2,), (3,)), ValueError, r"\(2,\) and \(3,\)"),
        (lambda x: ka.meshgrid(x, indexing="yx"), ValueError, "yx"),
        (lambda x: x.reshape(4), ValueError, r"\(2, 3\) into shape \(4,\)"),
    ],
)
def test_bad_arguments(call, kind, message):
    with pytest.raises(kind, match=message):
        call(ka.ones((2, 3), device="cpu"))
