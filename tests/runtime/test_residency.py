"""An array has one live copy, and moves only when asked."""

import numpy as np
import pytest
from runtime_helpers import private_device

import kelparray as ka
from kelparray.banks._registry import find_bank


def host(*shape):
    return ka.asarray(np.arange(np.prod(shape), dtype=np.float32).reshape(shape), device="cpu")


def test_moves_are_in_place_and_counted(gpu):
    x = host(4, 8)
    with ka.track() as counts:
        assert x.to_gpu(gpu) is x and x.to_gpu() is x
        assert (x.device, x.is_gpu) == (gpu, True)
        assert x.to_cpu() is x and x.to_cpu() is x
    assert (counts.uploads, counts.upload_bytes) == (1, 128)
    assert (counts.downloads, counts.download_bytes) == (1, 128)
    assert "1 uploads (128 bytes)" in str(counts)
    assert x.data.tolist() == host(4, 8).tolist()


def test_views_and_gradients_move_along_but_numpy_keeps_its_memory(gpu):
    source = np.ones((2, 3), np.float32)
    x = ka.asarray(source, device="cpu", requires_grad=True)
    x.sum().backward()
    row, alias = x[0], x.detach().T
    alias.to_gpu(gpu)
    assert x.device == row.device == x.grad.device == gpu
    alias[...] = 5
    assert row.tolist() == [5, 5, 5] and source.min() == source.max() == 1


def test_a_slice_moves_alone(gpu):
    dataset = host(1000, 8)
    with ka.track() as counts:
        batch = dataset[:32].reshape(4, 64).to_gpu(gpu)
        column = ka.asarray(dataset.data[::100, 1], device="cpu").to_gpu(gpu)
    assert counts.upload_bytes == (32 * 8 + 10) * 4
    assert column.tolist() == list(range(1, 8000, 800))
    batch[...] = 0
    assert dataset.device == "cpu" and dataset[0, 1].item() == 1


def test_a_failed_move_moves_nothing(gpu):
    device = private_device(gpu)
    x = host(1000).requires_grad_()
    x.sum().backward()
    ka.set_memory_limit(6000, device)
    with pytest.raises(ka.OutOfMemoryError, match=r"3\.9 KiB were requested.*limit of 5\.9 KiB"):
        x.to_gpu(device)
    assert x.device == x.grad.device == "cpu" and ka.memory_stats(device).in_use == 0


def test_to_device_copies_and_is_differentiable(gpu):
    x = host(3).requires_grad_()
    assert x.to_device("cpu") is x
    y = x.to_device(gpu)
    (y * y).sum().backward()
    assert (x.device, y.device, x.grad.device) == ("cpu", gpu, "cpu")
    assert x.grad.tolist() == [0, 2, 4]


def test_a_move_between_forward_and_backward(gpu):
    x = host(3).requires_grad_()
    squares = x * x
    x.to_gpu(gpu), squares.to_gpu(gpu)
    (squares + x).sum().backward()
    assert x.grad.device == gpu and x.grad.tolist() == [1, 3, 5]


def test_properties_never_transfer(gpu):
    x = host(3).requires_grad_()
    for name in ("gpu_data", "gpu_grad"):
        with pytest.raises(ka.ResidencyError, match=r"to_gpu\(\)"):
            getattr(x, name)
    assert np.shares_memory(np.asarray(x), x.data)
    x.to_gpu(gpu)
    with ka.no_transfers():
        for view in (lambda: x.data, lambda: np.asarray(x)):
            with pytest.raises(ka.ResidencyError, match=r"numpy\(\).*to_cpu\(\).*detach\(\)"):
                view()
        assert x.grad is None and x.gpu_grad is None
        (x * x).sum().backward()
        exported = x.gpu_grad
    assert exported.get().tolist() == [0, 2, 4]


def test_exported_memory_is_shared_and_not_recycled(gpu):
    device = private_device(gpu)
    x = host(64).to_gpu(device)
    exported = x.gpu_data[8:]
    exported.fill(7)
    assert x.tolist() == [*range(8), *[7] * 56]
    del x
    others = [ka.zeros(64, ka.float32, device=device) for _ in range(3)]
    assert exported.get().tolist() == [7] * 56
    del exported, others
    assert ka.memory_stats(device).in_use == 0


