"""NumPy's own functions, called on kelparray arrays."""

import inspect

import numpy as np
import pytest
from interop_helpers import assert_same, check, sample

import kelparray as ka
from kelparray._interop import ufuncs as _ufuncs

UFUNCS = sorted(
    {
        ufunc.__name__
        for ufunc in vars(np).values()
        if isinstance(ufunc, np.ufunc)
        and ufunc.signature is None
        and hasattr(ka, _ufuncs._RENAMED.get(ufunc.__name__, ufunc.__name__))
    }
    | {"divmod"}
)


def changed(function):
    """A call that gives the array which `function` writes to."""
    return lambda x: (function(x), x)[1]


EVERYWHERE = [
    lambda x: np.exp(x),
    lambda x: np.float32(2) * x,
    lambda x: np.float32(0) < x,
    lambda x: np.sum(x, 0),
    lambda x: np.std(x, 1, ddof=1),
    lambda x: np.add.reduce(x),
    lambda x: np.add.accumulate(x, 1),
    lambda x: np.multiply.outer(x[0], x[1]),
    lambda x: np.where(x > 0, x, 0),
    lambda x: np.concatenate([x, x], 1),
    lambda x: np.linalg.norm(x, axis=1),
    lambda x: np.zeros_like(x, shape=(5,)),
    lambda x: np.ones(3, np.float32, like=x),
    changed(lambda x: np.add(x, 1, out=x, where=x > 0)),
    changed(lambda x: np.add.at(x, np.argmax(x, 0), 1)),
]
HOST_ONLY = [
    lambda x: np.add(x, 1, dtype=np.float64),
    lambda x: np.multiply(x, 9, out=np.zeros_like(x, np.int16), casting="unsafe"),
    lambda x: np.maximum.reduce(x, axis=None, keepdims=True),
    lambda x: np.logical_or.reduce(x > 1, axis=(0, 1)),
    lambda x: np.multiply.accumulate(x),
    lambda x: np.sum(x, where=x > 0, initial=3),
    lambda x: np.max(x, 1, where=x < 0, initial=-9),
    lambda x: np.min(x[:0], 0, initial=4),
    lambda x: np.matmul(x, x.T),
    lambda x: np.vecdot(x, x, axis=0),
    lambda x: np.mean(a=x, axis=None, keepdims=True),
    lambda x: np.clip(x, None, 0.5),
    lambda x: np.clip(x, a_min=0, a_max=1),
    lambda x: np.reshape(x, (2, -1), order="C"),
    lambda x: np.transpose(x, (1, 0)),
    lambda x: np.expand_dims(x, 1),
    lambda x: np.stack((x, x), axis=-1, out=np.zeros_like(x, shape=(4, 3, 2))),
    lambda x: np.split(x, 2),
    lambda x: np.pad(x, 1, constant_values=2),
    lambda x: np.roll(x, 1, 0),
    lambda x: np.repeat(x, 2, 1),
    lambda x: np.take(x, [0, 5]),
    lambda x: np.cumsum(x),
    lambda x: np.sort(x, axis=0, kind="stable"),
    lambda x: np.argsort(x),
    lambda x: np.unique(x > 0, return_counts=True),
    lambda x: np.nonzero(x > 0),
    lambda x: np.where(x > 0),
    lambda x: np.median(x, 0),
    lambda x: np.around(x, 1),
    lambda x: np.einsum("ij,kj", x, x, optimize=True),
    lambda x: np.tensordot(x, x, 2),
    lambda x: np.cross(x, x[::-1]),
    lambda x: np.tril(x, -1),
    lambda x: np.full_like(x, 2, np.int8),
    lambda x: np.arange(2, 9, 3, like=x),
    lambda x: np.eye(2, 3, like=x),
    lambda x: np.fft.rfft(x, 4, 0),
    lambda x: np.linalg.pinv(x),
    lambda x: np.linalg.svd(x, False),
    changed(lambda x: np.subtract.at(x, ([0, 0], [1, 1]), 2)),
    changed(lambda x: np.copyto(x, 3, where=x > 0)),
    lambda x: np.subtract.reduce(x),
    lambda x: np.add.reduceat(x, [0, 2]),
    lambda x: np.exp(x, order="F"),
]
UNSUPPORTED = [
    lambda x: np.emath.sqrt(x[0]),
    lambda x: np.divide.reduceat(x, [0, 2]),
    lambda x: np.frompyfunc(abs, 1, 1)(x),
]


