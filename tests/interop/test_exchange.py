"""The namespace protocol, DLPack and pyopencl arrays."""

import gc

import numpy as np
import pytest

import kelparray as ka


def test_namespace():
    x = ka.ones(1, device="cpu")
    assert x.__array_namespace__() is ka
    assert x.__array_namespace__(api_version=ka.__array_api_version__) is ka
    with pytest.raises(ValueError, match="2025.12"):
        x.__array_namespace__(api_version="1999.01")


@pytest.mark.parametrize(("copy", "shared"), [(None, True), (False, True), (True, False)])
def test_dlpack_on_the_host(copy, shared):
    values = np.arange(12, dtype=np.int16).reshape(3, 4)[::-1, 1::2]
    x = ka.from_dlpack(values, copy=copy)
    assert x.__dlpack_device__() == (1, 0) and x.tolist() == values.tolist()
    assert np.shares_memory(x.data, values) == shared
    assert np.shares_memory(np.from_dlpack(x, copy=copy), x.data) == shared
    assert np.shares_memory(ka.from_dlpack(x, copy=copy).data, x.data) == shared


def test_dlpack_with_a_device(gpu):
    x = ka.from_dlpack(np.arange(6, dtype=np.float32), device=gpu)
    assert x.device == gpu and x.__dlpack_device__()[0] == 4
    with ka.track() as counts:
        with pytest.raises(BufferError, match='device="cpu"'):
            np.from_dlpack(x)
        with pytest.raises(BufferError, match="copy=False"):
            np.from_dlpack(x, device="cpu", copy=False)
        ka.from_dlpack(x)[0] = 9
        assert counts.downloads == 0
        assert np.from_dlpack(x, device="cpu", copy=True).tolist() == [9, 1, 2, 3, 4, 5]
    assert counts.downloads == 1
    with ka.no_transfers(), pytest.raises(ka.ResidencyError):
        np.from_dlpack(x, device="cpu")
    with pytest.raises(ValueError, match="copy=False"):
        ka.from_dlpack(np.ones(2, np.float32), device=gpu, copy=False)


def test_dlpack_from_a_foreign_device():
    class OnCuda:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, *, dl_device=None, **options):
            assert dl_device == (1, 0)
            return np.arange(3).__dlpack__(**options)

    with pytest.raises(BufferError, match="device="):
        ka.from_dlpack(OnCuda())
    assert ka.from_dlpack(OnCuda(), device="cpu").tolist() == [0, 1, 2]
    with pytest.raises(AttributeError, match="asarray"):
        ka.from_dlpack([1])


def test_pyopencl_array_is_wrapped_without_a_copy(gpu):
    import pyopencl.array

    queue = ka.empty(1, ka.float32, device=gpu).gpu_data.queue
    values = np.arange(12, dtype=np.float32).reshape(3, 4)
    foreign = pyopencl.array.to_device(queue, values)
    with ka.no_transfers(), ka.track() as counts:
        x = ka.asarray(foreign[1:, ::2], copy=False)
        x += 100
    assert x.device == gpu and counts.allocations == 0
    values[1:, ::2] += 100
    np.testing.assert_array_equal(foreign.get(), values)
    del foreign
    gc.collect()
    np.testing.assert_array_equal(x.numpy(), values[1:, ::2])


def test_gpu_data_comes_back_as_the_same_memory(gpu):
    x = ka.asarray(np.arange(4096, dtype=np.float32), device=gpu)
    again = ka.asarray(x.gpu_data)
    again[1:] += x[:-1]  # The overlap must be seen through the round trip.
    np.testing.assert_array_equal(x.numpy()[1:], 2 * np.arange(1, 4096) - 1)


def test_pyopencl_array_of_another_context_is_refused(gpu):
    import pyopencl.array

    device = ka.empty(1, ka.float32, device=gpu).gpu_data.queue.device
    queue = pyopencl.CommandQueue(pyopencl.Context([device]))
    with pytest.raises((TypeError, ValueError, ka.ResidencyError), match="context"):
        ka.asarray(pyopencl.array.to_device(queue, np.ones(3, np.float32)))


@pytest.mark.parametrize("dtype", ["f4", "i4", "u1", "c8"])
def test_view_reads_and_writes_the_same_bytes(bank, dtype):
    values = np.arange(24, dtype=np.float32).reshape(4, 6)
    x = ka.array(values, device=bank)
    got, want = x[1::2, 2:].view(dtype), values[1::2, 2:].view(dtype)
    np.testing.assert_array_equal(got.numpy(), want, strict=True)
    got[0], want[0] = 1, 1
    assert x.numpy().tobytes() == values.tobytes()


def test_view_refuses_what_has_no_such_bytes():
    x = ka.ones((2, 3), ka.float32, device="cpu")
    for part, dtype in ((x, "c8"), (x.T, "u1"), (x[0, 0], "u1"), (x[0, 1:], "c8")):
        with pytest.raises(ValueError, match="last axis"):
            part.view(dtype)
    with pytest.raises(TypeError, match="detach"):
        x.requires_grad_().view("i4")