@pytest.mark.parametrize("other", [host(3), np.ones(3, np.float32)])
def test_mixed_places_raise_and_lose_nothing(gpu, other):
    x = host(3).to_gpu(gpu)
    with pytest.raises(ka.ResidencyError, match=f"left operand is on {gpu} and the right .* cpu"):
        x + other
    for attempt in (lambda: other @ x, lambda: x.__setitem__(..., other)):
        with pytest.raises(ka.ResidencyError):
            attempt()
    assert (x + np.float32(1)).tolist() == [1, 2, 3]


def test_no_transfers(gpu):
    x = host(3).to_gpu(gpu)
    with ka.no_transfers():
        y = x + ka.asarray(2.0, ka.float32, device=gpu) + 1
        for attempt in (y.numpy, y.to_cpu, y.tolist, y.__repr__, lambda: y[[0]], host(1).to_gpu):
            with pytest.raises(ka.ResidencyError, match="no_transfers"):
                attempt()
    assert y.device == gpu and y.tolist() == [3, 4, 5]


def test_reads_fetch_only_what_they_need(gpu):
    x = host(500, 500).to_gpu(gpu)
    with ka.track() as counts:
        text, column = repr(x), x[:, 7].numpy()
    assert counts.download_bytes == (36 + 500) * 4
    assert "..." in text and gpu in text and column[-1] == 499 * 500 + 7


def test_numpy_is_a_copy(bank):
    x = ka.zeros(2, ka.float32, device=bank)
    x.numpy()[0] = 1
    assert x.tolist() == [0, 0]


def test_default_device(gpu):
    with ka.default_device(gpu):
        assert ka.zeros(1).device == ka.asarray([1]).device == gpu
        assert ka.zeros(1, device="cpu").device == "cpu"
    assert ka.zeros(1).device == "cpu"


def test_a_device_without_float64_never_narrows_silently(gpu):
    device = private_device(gpu)
    find_bank(device).has_float64 = False
    whole = ka.arange(4, device=device)
    results = [whole / 2, whole.mean(), ka.ones(1, device=device), ka.asarray([0.5], device=device)]
    assert {result.dtype for result in results} == {np.dtype("float32")}
    assert results[0].tolist() == [0, 0.5, 1, 1.5]
    assert ka.linspace(0, np.pi, 100, dtype=ka.float32, device=device)[-1].item() == np.float32(
        np.pi
    )
    x = ka.ones(2, device="cpu")
    for attempt in (
        lambda: x.to_gpu(device),
        lambda: ka.asarray(np.ones(2), device=device),
        lambda: whole.astype(ka.float64),
    ):
        with pytest.raises(TypeError, match=r"astype\(ka.float32\)"):
            attempt()
    assert x.device == "cpu"


def test_a_bad_device_index_is_reported_once_and_touches_nothing(gpu):
    x, index = host(3).to_gpu(gpu), ka.asarray([0, 3], device=gpu)
    with pytest.raises(IndexError):
        (x[index] + 1).sum().item()
    x[index] = 9
    with pytest.raises(IndexError):
        ka.synchronize()
    assert x.tolist() == [9, 1, 2]


@pytest.mark.parametrize("name", ["cuda", "gpu:99", "gpu:x", "cpu:1", ""])
def test_unknown_devices(gpu, name):
    with pytest.raises(ValueError, match="Unknown device.*cpu"):
        host(1).to_gpu(name)


@pytest.mark.parametrize("values", [["a"], [None], np.zeros(1, "datetime64[s]")])
def test_unsupported_dtypes(values):
    with pytest.raises(TypeError, match="not supported.*float32"):
        ka.asarray(values)


def test_a_gradient_that_was_moved_alone_is_named_and_can_rejoin(gpu):
    x = host(3).to_gpu(gpu).requires_grad_()
    x.sum().backward()
    x.grad.to_cpu()
    with pytest.raises(ka.ResidencyError, match="its gradient on cpu"):
        x.sum().backward()
    x.to_gpu().sum().backward()
    assert x.grad.tolist() == [2, 2, 2]


def test_data_can_be_updated_in_place():
    x = host(2).requires_grad_()
    x.data -= 1
    assert x.tolist() == [-1, 0]


def test_a_mask_is_not_dropped_silently():
    with pytest.raises(TypeError, match="filled"):
        host(2) + np.ma.array([1.0, 2.0], mask=[0, 1])
