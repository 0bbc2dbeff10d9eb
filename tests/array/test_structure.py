"""NumPy's structural names: grids, indices, editing, choosing and writing in place."""

import inspect
import itertools

import numpy as np
import pytest
from array_helpers import DTYPES, LAYOUTS, assert_gradients, assert_matches, sample
from capture_helpers import QUICK, counted

import kelparray as ka
from kelparray.banks import NumpyBank, register_bank

ERRORS = (IndexError, TypeError, ValueError, OverflowError, ZeroDivisionError)
OLD_NUMPY = np.lib.NumpyVersion(np.__version__) < "2.2.0"


class Narrow(NumpyBank):
    has_float64 = False


register_bank("narrowed", lambda: [Narrow()])


def written(function):
    """A call that gives a copy of `x` once `function` has written to it."""

    def call(xp, x, i):
        y = (x * 1 if x.dtype != bool else x.copy()).T.copy().T
        function(xp, y, i)
        return y

    call.__wrapped__ = function
    return call


def source(call):
    return inspect.getsource(call).partition(":")[2].strip(" ,\n")[:70]


def compare(call, bases, device, steps=0, note="", moves=False):
    """`call(xp, *arrays)` gives NumPy's result or its type of error, with no download."""
    arrays = [ka.array(base, device=device) for base in bases]
    try:
        expected = call(np, *(np.array(base) for base in bases))
    except ERRORS as error:
        with ka.default_device(device), pytest.raises(ERRORS) as ours:
            call(ka, *arrays)
            ka.synchronize(device)
            raise AssertionError(f"{note}: NumPy raises {error!r}") from None
        assert isinstance(ours.value, next(k for k in ERRORS if isinstance(error, k))), note
        return
    with ka.default_device(device), ka.track() as counts:
        actual = call(ka, *arrays)
    assert counts.downloads == 0 and (moves or counts.uploads == 0), note
    assert_matches(actual, expected, steps, note=note)
    for result in actual if isinstance(actual, (tuple, list)) else [actual]:
        assert result.device == ka.empty(0, bool, device=device).device, note
    for array, base in zip(arrays, bases, strict=True):
        assert_matches(array, base, 0, note=f"{note}: an input changed")


def windows(xp):
    return xp.lib.stride_tricks


X, I = sample((3, 4), "float32"), np.array([2, 0, 2, 1])  # noqa: E741

