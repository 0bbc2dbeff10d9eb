"""How many launches, reads and builds common programs take, and that merging changes no value."""

import numpy as np
import pytest
from host_work import lstm_pass, tiny_step
from runtime_helpers import private_device, run_script

import kelparray as ka
from kelparray import nn, optim
from kelparray.banks import find_bank


def launches(function):
    function()
    with ka.track() as counts:
        function()
    return counts.launches


@pytest.mark.large
@pytest.mark.parametrize(("wrap", "most"), [(lambda f: f, 130), (ka.capture, 100)], ids="ec")
def test_the_tiny_step(family, wrap, most):
    (model, step, batch), (twin, on_host, host_batch) = (
        tiny_step(ka, device, eps=1e-3) for device in (family, "cpu")
    )
    step = wrap(step)
    for _ in range(3):
        with ka.track() as counts:
            step(*batch)
        on_host(*host_batch)
    assert counts.launches <= most
    for ours, expected in zip(model.parameters(), twin.parameters(), strict=True):
        np.testing.assert_allclose(ours.grad.numpy(), expected.grad.numpy(), atol=1e-5)
        np.testing.assert_allclose(ours.numpy(), expected.numpy(), atol=1e-5)


@pytest.mark.large
@pytest.mark.parametrize("width", [8, 256])
def test_an_lstm_has_one_launch_for_each_step(family, width):
    assert launches(lstm_pass(ka, family, width)) <= 300


@pytest.mark.large
@pytest.mark.parametrize(("shape", "axis"), [((16,), 0), ((3,), 0), ((2, 3), 1)])
def test_stacking_a_thousand_pieces(family, shape, axis):
    values = np.random.default_rng(0).normal(size=(1000, *shape)).astype(np.float32)
    pieces = [x.copy() for x in ka.asarray(values, device=family)]
    assert launches(lambda: ka.stack(pieces, axis)) <= 40
    assert np.array_equal(ka.stack(pieces, axis).numpy(), np.stack(list(values), axis))


@pytest.mark.parametrize("seed", range(3))
def test_joining_pieces_of_any_layout(family, seed):
    rng, axis = np.random.default_rng(seed), seed % 2
    views = [lambda x: x, lambda x: x[::-1], lambda x: x.T.copy().T, lambda x: x.astype("i1")]
    ours, theirs = [], []
    for length in rng.choice([0, 1, 2, 2, 2, 16], 12):
        values = rng.normal(size=(length, 3) if axis == 0 else (3, length)).astype("f4") * 9
        view = views[rng.integers(len(views))]
        ours.append(view(ka.asarray(values, device=family)))
        theirs.append(view(values))
    assert np.array_equal(ka.concat(ours, axis).numpy(), np.concatenate(theirs, axis))


@pytest.mark.large
@pytest.mark.parametrize(("rows", "depth"), [(1, 40), (4, 2**15)], ids=["one row", "split sum"])
def test_a_bias_costs_no_launch(family, rows, depth):
    rng = np.random.default_rng(0)
    values = [rng.normal(size=s).astype("f4") for s in ((rows, depth), (20, depth), (20,))]
    x, weight, bias = (ka.asarray(v, device=family) for v in values)
    linear = nn.functional.linear
    assert launches(lambda: linear(x, weight, bias)) == launches(lambda: linear(x, weight))
    expected = values[0].astype("f8") @ values[1].T + values[2]
    np.testing.assert_allclose(linear(x, weight, bias).numpy(), expected, atol=1e-5 * depth**0.5)


def test_item_after_indexing_is_one_read_into_pinned_memory(gpu, monkeypatch):
    x, queues, reads = ka.arange(9, device=gpu), find_bank(gpu).queues, []
    index, download = ka.asarray(7, device=gpu), queues.download
    monkeypatch.setattr(queues, "download", lambda *args: reads.append(args[2]) or download(*args))
    assert x[index].item() == 7
    assert len(reads) == 1 and np.shares_memory(reads[0], queues._mailbox[2])
    with pytest.raises(IndexError):
        x[index + 2].item()


def test_parameters_with_other_counts_or_shared_memory(family):
    def run(device, wrap=lambda f: f):
        flat = ka.arange(8, dtype=ka.float32, device=device)
        apart = [nn.Parameter(ka.ones(n, ka.float32, device=device)) for n in (1, 5, 33)]
        tied = [flat[:6].detach().requires_grad_(), flat[2:].detach().requires_grad_()]
        optimizer = optim.Adam([{"params": apart}, {"params": tied}], lr=0.1)
        update = wrap(optimizer.step)
        for step in range(7):
            for number, x in enumerate((*apart, *tied)):
                x.grad = None if (step, number) == (3, 1) else ka.cos(x.detach() + step)
            update()
        return np.concatenate([x.numpy() for x in (*apart, flat)])

    np.testing.assert_allclose(run(family), run("cpu"), atol=1e-5)
    np.testing.assert_allclose(run(family, ka.capture), run("cpu"), atol=1e-5)


def test_gradients_that_are_put_off_are_there_for_whoever_looks(gpu):
    class Scribbles(ka.autograd.Function):
        forward = staticmethod(lambda ctx, x: x + 0)

        @staticmethod
        def backward(ctx, grad):
            grad *= 2
            return grad

    def run(device):
        ka.manual_seed(0)
        shared, last = nn.Linear(3, 3, device=device), nn.Linear(3, 3, device=device)
        for _ in range(2):  # The second pass adds to gradients that exist.
            x = shared(shared(ka.ones((2, 3), ka.float32, device=device)))
            ka.sin(Scribbles.apply(x) + last(x.detach())).sum().backward()
        return np.concatenate([x.grad.numpy().ravel() for x in (*shared.parameters(), last.weight)])

    np.testing.assert_allclose(run(gpu), run("cpu"), atol=1e-5)


def test_a_captured_function_is_built_as_one_program(gpu, tmp_path, monkeypatch):
    # Kernels that the cache has in other programs would be taken from those.
    monkeypatch.setenv("KELPARRAY_CACHE_DIR", str(tmp_path))
    x = ka.asarray(np.full((9, 7), 0.5, np.float32), device=private_device(gpu))
    step = ka.capture(lambda x: (ka.tanh(x @ x.T).sum(0) * 3).max() + nn.functional.softmax(x, 1))
    with ka.track() as counts:
        results = [step(x).numpy() for _ in range(2)]
    assert counts.compiles == 1 and counts.launches >= 8
    np.testing.assert_allclose(results, np.full((2, 9, 7), 27 * np.tanh(1.75) + 1 / 7), rtol=1e-5)


@pytest.mark.parametrize("damage", ["", "[1]", '["kernel"]'])
def test_a_later_process_finds_a_kernel_among_others(gpu, tmp_path, damage):
    code = """
        x = ka.asarray([[1.0, 2.0]], ka.float32, device="gpu")
        with ka.track() as counts:
            print(%s.item(), counts.compiles)
    """
    cache = {"KELPARRAY_CACHE_DIR": str(tmp_path)}
    first = run_script(code % "ka.capture(lambda x: x.cumsum(1).max())(x)", **cache)
    for path in tmp_path.glob("kernels/*.json") if damage else ():
        path.write_text(damage)
    second = run_script(code % "x.cumsum(1).max()", **cache)
    assert [first.stdout, second.stdout] == ["3.0 1\n", f"3.0 {2 if damage else 1}\n"]