def source(call):
    return inspect.getsource(call).strip()[:60]


@pytest.mark.parametrize("name", UFUNCS)
def test_every_ufunc(name):
    ufunc = getattr(np, name)
    for dtype in ("?", "i2", "f4"):
        values = [sample((2, 3), dtype, seed) for seed in range(ufunc.nin)]
        with np.errstate(all="ignore"):
            try:
                ufunc(*values)
            except TypeError:
                with pytest.raises(TypeError):
                    ufunc(*map(ka.asarray, values))
            else:
                check("cpu", ufunc, ufunc, *values)


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="added in NumPy 2.2")
def test_matrix_vector_ufuncs():
    check("cpu", np.matvec, np.matvec, sample((2, 4, 3), "c8"), sample((2, 3), "c8"))
    check("cpu", np.vecmat, np.vecmat, sample((2, 4), "c8"), sample((4, 3), "c8"))


@pytest.mark.parametrize("call", EVERYWHERE, ids=source)
def test_results_stay_on_the_device(bank, call):
    check(bank, call, call, sample((4, 3)))


@pytest.mark.parametrize("call", HOST_ONLY, ids=source)
def test_arguments_keep_numpys_meaning(call):
    check("cpu", call, call, sample((4, 3)))


@pytest.mark.parametrize("call", UNSUPPORTED, ids=source)
def test_unsupported_calls_never_download(gpu, call):
    x = ka.asarray(sample((4, 3)), device=gpu)
    with ka.track() as counts, pytest.raises(TypeError, match=r"not supported.*\.numpy\(\)"):
        call(x)
    assert counts.downloads == 0


@pytest.mark.parametrize("call", UNSUPPORTED, ids=source)
def test_numpy_does_the_rest_on_the_host_but_drops_no_gradient(call):
    x = ka.asarray(sample((4, 3)), device="cpu")
    np.testing.assert_array_equal(call(x), call(x.numpy()), strict=True)
    with pytest.raises(TypeError, match="detach"):
        call(x.requires_grad_())


def test_np_save_does_not_download(gpu, tmp_path):
    with pytest.raises(TypeError, match="numpy.save"):
        np.save(tmp_path / "a.npy", ka.asarray([1], device=gpu))


def test_questions_about_form_read_nothing(bank):
    x = ka.empty((4, 3), ka.float32, device=bank)
    with ka.no_transfers():
        assert (np.shape(x), np.ndim(x), np.size(x), np.size(x, 1)) == ((4, 3), 2, 12, 3)
        assert np.result_type(x, 1j) == np.complex64 and not np.iscomplexobj(x)


@pytest.mark.parametrize("order", "KCF")
def test_like_functions_take_an_order(bank, order):
    values = sample((4, 3)).T
    got = np.empty_like(ka.asarray(values, device=bank), order=order)
    assert got.device == bank and got.strides == np.empty_like(values, order=order).strides


def test_ndarray_with_a_host_array():
    values, x = np.ones(3), ka.asarray(np.arange(3.0), device="cpu", requires_grad=True)
    total = values + np.sin(x)
    assert_same(total, 1 + np.sin([0, 1, 2]), "cpu")
    np.sum(total).backward()
    assert_same(x.grad, np.cos([0, 1, 2]), "cpu")
    alias = values
    values += x.detach()
    assert values is alias and values.tolist() == [1, 2, 3]


def test_ndarray_with_a_device_array(gpu):
    values, x = np.ones(3, np.float32), ka.ones(3, ka.float32, device=gpu)
    for call in (values.__add__, values.__iadd__, values.__matmul__, values.__lt__):
        with pytest.raises(ka.ResidencyError):
            call(x)
    with pytest.raises(ka.ResidencyError):
        np.concatenate([values, x])
    assert values.tolist() == [1, 1, 1]


def test_other_array_types_get_their_turn():
    class Other:
        def __array_ufunc__(self, *args, **kwargs):
            return "ufunc"

        def __array_function__(self, *args):
            return "function"

    x = ka.ones(2, device="cpu")
    assert (np.add(x, Other()), np.dot(x, Other())) == ("ufunc", "function")