# These take a (3, 4) array and four indices below 3. Their shapes do not depend on values.
OF_VALUES = [
    lambda xp, x, i: xp.r_[x[0], 7, x[1]],
    lambda xp, x, i: xp.c_[x, x[:, 0]],
    lambda xp, x, i: xp.diagflat(x[:2, :2], -1),
    lambda xp, x, i: xp.delete(x, 1, 0),
    lambda xp, x, i: xp.delete(x, np.s_[1::3]),
    lambda xp, x, i: xp.delete(x, i[0], 1),
    lambda xp, x, i: xp.insert(x, 1, x[:, 0], axis=1),
    lambda xp, x, i: xp.insert(x, i, x[0, 0], axis=1),
    lambda xp, x, i: xp.resize(x, (5, 5)),
    lambda xp, x, i: xp.rollaxis(x.copy(), 1),
    lambda xp, x, i: xp.dsplit(x[None].copy(), 2),
    lambda xp, x, i: xp.block([[x, x[:, :1]], [x[0], x[1, 1]]]),
    lambda xp, x, i: xp.choose(i, x),
    lambda xp, x, i: xp.choose(i, [x, x[0], x[:, :1]]),
    lambda xp, x, i: xp.select([i == 0, i < 2], [x, x[0]], x[1]),
    lambda xp, x, i: xp.apply_along_axis(lambda lane: lane[::-2], 0, x),
    lambda xp, x, i: xp.apply_over_axes(lambda y, axis: y.take(0, axis), x, (0, -1)),
    lambda xp, x, i: windows(xp).sliding_window_view(x, (2, 3))[:, ::-1].copy(),
    lambda xp, x, i: windows(xp).sliding_window_view(x, (2, 2), (1, 1)).copy(),
    lambda xp, x, i: windows(xp).as_strided(x, (2, 2, 4), (x.strides[0], *x.strides)).copy(),
    lambda xp, x, i: xp.asfortranarray(x),
    written(lambda xp, x, i: xp.put(x, i * 5, x[1, :3])),
    written(lambda xp, x, i: xp.putmask(x, xp.tri(3, 4, 1, bool), x[:2, 1])),
    written(lambda xp, x, i: xp.place(x, xp.tri(3, 4, 1, bool), x[:2, 1])),
    written(lambda xp, x, i: xp.copyto(x, x[0], where=i > 0)),
    written(lambda xp, x, i: xp.fill_diagonal(x, x[:2, 3])),
    written(lambda xp, x, i: xp.fill_diagonal(x.T[:, :2], x[0, 3], wrap=True)),
]
OF_INDICES = [
    lambda xp, x, i: xp.mgrid[0:3, 1:6:2],
    lambda xp, x, i: xp.ogrid[0:1:5j, -1 : 1 : np.float32(0.5)],
    lambda xp, x, i: xp.r_[1:4, 0, i],
    lambda xp, x, i: x[xp.ix_(i, i[:2])],
    lambda xp, x, i: xp.indices((2, 3, 4), xp.int32),
    lambda xp, x, i: xp.fromfunction(lambda a, b: a - 2 * b, (3, 2)),
    lambda xp, x, i: xp.unravel_index(i * 5, (2, 3, 2), "F"),
    lambda xp, x, i: xp.ravel_multi_index((i, i - 1, 7), (3, 4, 2), ("raise", "wrap", "clip")),
    lambda xp, x, i: xp.tril_indices_from(x, 1),
    lambda xp, x, i: xp.mask_indices(4, xp.triu, 1),
    lambda xp, x, i: xp.diag_indices(3),
    lambda xp, x, i: xp.packbits(x > 0),
    lambda xp, x, i: xp.unpackbits((i * 101).astype(xp.uint8)[None], 0, 9, "little"),
    lambda xp, x, i: xp.isreal(x),
    lambda xp, x, i: xp.asarray_chkfinite(x) + 1,
    lambda xp, x, i: xp.vectorize(lambda a, b: (a * a, b + 1))(x, i),
]
WAITING = [
    lambda xp, x, i: xp.delete(x, i, 1),
    lambda xp, x, i: xp.delete(x, i > 1, 1),
    lambda xp, x, i: xp.compress(i[:3], x, 1),
    lambda xp, x, i: xp.extract(x > 0, x),
    lambda xp, x, i: xp.trim_zeros(x[0] * (i < 2).astype(x.dtype)),
    lambda xp, x, i: xp.mgrid[i[1] : i[0], i[1] : i[0] : 3j],
    lambda xp, x, i: xp.real_if_close(x + np.complex64(1e-9j)),
]
WITH_LISTS = [
    lambda xp, x, i: xp.delete(x, [-1, 0, 0], 1),
    lambda xp, x, i: xp.insert(x, [3, 0, 3], [[1], [2], [3]], 0),
    lambda xp, x, i: xp.r_["0,2", x, [1, 2, 3, 4]],
    lambda xp, x, i: x[xp.ix_([True, False, True], [3, 1])],
    lambda xp, x, i: xp.compress([0, 1, 1], x, 0),
    lambda xp, x, i: xp.choose(i, [[1, 2, 3, 4], 5, x]),
    lambda xp, x, i: xp.block([[1, 2], [3, 4]]),
    written(lambda xp, x, i: xp.put(x, [0, 13, -20], [1, 2], "wrap")),
    written(lambda xp, x, i: xp.copyto(x, [1, 2, 3, 4], where=[[True], [False], [True]])),
]


@pytest.mark.parametrize("place", ["cpu", QUICK, "narrowed"])
@pytest.mark.parametrize("call", OF_VALUES + OF_INDICES + WAITING + WITH_LISTS, ids=source)
def test_numpys_answers_with_nothing_moved(call, place):
    compare(call, [X, I], place, moves=call in WITH_LISTS)


def test_numpys_answers_from_kernels(family, families):
    """The families share the calls, which are captured so that their kernels are built together."""
    calls = (OF_VALUES + OF_INDICES + WITH_LISTS[:1])[families.index(family) :: len(families)]
    everything = ka.capture(lambda x, i: [call(ka, x, i) for call in calls])
    with ka.default_device(family):
        results = everything(ka.array(X), ka.array(I))
    for call, result in zip(calls, results, strict=True):
        assert_matches(result, call(np, X, I), 2, note=source(call))


@pytest.mark.parametrize("call", WAITING[4::2], ids=source)
def test_shapes_that_kernels_decide(gpu, call):
    compare(call, [X, I], gpu)


