"""NumPy's less common arguments mean what they do there, and lists follow the other operand."""

import inspect
import warnings

import numpy as np
import pytest
from array_helpers import assert_gradients, assert_like_numpy, assert_matches, sample
from capture_helpers import QUICK

import kelparray as ka

MASK = sample((4, 3), bool, 3)
VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x.transpose(1, 2, 0),
    lambda x: x[::-1, :, ::2],
    lambda x: x[:1, 0].T,
]


@pytest.fixture(autouse=True)
def quiet_numpy():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def source(call):
    return inspect.getsource(call).strip()[:70]


def like_numpy(function, *bases, device=QUICK):
    assert_like_numpy(function, bases, device, note=f"{source(function)} {bases[0].dtype}")


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "mean", "var", "std", "all", "any"])
def test_where_and_initial(name):
    starts = [{}, {"initial": 1.5}] if name in ("sum", "prod", "max", "min") else [{}]
    for dtype in ("bool", "uint8", "float32", "complex64"):
        x = sample((4, 3), dtype)
        for options in [start | axis for start in starts for axis in ({}, {"axis": 0})]:
            like_numpy(lambda xp, x, m, o=options: getattr(xp, name)(a=x, where=m, **o), x, MASK)
            like_numpy(lambda xp, x, m, o=options: getattr(x, name)(where=m[0], **o), x, MASK)
            like_numpy(lambda xp, x, o=options: getattr(x[:0], name)(keepdims=True, **o), x)
            like_numpy(lambda xp, x, o=options: getattr(x[0, 0, ...], name)(**o), x)
        like_numpy(lambda xp, x, m: getattr(xp, name)(x[0], where=m, **starts[-1]), x, MASK)
    if name not in ("all", "any"):
        x = sample((4, 3), "f8")
        assert_gradients(lambda xp, x: getattr(x, name)(where=MASK, **starts[-1]), [x], "cpu")


def test_masked_reductions_on_kernels(bank):
    x = np.where(MASK, sample((4, 3), "f4"), np.nan).astype("f4")
    like_numpy(lambda xp, x, m: (x.sum(where=m), x.std(where=m)), x, MASK, device=bank)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.var(x, 1, mean=x.mean(1, keepdims=True), ddof=1),
        lambda xp, x: xp.max(x, 0, initial=x[0, 0] + 1),
        lambda xp, x: xp.argmax(x[0, 0, ...], axis=0),
        lambda xp, x: xp.squeeze(x[0, 0, ...], axis=0),
        lambda xp, x: xp.array(x, ndmin=4),
        lambda xp, x: xp.asarray(x, order="F", copy=False),
        lambda xp, x: xp.full_like(x, 3, shape=(2, 5, 1)),
        lambda xp, x: xp.zeros(3, order="K"),
        lambda xp, x: xp.eye(N=2, M=3, k=1, like=x),
        lambda xp, x: xp.arange(3, like=x),
        lambda xp, x: xp.linspace(start=x, stop=x + 1, num=5, axis=-1),
        lambda xp, x: xp.logspace(0, 2, 4, base=abs(x[0]).astype("f8"), axis=1),
        lambda xp, x: xp.concatenate([x, x], dtype="i4", casting="unsafe"),
        lambda xp, x: xp.vstack([x, x.astype("f8")], casting="no"),
        lambda xp, x: xp.einsum("ij->j", x, dtype="i4", casting="unsafe", order="C"),
        lambda xp, x: x.astype("i4", casting="safe"),
        lambda xp, x: x.reshape(-1, order="K"),
        lambda xp, x: xp.tile(A=x, reps=2),
        lambda xp, x: xp.permute_dims(x),
        lambda xp, x: x.view(dtype="i4").byteswap(),
        lambda xp, x: x.T.byteswap().copy().view("u4"),
    ],
    ids=source,
)
def test_arguments(call):
    like_numpy(call, sample((4, 3), "f4"))


