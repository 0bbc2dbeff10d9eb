"""DataParallel against one device, on banks of this process."""

import copy

import numpy as np
import pytest
from hypothesis import given, strategies as st
from parallel import runs

import kelparray as ka
from kelparray import data, nn, parallel
from kelparray.banks import register_bank
from kelparray.banks._numpy import NumpyBank

# Devices that compute with NumPy: separate memories and counted transfers, with nothing to compile.
register_bank("part", lambda: [NumpyBank(recycle=True) for _ in range(4)])
PARTS = [f"part:{number}" for number in range(4)]


def samples(count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((count, 6), np.float32), rng.integers(0, 3, count)


def split(arrays, sizes, devices=PARTS):
    pieces = zip(*(np.split(x, np.cumsum(sizes)[:-1]) for x in arrays), strict=True)
    return [
        tuple(ka.asarray(x, device=device) for x in part)
        for part, device in zip(pieces, devices, strict=False)
    ]


def gradients(model):
    return {name: p.grad.numpy() for name, p in model.named_parameters() if p.grad is not None}


def check_gradients(model, sizes, loss_of=runs.mean_loss):
    """One step's loss and gradients equal those of a host copy of the model on the whole batch."""
    arrays = samples(sum(sizes))
    model.zero_grad()
    plain = copy.deepcopy(model.module).to_cpu()
    expected = loss_of(plain, *map(ka.asarray, arrays))
    expected.backward()
    loss = model.forward_backward(loss_of, split(arrays, sizes))
    assert loss.device == model.device
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    runs.assert_close(gradients(model), gradients(plain))


@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("bucket_bytes", [1, 2**20])
def test_twenty_steps_equal_one_device(count, captured, bucket_bytes):
    model = parallel.DataParallel(runs.network(), PARTS[:count], bucket_bytes=bucket_bytes)
    result, counts = runs.together(model, captured)
    assert len(result["losses"]) == 20
    runs.assert_close(result, runs.alone())
    assert counts.allocations == 0


@pytest.mark.parametrize("devices", [["cpu", "part:0"], ["part:0", "cpu"], ["part:0"] * 2])
def test_the_host_and_repeated_devices(devices):
    model = parallel.DataParallel(runs.network(), devices)
    runs.assert_close(runs.together(model)[0], runs.alone())


@given(st.lists(st.integers(0, 5), min_size=2, max_size=4).filter(any), st.integers(1, 500))
def test_any_part_sizes(sizes, bucket_bytes):
    devices = PARTS[: len(sizes)]
    check_gradients(
        parallel.DataParallel(runs.network(), devices, bucket_bytes=bucket_bytes), sizes
    )


def test_a_batch_without_samples_changes_nothing():
    model = parallel.DataParallel(runs.network(), PARTS[:2])
    assert model.forward_backward(runs.mean_loss, split(samples(0), [0, 0])).item() == 0
    assert not gradients(model)


@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize("depth", [1, 6])
def test_transfers_follow_buckets_and_not_parameters(depth, captured):
    model = parallel.DataParallel(runs.network(depth=depth), PARTS[:2])
    _, counts = runs.together(model, captured)
    assert (counts.uploads, counts.downloads) == (2 * 5, 2 * 5)  # Weights out, gradients back.


def test_smaller_buckets_mean_more_transfers():
    model = parallel.DataParallel(runs.network(), PARTS[:2], bucket_bytes=1)
    assert runs.together(model)[1].uploads == 2 * 6 * 5


def test_unchanged_weights_are_not_sent_again():
    model = parallel.DataParallel(runs.network(), PARTS[:3])
    parts = split(samples(6)[:1], [2, 2, 2])
    first = model(parts)
    with ka.no_transfers():
        second = model(parts)
    assert [y.device for y in second] == PARTS[:3]
    np.testing.assert_array_equal(first[2].numpy(), second[2].numpy())


def test_every_device_has_its_work_before_any_is_read(monkeypatch):
    model = parallel.DataParallel(runs.network(), PARTS[:3])
    batch, finished, seen = split(samples(6), [2, 2, 2]), [], []
    replicas = model.replicas
    for replica in replicas:
        replica[0].weight._edge.node.backward.hooks.append(finished.append)
    download = NumpyBank.download
    monkeypatch.setattr(
        NumpyBank, "download", lambda *args: (seen.append(len(finished)), download(*args))
    )
    model.forward_backward(runs.mean_loss, batch)
    assert seen == [3, 3]


@pytest.mark.parametrize("captured", [False, True])
def test_pytorchs_loop_on_whole_batches(captured):
    model = parallel.DataParallel(runs.network(), PARTS[:3])
    optimizer = runs.optimizer_for(model)

    def step(x, labels):
        optimizer.zero_grad()
        loss = runs.mean_loss(model, x, labels)
        loss.backward()
        optimizer.step()
        return loss

    step = runs.Counted(step, captured)
    batches = data.Loader(runs.dataset(), runs.BATCH, devices=model.device, shuffle=True)
    losses = [step(*batch).item() for _ in range(runs.EPOCHS) for batch in batches]
    runs.assert_close({"losses": np.array(losses), **runs.weights(model)}, runs.alone())
    assert step.runs <= 5 if captured else step.runs == 20


@pytest.mark.parametrize("first", ["cpu", "part:0"])
def test_two_forwards_before_one_backward_and_input_gradients(first):
    def run(model, device):
        x = ka.asarray(samples(7)[0], device=device).requires_grad_()
        (model(x) * model(x[::-1])).sum().backward()
        return {"x": x.grad.numpy(), **gradients(model)}

    def build():
        return nn.Sequential(runs.network(), nn.BatchNorm1d(3)).eval()

    wrapped = parallel.DataParallel(build(), [first, "part:1"])
    runs.assert_close(run(wrapped, first), run(build(), "cpu"))


def test_nested_outputs_and_scalars_are_joined():
    class Both(nn.Module):
        def forward(self, x, *, scale, tag):
            return {"rows": (x * scale, tag), "mean": x.mean()}

    x = samples(7)[0]
    out = parallel.DataParallel(Both(), PARTS[:3])(ka.asarray(x), scale=ka.asarray(2.0), tag="a")
    np.testing.assert_allclose(out["rows"][0].numpy(), 2 * x)
    assert (out["rows"][1], out["mean"].item()) == ("a", pytest.approx(x.mean()))


def test_gradients_accumulate():
    model, plain = parallel.DataParallel(runs.network(), PARTS[:2]), runs.network()
    for seed in range(2):
        with model.no_sync():
            model.forward_backward(runs.mean_loss, split(samples(5, seed), [4, 1]))
        runs.mean_loss(plain, *map(ka.asarray, samples(5, seed))).backward()
    runs.assert_close(gradients(model), gradients(plain))


class Awkward(nn.Module):
    """Tied weights, an unused layer, a plain array, a bound method, and a setting."""

    def __init__(self):
        self.first, self.second, self.unused = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(2, 2)
        self.second.weight = self.first.weight
        self.layers = nn.ModuleList([nn.Linear(6, 3)])
        self.tables = {"shift": [ka.arange(6, dtype=ka.float32)]}
        self.finish, self.scale = self.run_layers, 1.0

    def run_layers(self, x):
        for layer in self.layers:
            x = layer(x)
        return x

    def forward(self, x):
        return (
            self.finish(self.second(ka.tanh(self.first(x) + self.tables["shift"][0]))) * self.scale
        )


def test_replicas_follow_every_change_to_the_model():
    module = Awkward()
    model = parallel.DataParallel(module, PARTS[:2])

    def load():
        model.load_state_dict(Awkward().state_dict())

    changes = [
        lambda: None,
        lambda: setattr(module, "scale", 0.5),
        lambda: module.tables["shift"][0].__imul__(0.5),
        lambda: module.tables["shift"].__setitem__(0, ka.ones(6, ka.float32, device=model.device)),
        lambda: module.first.requires_grad_(False),
        lambda: module.first.requires_grad_(True),
        load,
        lambda: module.layers.insert(0, nn.Linear(6, 6, device=model.device)),
        lambda: setattr(module, "first", nn.Linear(6, 6, device=model.device)),
    ]
    for change in changes:
        change()
        check_gradients(model, [3, 2])
        assert module.unused.weight.grad is None
    model.astype(ka.float64)
    check_gradients(model, [3, 2], lambda m, x, y: runs.mean_loss(m, x.astype(ka.float64), y))


def test_a_layer_that_only_a_later_replica_uses():
    module = nn.ModuleList([nn.Linear(6, 1) for _ in range(3)])
    model = parallel.DataParallel(module, PARTS[:3])
    model.forward_backward(lambda m, x: m[len(x) - 1](x).mean(), split(samples(6)[:1], [1, 2, 3]))
    assert [layer.bias.grad.item() for layer in module] == pytest.approx([1 / 6, 2 / 6, 3 / 6])


def test_writes_through_numpy_reach_the_replicas():
    model = parallel.DataParallel(runs.network(), ["cpu", "part:1"])
    assert model.replicas[1][0].bias.numpy().any()
    model.module[0].bias.data[:] = 0
    assert not model.replicas[1][0].bias.numpy().any()


def test_state_that_forward_keeps_stays_with_its_replica():
    class Running(nn.Module):
        state = 0

        def forward(self, x):
            self.state = self.state + x
            return self.state

    model, parts = parallel.DataParallel(Running(), PARTS[:2]), split([np.arange(3)], [2, 1])
    model(parts)
    assert [y.tolist() for y in model(parts)] == [[0, 2], [4]]
    model.map(lambda m, x: setattr(m, "state", -m.state), parts)
    assert [y.tolist() for y in model(parts)] == [[0, -1], [-2]]
    model.module.state = 0
    assert [y.tolist() for y in model(parts)] == [[0, 1], [2]]


def test_an_attribute_that_would_lose_gradients_is_refused():
    model = parallel.DataParallel(Awkward(), PARTS[:2])
    model.module.scale = model.module.first.bias.sum()
    for _ in range(2):
        with pytest.raises(ValueError, match="Awkward.scale was computed"):
            model.forward_backward(runs.mean_loss, split(samples(4), [2, 2]))
    model.module.scale = model.module.scale.detach()
    check_gradients(model, [2, 2])


def test_float16_is_summed_in_float32():
    model = parallel.DataParallel(nn.Linear(1, 1, bias=False).astype(ka.float16), PARTS)
    x = np.array([[0], [4 * 2048], [4], [4]], np.float16)  # In float16, 2048 + 1 is 2048.
    model.forward_backward(lambda m, x: m(x).mean(), split([x], [1] * 4))
    assert (model.module.weight.grad.dtype, model.module.weight.grad.item()) == (ka.float16, 2050)


@pytest.mark.parametrize("captured", [False, True])
def test_batch_norm_keeps_the_first_devices_statistics(captured):
    model = parallel.DataParallel(nn.BatchNorm1d(6), PARTS[:2])
    plain = nn.BatchNorm1d(6)
    step = runs.Counted(lambda b: model.forward_backward(lambda m, x: m(x).mean(), b), captured)
    for seed in range(6):
        x = samples(8, seed)[0]
        model.train().zero_grad()
        step(split([x], [4, 4]))
        plain.train()(ka.asarray(x[:4]))
        outputs = model.eval()(split([x], [4, 4]))
        np.testing.assert_allclose(outputs[1].numpy(), plain.eval()(x[4:]).numpy(), 1e-5, 1e-6)
    assert step.runs == (1 if captured else 6)


def test_a_replay_notices_a_changed_setting():
    model, parts = parallel.DataParallel(Awkward(), PARTS[:2]), split(samples(4)[:1], [2, 2])
    run = ka.capture(ka.no_grad()(lambda parts: model(parts)))
    before = [run(parts)[1].numpy() for _ in range(2)]
    model.module.scale = 2.0
    np.testing.assert_allclose(run(parts)[1].numpy(), 2 * before[1], rtol=1e-6)


def test_each_replica_has_its_own_dropout_mask_and_default_device():
    model = parallel.DataParallel(nn.Dropout(), PARTS[:2])
    with ka.default_device("part:0"):
        a, b = model.map(lambda m, x: m(x * ka.ones(64)), split([np.ones((2, 64))], [1, 1]))
    assert (a.numpy() != b.numpy()).any()


def test_a_failed_step_leaves_nothing_behind():
    model = parallel.DataParallel(runs.network(), PARTS[:3])

    def failing(replica, x, labels):
        if x.device == "part:2":
            raise KeyError("third")
        return runs.mean_loss(replica, x, labels)

    with pytest.raises(KeyError):
        model.forward_backward(failing, split(samples(6), [2, 2, 2]))
    check_gradients(model, [1, 2, 3])


def test_a_checkpoint_resumes_on_another_number_of_devices(tmp_path):
    model = parallel.wrap(runs.network(), PARTS[:2])
    optimizer = runs.optimizer_for(model)
    first, _ = runs.together(model, epochs=range(2), optimizer=optimizer)
    parallel.save_checkpoint(tmp_path / "run", model, optimizer, extra=2)
    ka.load_checkpoint(tmp_path / "run", runs.network())  # The names are the plain model's.

    model = parallel.wrap(runs.network(seed=1), PARTS[1:])
    optimizer = runs.optimizer_for(model)
    done = parallel.load_checkpoint(tmp_path / "run", model, optimizer)
    result, _ = runs.together(model, epochs=range(done, runs.EPOCHS), optimizer=optimizer)
    result["losses"] = np.concatenate([first["losses"], result["losses"]])
    runs.assert_close(result, runs.alone())


def test_mistakes_are_named():
    model, batch = parallel.DataParallel(runs.network(), PARTS[:2]), split(samples(4), [2, 2])
    step = model.forward_backward
    for error, words, action in [
        (TypeError, "nn.Module, not function", lambda: parallel.DataParallel(lambda x: x, PARTS)),
        (TypeError, "already", lambda: parallel.DataParallel(model, PARTS)),
        (ValueError, "devices is empty", lambda: parallel.DataParallel(runs.network(), [])),
        (ValueError, "part:9", lambda: parallel.DataParallel(runs.network(), ["part:9"])),
        (ValueError, "bucket_bytes", lambda: parallel.wrap(runs.network(), PARTS, bucket_bytes=0)),
        (ValueError, "split=True", lambda: step(runs.mean_loss, batch[0])),
        (ka.ResidencyError, "part 0 .* is on part:1", lambda: step(runs.mean_loss, batch[::-1])),
        (TypeError, "no kelparray array", lambda: step(runs.mean_loss, [samples(2)] * 2)),
        (ValueError, r"shape \(2, 3\)", lambda: step(lambda m, x, y: m(x), batch)),
        (TypeError, "not NoneType", lambda: step(lambda m, x, y: None, batch)),
        (ValueError, r"lengths are \[2, 3\]", lambda: model(ka.ones(2), ka.ones(3))),
        (TypeError, r"\.module", lambda: copy.deepcopy(model)),
        (ka.ResidencyError, "first device is part:0", lambda: model.to_cpu()(batch)),
    ]:
        with pytest.raises(error, match=words):
            action()


def test_numpy_arguments_and_batches_that_are_not_lists_are_named():
    model = parallel.DataParallel(nn.Linear(6, 3), PARTS[:2])
    x, _ = samples(4)
    with pytest.raises(TypeError, match="ka.asarray"):
        model(x)
    with pytest.raises(ValueError, match="this one is a tuple"):
        model.map(lambda network, x: network(x), (ka.asarray(x, device=PARTS[0]),))