@pytest.mark.parametrize("call", OF_VALUES, ids=source)
def test_every_dtype_and_layout(call):
    for dtype in DTYPES:
        compare(call, [sample((3, 4), dtype), I], QUICK, note=dtype)
    for name, (shape, view) in LAYOUTS.items():
        if name not in ("empty", "0-d"):
            base = sample(shape, "float32")
            compare(lambda xp, x, i, v=view: call(xp, v(xp, x), i), [base, I], QUICK, note=name)


@pytest.mark.parametrize("call", OF_VALUES + WAITING[:3] + WAITING[4:5], ids=source)
def test_gradients(call):
    with ka.default_device(QUICK):
        assert_gradients(lambda xp, x: call(xp, x, xp.asarray(I)), [X.astype(float)], QUICK)


@pytest.mark.parametrize("call", OF_VALUES + OF_INDICES + WITH_LISTS, ids=source)
def test_replays_follow_new_values(call):
    captured, runs = counted(lambda x, i: call(ka, x, i))
    with ka.default_device(QUICK):
        for seed in range(3):
            x, i = sample((3, 4), "float32", seed), np.roll(I, seed)
            assert_matches(captured(ka.array(x), ka.array(i)), call(np, x, i), 0)
    assert len(runs) == 1


def test_numpys_own_objects_replay():
    def body(x):
        with ka.errstate(divide="ignore"):
            return sum(x[ka.s_[1:]][place] for place in ka.ndindex(2, ka.broadcast(x, 1).nd))

    captured, runs = counted(body)
    for x in (X, 2 * X, -X):
        assert_matches(captured(ka.array(x, device=QUICK)), x[1:, :2].sum())
    assert len(runs) == 1


class Dispatched:
    """NumPy's functions, but for those that have no array to learn the device from."""

    def __getattr__(self, name):
        makes = {"tri", "indices", "fromfunction", "mask_indices", "diag_indices", "lib"}
        found = getattr(np, name)
        return found if type(found) is type(np.sum) and name not in makes else getattr(ka, name)


@pytest.mark.parametrize("call", OF_VALUES + OF_INDICES + WAITING, ids=source)
def test_numpys_functions_find_ours(call):
    compare(lambda xp, x, i: call(np if xp is np else Dispatched(), x, i), [X, I], QUICK)


SLICES = [np.s_[:3], np.s_[1:8:3], np.s_[4:0:-1], np.s_[0:1:0.3], np.s_[1:2:4j], np.s_[2:5:1j]]
SLICES += [np.s_[0:0], np.s_[np.float32(1) : 2 : np.float32(0.25)], np.s_[0:1:0j], np.s_[0:2:0]]


@pytest.mark.parametrize("name", ["mgrid", "ogrid", "r_", "c_"])
def test_subscripts_with_slices(name):
    for key in [*SLICES, *itertools.product(SLICES, repeat=2)]:
        compare(lambda xp, key=key: getattr(xp, name)[key], [], QUICK, 4, f"{key}")


@pytest.mark.parametrize("text", ["0", "-1", "0,2", "1,2,0", "0,3,1", "2,3,-2", "0,3,0", "x"])
def test_joining_directives(text):
    for shape, name in itertools.product([(), (1,), (2,), (2, 1)], ["r_", "c_"]):
        for other in (lambda x: x, lambda x: 1.5, lambda x: np.s_[0:2], lambda x: 300):

            def call(xp, x, name=name, other=other):
                return getattr(xp, name)[text, x, other(x)]

            compare(call, [sample(shape, "int8")], QUICK, note=f"{name} {shape}")


def random_index(rng, length):
    """A slice, a number, a list or a mask. A few are out of range."""
    kind, ends = rng.integers(5), rng.integers(-length - 1, length + 2, 4).tolist()
    if kind == 0:
        return slice(ends[0], ends[1], [None, 2, 3, -1, -2][rng.integers(5)])
    if kind == 1:
        return ends[0]
    return ends[: rng.integers(5)] if kind < 4 else rng.random(length) < 0.5