@pytest.mark.parametrize("order", ["C", "F", "A", "K", "f", None])
def test_orders(order):
    def steps(x):
        return [stride for stride, length in zip(x.strides, x.shape, strict=True) if length > 1]

    base = sample((2, 3, 4), "f4")
    for view in VIEWS:
        ours, theirs = view(ka.asarray(base, device=QUICK)), view(base)
        for call in (
            lambda xp, x: xp.copy(x, order),
            lambda xp, x: xp.array(x, order=order),
            lambda xp, x: xp.asarray(x, order=order),
            lambda xp, x: xp.ones_like(x, order=order),
            lambda xp, x: xp.zeros_like(x, order=order, shape=(5, 6, 7)[: x.ndim]),
            lambda xp, x: x.astype("f8", order),
            lambda xp, x: x.ravel(order),
            lambda xp, x: x.flatten(order=order),
            lambda xp, x: x.reshape(2, -1, order=order if order != "K" else "A").copy(),
            lambda xp, x: xp.ones(x.shape, "f4", order if order not in ("A", "K") else "C"),
        ):
            assert_matches(call(ka, ours), call(np, theirs), note=source(call))
            assert steps(call(ka, ours)) == steps(call(np, theirs)), source(call)
        assert ours.tobytes(order) == theirs.tobytes(order)


@pytest.mark.parametrize(
    "mode, options",
    [
        *((mode, {}) for mode in ("maximum", "minimum", "mean", "median", "linear_ramp")),
        ("mean", {"stat_length": (2, 9)}),
        ("linear_ramp", {"end_values": ((1, 5), (-3, 2))}),
        ("reflect", {"reflect_type": "odd"}),
        ("symmetric", {"reflect_type": "odd"}),
        ("edge", {"color": 1}),
    ],
)
def test_pad_modes(mode, options):
    for widths in (2, ((0, 1), (11, 7))):
        for x in (sample((4, 3), "f8"), sample((4, 3), "i4"), sample((1, 2), "f8")):
            like_numpy(lambda xp, x, w=widths: xp.pad(x, w, mode, **options), x)
    if "color" not in options:
        assert_gradients(lambda xp, x: xp.pad(x, 2, mode, **options), [sample((3, 3), "f8")], "cpu")


def test_pad_by_a_function_and_with_nothing():
    def border(lane, widths, axis, options):
        lane[: widths[0]] = options["value"] + axis

    like_numpy(lambda xp, x: xp.pad(x, 1, border, value=5), sample((2, 3), "f4"))
    like_numpy(lambda xp, x: xp.pad(x, 1, "empty")[1:-1, 1:-1], sample((2, 3), "f4"))


def assigned(x, key, value, flat=False):
    (x.flat if flat else x)[key] = value
    return x


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: x + [1, 2, 3],
        lambda xp, x: (0.5, 2, 3) * x,
        lambda xp, x: x < range(3),
        lambda xp, x: x @ [[1], [2], [3]],
        lambda xp, x: assigned(x, 0, [1, 2, 3]),
        lambda xp, x: assigned(x, (0, slice(2)), (1, 2.5)),
        lambda xp, x: xp.where([True, False, True], x, 0),
        lambda xp, x: xp.add([1, 2, 3], 1, out=x),
        lambda xp, x: xp.concatenate([[[1, 2, 3]], x]),
        lambda xp, x: xp.append(x, [7]),
        lambda xp, x: xp.dot([1, 2, 3, 4], x),
        lambda xp, x: xp.average(x, 1, [1, 2, 3]),
        lambda xp, x: xp.searchsorted([-1, 0, 1], x),
        lambda xp, x: xp.take([5, 6], (x > 0).astype("i4")),
        lambda xp, x: xp.meshgrid([1, 2], x[0])[0],
        lambda xp, x: x.sum(where=[True, False, True]),
        lambda xp, x: np.maximum(x, [0, 1, 0]),
    ],
    ids=source,
)
def test_a_list_is_uploaded_and_counted(call):
    base = sample((4, 3), "f4")
    x = ka.asarray(base, device=QUICK)
    with ka.no_transfers(), pytest.raises(ka.ResidencyError, match="upload"):
        call(ka, x)
    with ka.track() as counts:
        result = call(ka, x)
    assert (counts.uploads, counts.downloads, result.device) == (1, 0, x.device)
    assert_matches(result, call(np, base))


