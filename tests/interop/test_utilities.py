"""NumPy's utility names: questions, conversion, types, printing, text files and `ka.testing`."""

import io
import itertools
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from array_helpers import assert_matches, sample
from capture_helpers import QUICK, counted

import kelparray as ka

X = sample((4, 6), "float32")
VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[:2],
    lambda x: x[2:],
    lambda x: x[:, ::2],
    lambda x: x[::-1, 1::2],
    lambda x: x[:0],
    lambda x: x[1, 1, ...],
    lambda x: x.copy(),
    lambda x: x + 1j,
]


@pytest.fixture
def x():
    return ka.array(X, device=QUICK)


@pytest.mark.parametrize(
    "name",
    [
        "shape",
        "ndim",
        "size",
        "iscomplexobj",
        "isrealobj",
        "isfortran",
        "iterable",
        "isscalar",
        "common_type",
    ],
)
def test_questions_need_no_values(x, name):
    for view in VIEWS:
        ours, expected = view(x), getattr(np, name)(view(X))
        with ka.track() as counts:
            assert getattr(ka, name)(ours) == expected == getattr(np, name)(ours)
        assert counts.launches == counts.downloads == 0


def test_questions_about_other_things(x):
    assert (ka.shape([x, x]), ka.ndim(3), ka.size([[1, 2]]), np.size(x, -1)) == ((2, 4, 6), 0, 2, 6)
    assert ka.iscomplexobj([1, 2j]) and isinstance(x, ka.ndarray)
    assert ka.get_array_module(X, x) is ka and ka.get_array_module(X, 1) is np
    assert ka.array_equiv(x[:1], x[0]) and not ka.array_equiv(x, x[0])
    assert not np.array_equiv(x, x.T)
    assert ka.mintypecode([x, "f"]) == "f" and ka.min_scalar_type(x) == np.float32
    assert ka.min_scalar_type(ka.full((), 300, device=QUICK)) == np.uint16
    assert ka.issubdtype(x.dtype, ka.floating) and not ka.issubdtype(x.dtype, ka.integer)


@pytest.mark.parametrize("place", ["cpu", QUICK])
@pytest.mark.parametrize("name", ["shares_memory", "may_share_memory"])
def test_shared_memory(place, name):
    x, theirs = ka.array(X, device=place), getattr(np, name)
    for a, b in itertools.product(VIEWS, repeat=2):
        assert getattr(ka, name)(a(x), b(x)) == theirs(a(X), b(X)) == theirs(a(x), b(x))
    assert not theirs(x, X) and theirs(ka.asarray(X, device="cpu"), X)


def test_every_scalar_type_with_a_dtype_makes_arrays():
    names = "byte ubyte short ushort intc uintc int_ uint long ulong longlong ulonglong uintp half"
    for name in [*names.split(), "single", "double", "csingle", "cdouble"]:
        kind = getattr(ka, name)
        assert_matches(ka.ones(2, kind, device=QUICK) + kind(1), np.full(2, 2, getattr(np, name)))


def test_requirements_copy_only_when_they_must():
    for view, wanted in itertools.product(VIEWS[:6], ["", "C", "F", "O", "WA", ["f_contiguous"]]):
        theirs, ours = view(X.copy()), view(ka.array(X, device=QUICK))
        expected, result = np.require(theirs, None, wanted), ka.require(ours, None, wanted)
        assert (result is ours) == (expected is theirs) and result.strides == expected.strides
        assert_matches(result, expected, 0)
    with pytest.raises(ValueError, match="both"):
        ka.require(X, None, "CF")
    with pytest.raises(ValueError, match="copy=False"):
        ka.asanyarray(X, order="F", device="cpu", copy=False)


def test_asnumpy_copies_once(x):
    out = np.empty_like(X)
    with ka.track() as counts:
        assert ka.asnumpy(x, out=out) is out
    assert counts.downloads == 1 and np.array_equal(out, X)
    assert ka.asnumpy(x.T).flags.c_contiguous and ka.asnumpy([x, x]).shape == (2, 4, 6)
    with pytest.raises(ValueError, match="shape"):
        ka.asnumpy(x[0], out=out)


@pytest.mark.filterwarnings("error")
def test_error_settings_that_cannot_hold_are_not_ignored(x):
    before = np.geterr()
    with ka.errstate(all="ignore"):
        assert ka.float64(1) / 0 == np.inf and bool(ka.isinf(x / 0).all())
    assert ka.seterr(**ka.geterr()) == dict.fromkeys(before, "ignore") and np.geterr() == before
    for setter in (ka.errstate, ka.seterr):
        with pytest.raises(NotImplementedError, match="invalid='raise'"):
            setter(all="ignore", invalid="raise")
        with pytest.raises(ValueError, match="divide"):
            setter(divide="loud")
        with pytest.warns(match="never warn"):
            setter(over="warn")


def test_text_is_numpys(x, capsys):
    for name in ("array2string", "array_repr", "array_str"):
        expected = getattr(np, name)(X, precision=2)
        assert getattr(ka, name)(x, precision=2) == expected == getattr(np, name)(x, precision=2)
    for name in ("format_float_positional", "format_float_scientific"):
        assert getattr(ka, name)(x[0, 0]) == getattr(np, name)(X[0, 0])
    five = ka.full((), 5, device=QUICK)
    assert (ka.binary_repr(five, 4), ka.base_repr(five, 3)) == ("0101", "12")
    with ka.printoptions(precision=1):
        assert str(x) == np.array2string(X, precision=1)
    ka.show_config()
    assert f"numpy: {np.__version__}" in capsys.readouterr().out
    assert "cpu" in ka.show_config("dicts")["Devices"]