def random_cases(count):
    """A generator, an array and an axis for each seed."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        shape = tuple(rng.choice([0, 1, 2, 3, 5, 9], rng.integers(4), p=[0.05] + [0.19] * 5))
        axis = int(rng.integers(-len(shape), len(shape))) if shape and seed % 4 else None
        yield rng, sample(shape, "int32", seed), axis


def test_delete_and_insert_at_random():
    for rng, x, axis in random_cases(500):
        length = x.size if axis is None else x.shape[axis]
        index = random_index(rng, length)
        masked = isinstance(index, np.ndarray)
        lengths = [n if rng.random() < 0.3 else 1 for n in x.shape[rng.integers(4) :]]
        values, note = sample(lengths, "float32"), f"{x.shape} {axis} {index} {lengths}"
        calls = [lambda xp, x, v, i, axis=axis: xp.delete(x, i, axis)]
        if not isinstance(index, slice) and np.any(np.abs(index) > length):
            values = np.float32(1)  # With two faults, either might be the one reported.
        # NumPy wraps some indices below -length twice, and its older versions take no mask.
        wraps = isinstance(index, list) and min(index, default=0) < -length
        if not wraps and not (masked and OLD_NUMPY):
            calls.append(lambda xp, x, v, i, axis=axis: xp.insert(x, i, v, axis))
        for call in calls:
            compare(
                lambda xp, x, v, f=call, i=index: f(xp, x, v, i), [x, values], QUICK, 0, note, True
            )
            if not isinstance(index, slice) and np.size(index):
                compare(call, [x, values, np.array(index)], QUICK, note=note)


def test_writing_in_place_at_random():
    for rng, x, _ in random_cases(150):
        values, mask = sample(rng.integers(4), "int16", 1), np.asarray(rng.random(x.shape) < 0.5)
        index, wrap = rng.integers(-x.size - 1, x.size + 1, rng.integers(5)), rng.random() < 0.5
        mode = str(rng.choice(["raise", "wrap", "clip"]))
        for call in (
            lambda xp, x, v, m, i, mode=mode: xp.put(x, i, v, mode),
            lambda xp, x, v, m, i: xp.putmask(x, m, v),
            lambda xp, x, v, m, i: xp.place(x, m, v),
            lambda xp, x, v, m, i: xp.copyto(x, v, where=m),
            lambda xp, x, v, m, i, wrap=wrap: xp.fill_diagonal(x, v, wrap),
        ):

            def changed(xp, x, *rest, call=call):
                y = x.copy()
                call(xp, y.T, *rest[:1], rest[1].T, rest[2])
                return y

            compare(changed, [x, values, mask, index], QUICK, note=f"{source(call)} {x.shape}")


def test_bits_windows_and_trimming_at_random():
    for rng, x, axis in random_cases(150):
        order, count = str(rng.choice(["big", "little"])), [None, 0, 3, -3, 90][rng.integers(5)]
        size, trim = int(rng.integers(4)), str(rng.choice(["f", "b", "fb"]))
        calls = [
            lambda xp, x, a=axis, o=order: xp.packbits(x, a, o),
            lambda xp, x, a=axis, n=size: windows(xp).sliding_window_view(x, n, a),
            lambda xp, x, n=size: xp.resize(x, (n, 4)),
            lambda xp, x, a=axis, n=size: xp.rollaxis(x, a or 0, n - 1),
        ]
        if x.size:  # With no bytes to unpack, NumPy leaves the padding unwritten.
            calls.append(lambda xp, x, a=axis, n=size: xp.compress(xp.arange(n) != 1, x, a))
            calls.append(
                lambda xp, x, a=axis, n=count, o=order: xp.unpackbits((x * 47).astype("B"), a, n, o)
            )
        if x.ndim and not OLD_NUMPY:
            calls.append(lambda xp, x, a=axis, t=trim: xp.trim_zeros(x // 4, t, a))
        for call in calls:
            compare(call, [x], QUICK, note=f"{source(call)} {x.shape} {axis} {size} {count}")


def test_triangles_of_every_shape():
    for n, m, k in itertools.product([0, 1, 4], [None, 0, 2, 6], [-9, -2, 0, 1, 3, 9]):
        for name in ("tril_indices", "triu_indices", "tri"):
            compare(lambda xp, f=name, n=n, m=m, k=k: getattr(xp, f)(n, k=k, **{
                "M" if f == "tri" else "m": m
            }), [], QUICK, note=f"{name} {n} {m} {k}")  # fmt: skip


@pytest.mark.parametrize("count", [1, 2, 9, 10, 17, 30])
def test_more_choices_than_one_kernel_takes(count):
    index, x = np.arange(-3, 40), sample((count, 43), "float32")
    for mode in ("raise", "wrap", "clip"):
        compare(lambda xp, i, x, m=mode: xp.choose(i, list(x), mode=m), [index, x], QUICK)
        compare(lambda xp, i, x, m=mode: xp.choose(i, x[:, 0], mode=m), [index, x], QUICK)
    compare(lambda xp, i, x: xp.select([i < n for n in range(count)], list(x)), [index, x], QUICK)


EDGES = [
    lambda xp, x, i: xp.unravel_index(i + 10, (3, 4)),
    lambda xp, x, i: xp.unravel_index(i - 1, 7),
    lambda xp, x, i: xp.unravel_index(i, 7),
    lambda xp, x, i: xp.unravel_index(i[1], ()),
    lambda xp, x, i: xp.unravel_index(i, (0, 2)),
    lambda xp, x, i: xp.unravel_index(i[:0], (0, 2)),
    lambda xp, x, i: xp.unravel_index(x, (3, 4)),
    lambda xp, x, i: xp.ravel_multi_index((i, i), (2, 4)),
    lambda xp, x, i: xp.ravel_multi_index(i.reshape(2, 2), (3, 4), order="F"),
    lambda xp, x, i: xp.ravel_multi_index((i,), (3, 4)),
    lambda xp, x, i: xp.ravel_multi_index((i, 0.5), (3, 4)),
    lambda xp, x, i: xp.ravel_multi_index((i, i), (2**40, 2**40)),
    lambda xp, x, i: xp.indices(()),
    lambda xp, x, i: xp.indices((2, 0, 3), sparse=True),
    lambda xp, x, i: xp.ix_(i > 0, i),
    lambda xp, x, i: xp.ix_(x),
    lambda xp, x, i: xp.diag_indices_from(x),
    lambda xp, x, i: xp.diag_indices_from(x[:, 1:]),
    lambda xp, x, i: xp.triu_indices_from(i),
    lambda xp, x, i: xp.mask_indices(3, lambda m, k: m - xp.eye(3, k=k), 1),
    lambda xp, x, i: xp.delete(x, x[0]),
    lambda xp, x, i: xp.delete(x, True),
    lambda xp, x, i: xp.insert(x, i.reshape(2, 2), 0),
    lambda xp, x, i: xp.insert(i, 1, 2.7),
    lambda xp, x, i: xp.insert(i.astype("i1"), 1, 300),
    lambda xp, x, i: xp.resize(x, -1),
    lambda xp, x, i: xp.dsplit(x, 2),
    lambda xp, x, i: xp.block([[x], x]),
    lambda xp, x, i: xp.block([(x, x)]),
    lambda xp, x, i: xp.block([[x], []]),
    lambda xp, x, i: xp.block([[[i]], [[i]]]),
    lambda xp, x, i: xp.block(x),
    lambda xp, x, i: xp.choose(i, [1, 2.5, x[0, 0]]),
    lambda xp, x, i: xp.choose(i > 0, [3, 4]),
    lambda xp, x, i: xp.choose(1, x),
    lambda xp, x, i: xp.choose(x, [1, 2]),
    lambda xp, x, i: xp.choose(i, x, out=xp.zeros(4, x.dtype)),
    lambda xp, x, i: xp.select([i], [x]),
    lambda xp, x, i: xp.select([], []),
    lambda xp, x, i: xp.select([i > 0, True], [1, 2.5]),
    lambda xp, x, i: xp.compress(x > 0, x),
    lambda xp, x, i: xp.packbits(x),
    lambda xp, x, i: xp.unpackbits(i),
    lambda xp, x, i: xp.apply_along_axis(lambda v, k: xp.diag(v, k), 0, x, k=1),
    lambda xp, x, i: xp.apply_along_axis(lambda v: 3, -1, x),
    lambda xp, x, i: xp.apply_along_axis(xp.sum, 1, x[:0]),
    lambda xp, x, i: xp.apply_over_axes(lambda y, axis: y.max(), x, 0),
    lambda xp, x, i: xp.iscomplex(x * (i * 1j).astype("c8")),
    lambda xp, x, i: xp.isreal(x * (i * 1j).astype("c8")),
    lambda xp, x, i: xp.real_if_close(x + 1e-3j),
    lambda xp, x, i: xp.asarray_chkfinite(xp.where(x > 0, xp.nan, x)),
    written(lambda xp, x, i: xp.putmask(x, i, 1)),
    written(lambda xp, x, i: xp.putmask(x.astype(int), x > 0, x)),
    written(lambda xp, x, i: xp.putmask(x, x, 1.5)),
    written(lambda xp, x, i: xp.copyto(x, 1j)),
    written(lambda xp, x, i: xp.copyto(x, 1, where=i)),
    written(lambda xp, x, i: xp.copyto(x[0], x)),
    written(lambda xp, x, i: xp.copyto(x[0], x[1], where=x > 0)),
    written(lambda xp, x, i: xp.copyto(x, x[None, ::-1], where=x > 0)),
    written(lambda xp, x, i: xp.copyto(x, i, "safe")),
    written(lambda xp, x, i: xp.put(xp.broadcast_to(x, (2, 3, 4)), i, 1)),
    written(lambda xp, x, i: xp.put([1, 2], 0, 1)),
]


@pytest.mark.parametrize("call", EDGES, ids=source)
def test_edge_cases_and_errors(call):
    compare(call, [X, I], QUICK)


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda x, i: ka.unravel_index(i + 10, (3, 4))[0], ValueError),
        (lambda x, i: ka.choose(i, [1, 2]), ValueError),
        (lambda x, i: ka.delete(i, i[0] + 2), IndexError),
        (ka.capture(lambda x, i: ka.asarray_chkfinite(x / 0)), ValueError),
    ],
)
def test_a_bad_value_on_the_device_raises_by_the_next_read(gpu, call, kind):
    x, i = ka.array(X, device=gpu), ka.array(I, device=gpu)
    with pytest.raises(kind):
        call(x, i).numpy()
    assert_matches(x, X, 0)


def test_numbers_give_coordinates_that_index_any_device():
    x = ka.array(X, device=QUICK)
    place = ka.unravel_index(int(x.argmax()), x.shape)
    assert x[place].item() == X.max()
    assert ka.ravel_multi_index(place, x.shape) == X.argmax()


def test_new_arrays_go_to_the_device_named():
    for result in (
        ka.tri(2, device=QUICK),
        ka.indices((2,), device=QUICK),
        ka.ix_([1], device=QUICK)[0],
        ka.triu_indices(2, device=QUICK)[0],
        ka.diag_indices(2, device=QUICK)[0],
        ka.fromfunction(ka.add, (2, 2), device=QUICK),
        ka.tri(2, like=ka.ones(1, device=QUICK)),
        ka.loadtxt(["1 2"], like=ka.ones(1, device=QUICK)),
        np.tri(2, like=ka.ones(1, device=QUICK)),
        ka.r_[0:3, ka.ones(1, device=QUICK), [1], 2],
    ):
        assert result.is_gpu


def test_numpy_arrays_are_not_uploaded_unless_they_are_indices():
    x = ka.array(X, device=QUICK)
    for call in (
        lambda: ka.r_[x, X],
        lambda: ka.insert(x, 0, X[0], 0),
        lambda: ka.select([x > 0], [X]),
        lambda: ka.copyto(x, X),
        lambda: ka.copyto(X.copy(), x),
        lambda: ka.putmask(x, X > 0, 0),
    ):
        with pytest.raises(ka.ResidencyError):
            call()
    assert_matches(ka.delete(x, I, 1), np.delete(X, I, 1), 0)


def test_writes_reach_a_numpy_array_but_drop_no_gradient():
    target, x = np.zeros((2, 2)), ka.ones(2, device="cpu")
    ka.fill_diagonal(target, x)
    assert target.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(TypeError, match="gradient"):
        ka.copyto(target, x.requires_grad_())


def test_copies_are_new_memory():
    x = ka.array(X, device=QUICK)
    for y in (ka.resize(x, 3), ka.delete(x, []), ka.insert(x, [], 0), ka.block(x), ka.r_[x]):
        assert not ka.may_share_memory(x, y)


def test_broadcast_objects():
    ours, theirs = ka.broadcast(ka.array(X, device=QUICK), [1, 2, 3, 4]), np.broadcast(X, I)
    for name in ("shape", "ndim", "size", "numiter"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert [(a.item(), b.item()) for a, b in ours] == list(np.broadcast(X, [1, 2, 3, 4]))
    assert ours.index == 12 and [int(b) for b in ours.iters[1]] == [1, 2, 3, 4] * 3
    with pytest.raises(ValueError, match="broadcast"):
        ka.broadcast(X, [1, 2])