def test_numpys_arrays_are_still_not_uploaded():
    x, row = ka.zeros((2, 3), device=QUICK), np.ones(3)
    for call in (lambda: x + row, lambda: x + [row, row], lambda: assigned(x, ..., [row, row])):
        with pytest.raises(ka.ResidencyError):
            call()
    assert assigned(x, 0, [x[1, 0] + 1, 2, 3]).tolist() == [[1, 2, 3], [0, 0, 0]]


def test_a_replay_keeps_a_list_on_the_device_until_it_changes():
    x, weights = ka.ones(2, device=QUICK), [1, 2]
    step = ka.capture(lambda x: x * weights)
    step(x)
    with ka.no_transfers():
        result = step(x)
    weights[0] = 5
    assert (result.tolist(), step(x).tolist()) == ([1, 2], [5, 2])


@pytest.mark.parametrize("view", VIEWS, ids=source)
def test_flags_base_flat_and_item(view):
    base = sample((2, 3, 4), "f4")
    whole = ka.asarray(base, device=QUICK)
    ours, theirs = view(whole), view(base)
    for key in ("C_CONTIGUOUS", "F", "WRITEABLE", "OWNDATA", "FORC"):
        assert ours.flags[key] == theirs.flags[key]
    assert ours.base is (None if theirs.base is None else whole)
    assert [x.item() for x in ours.flat] == list(theirs.flat)
    for index in ((-1,), ((1,),), (0,) * ours.ndim, ((-1,) * ours.ndim,)):
        assert ours.item(*index) == theirs.item(*index)
    for key in (3, -1, slice(None, None, 3), [[0, 3], [1, -2]]):
        assert_matches(ours.flat[key], theirs.flat[key])
        for value in (9, [1, 2, 3]) if type(key) is not int else (7,):
            assigned(ours, key, value, True), assigned(theirs, key, value, True)
            assert_matches(whole, base)
    ours.flat, theirs.flat = [1, 2], [1, 2]
    assert_matches(ka.sum(ours.flat), theirs.sum())
    with pytest.raises(IndexError):
        ours.flat[ours.size]


def test_views_outside_the_graph_have_a_base():
    z, w = ka.ones(4, ka.complex64), ka.ones(4, requires_grad=True)
    with ka.no_grad():
        assert w[1:][1:].base is w
    assert z.real[1:].base is z and z.view("f4").base is z and z.copy().base is None
    assert not ka.broadcast_to(z, (2, 4)).flags.writeable
    with pytest.raises(ValueError, match="writeable"):
        z.setflags(write=False)


def test_assigning_to_shape():
    x = ka.arange(6.0, device=QUICK)
    row, total = x[:3], ka.capture(lambda: x.sum(0))
    total(), total()
    x.shape = 2, -1
    row += 1
    assert x.tolist() == [[1, 2, 3], [3, 4, 5]] and total().tolist() == [4, 6, 8]
    for array, shape, error in (
        (x, 5, ValueError),
        (x.T, 6, AttributeError),
        (x.copy().requires_grad_(), 6, RuntimeError),
    ):
        with pytest.raises(error):
            array.shape = shape
        assert array.ndim == 2


def test_the_class_makes_an_empty_array_as_numpys_does():
    with ka.default_device(QUICK):
        made = (
            ka.RealArray((2, 3), dtype="f4", order="F"),
            ka.RealArray(shape=2),
            ka.RealArray(1, "i1"),
        )
    assert [(x.strides, x.is_gpu) for x in made] == [((4, 8), True), ((8,), True), ((1,), True)]
    for call in (lambda: ka.RealArray([1, 2]), lambda: ka.RealArray(2, "u1", b"ab"), ka.RealArray):
        with pytest.raises(TypeError, match="asarray"):
            call()


def test_tofile(tmp_path):
    ka.arange(4, device=QUICK)[::-1].tofile(tmp_path / "raw")
    assert np.fromfile(tmp_path / "raw", "i8").tolist() == [3, 2, 1, 0]


def test_any_byte_but_zero_is_true(device):
    raw = np.resize(np.array([0, 1, 2, 255, 0, 128], "u1"), 150)
    ours, theirs = ka.asarray(raw, device=device).view(bool), raw != 0
    for call in (lambda x: x.cumsum(), lambda x: x.nonzero(), lambda x: x == x[::-1]):
        assert_matches(call(ours), call(theirs))