READERS = [
    lambda xp, path: xp.frombuffer(X.tobytes(), "f4", 5, 8),
    lambda xp, path: xp.frombuffer(bytes(range(8)), ">i2"),
    lambda xp, path: xp.fromiter(range(9), int, 4),
    lambda xp, path: xp.fromiter([(1, 2), (3, 4)], (int, 2)),
    lambda xp, path: xp.fromstring("1, 2.5", sep=","),
    lambda xp, path: xp.fromfile(path, "u1", offset=3),
    lambda xp, path: xp.loadtxt(path, usecols=(0, 2), unpack=True),
    lambda xp, path: xp.genfromtxt(["1,,3", "4,5,"], delimiter=","),
    lambda xp, path: xp.genfromtxt(["1 2"], None),
]


@pytest.mark.parametrize("read", READERS)
def test_readers_upload_once(x, read, tmp_path):
    path = tmp_path / "table.txt"
    np.savetxt(path, x, header="a table")
    with ka.default_device(QUICK), ka.track() as counts:
        result = read(ka, path)
    expected = read(np, path)
    assert counts.uploads == 1 and result.is_gpu
    assert_matches(result, expected.astype(expected.dtype.newbyteorder("=")), 0)
    assert_matches(ka.loadtxt(path, "f4", device=QUICK), X, 0)


def test_readers_refuse_what_no_array_holds():
    items = iter("ab")
    with pytest.raises(TypeError, match="not supported"):
        ka.fromiter(items, "U1")
    assert list(items) == ["a", "b"]
    with pytest.raises(TypeError, match="one dtype"):
        ka.genfromtxt(["a b", "1 2"], names=True)


def test_a_captured_function_reads_its_file_on_every_call(x, tmp_path):
    path = str(tmp_path / "number.txt")
    captured, _ = counted(lambda x: x * ka.loadtxt(path, "f4", device=QUICK))
    with pytest.warns(match="uses a file"):
        for number in range(4):
            ka.savetxt(path, [number])
            assert_matches(captured(x), X * number, 0)


@pytest.mark.parametrize("name", ["savez", "savez_compressed"])
def test_archives_are_numpys(x, name, tmp_path):
    stream = io.BytesIO()
    getattr(ka, name)(tmp_path / "a", x, [x[0], x[1]], labels=["cat"], n=3)
    getattr(np, name)(stream, x, [x[0], x[1]], labels=["cat"], n=3)
    stream.seek(0)
    for file in (tmp_path / "a.npz", stream):
        with np.load(file) as found:
            expected = {"arr_0": X, "arr_1": X[:2], "labels": np.array(["cat"]), "n": 3}
            np.testing.assert_equal(dict(found), expected)
    with zipfile.ZipFile(stream) as archive:
        assert {bool(m.compress_type) for m in archive.infolist()} == {name != "savez"}


def test_a_refused_save_leaves_the_old_file(x, tmp_path):
    path = tmp_path / "old.npz"
    path.write_text("old")
    for save in (
        lambda: ka.savez(path, x, [{}], allow_pickle=True),
        lambda: ka.savez(path, x, arr_0=x),
        lambda: ka.savetxt(path, x[None]),
        lambda: ka.savetxt(path, x, "%d %d"),
    ):
        with pytest.raises(ValueError):
            save()
        assert path.read_text() == "old"


@pytest.mark.parametrize(
    "name",
    [
        "allclose",
        "almost_equal",
        "array_almost_equal",
        "array_almost_equal_nulp",
        "array_equal",
        "array_max_ulp",
        "equal",
    ],
)
def test_assertions_read_arrays_anywhere(x, name):
    check = getattr(ka.testing, f"assert_{name}")
    check(x, X)
    check(ka.array(X, device="cpu", requires_grad=True), x)
    with pytest.raises(AssertionError):
        check(x, x + 0.01)


def test_assertions_take_containers_and_keywords(x):
    ka.testing.assert_equal({"a": [x, 1]}, {"a": [X, 1]})
    ka.testing.assert_allclose(actual=x, desired=x + 0.01, atol=0.02)
    ka.testing.assert_approx_equal(x[0, 0], float(X[0, 0]))
    ka.testing.assert_array_less(x, 3)
    with pytest.raises(AssertionError, match="dtype"):
        ka.testing.assert_array_equal(x, X.astype(float), strict=True)
    with pytest.raises(AssertionError):
        ka.testing.assert_array_less(x, x)


def test_testing_is_loaded_on_use():
    code = "import sys, kelparray; assert 'numpy.testing' not in sys.modules; kelparray.testing"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_numpy_passes_on_the_callers_own_keywords(x, tmp_path):
    np.savez(tmp_path / "a.npz", out=x, subok=x, newshape=x)
    assert sorted(ka.load(tmp_path / "a.npz")) == ["newshape", "out", "subok"]
    assert np.apply_along_axis(lambda lane, out: lane.sum() + out, 0, x, out=1).shape == (6,)


def test_numpys_windows_are_ours(x):
    assert ka.shares_memory(np.lib.stride_tricks.sliding_window_view(x, 2, 0), x)
