"""Whole training steps: what they reuse, what they keep, and that they repeat."""

import copy
import gc

import numpy as np
import pytest

import kelparray as ka
from kelparray import nn, optim
from kelparray.nn import functional as F


class Reader(nn.Module):
    def __init__(self):
        self.embedding = nn.Embedding(4, 16)
        self.lstm, self.gru = nn.LSTM(16, 16), nn.GRU(16, 16)
        self.norm, self.attention = nn.LayerNorm(16), nn.MultiheadAttention(16, 2, 0.25)
        self.head = nn.Linear(16, 4)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        x = self.norm(self.gru(self.lstm(self.embedding(tokens.T))[0])[0])
        return self.head(self.attention(x, x, x, need_weights=False, is_causal=True)[0][-1])


def looker():
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(64, 4)),
    )


def perceptron():
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 4))


def batch(make, device, size=16):
    """Inputs from which the labels can be learned."""
    rng = np.random.default_rng(size)
    if make is Reader:
        x = rng.integers(0, 4, (size, 3))
        labels = x[:, 0].copy()
    else:
        x = rng.standard_normal((size, 1, 4, 4), np.float32)
        labels = x[:, 0, 0].argmax(1)
    return ka.asarray(x, device=device), ka.asarray(labels, device=device)


def trainer(make, device):
    ka.manual_seed(1)
    model = make().to(device)
    optimizer = optim.Adam(model.parameters(), 0.02)

    def step(x, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return model, step


def gradients(make, device):
    model, step = trainer(make, device)
    step(*batch(make, device))
    return [p.grad.numpy() for p in model.parameters()]


NETWORKS = pytest.mark.parametrize("make", [perceptron, looker, Reader])


@NETWORKS
def test_it_learns(bank, make):
    (_, step), data = trainer(make, bank), batch(make, bank)
    losses = [step(*data) for _ in range(30)]
    assert losses[-1].item() < 0.3 * losses[0].item()


@NETWORKS
def test_gradients_match_the_host_and_repeat_bit_for_bit(family, make):
    found = gradients(make, family)
    for ours, hosts in zip(found, gradients(make, "cpu"), strict=True):
        np.testing.assert_allclose(ours, hosts, rtol=1e-4, atol=2e-5)
    assert [g.tobytes() for g in gradients(make, family)] == [g.tobytes() for g in found]


@NETWORKS
def test_a_warm_step_reuses_everything(gpu, make):
    (model, step), data = trainer(make, gpu), batch(make, gpu)
    for _ in range(3):
        step(*data)
    gc.collect()
    before, in_use = model.cache_stats(), ka.memory_stats(gpu).in_use
    gc.disable()  # Blocks must come back without the collector.
    try:
        with ka.track() as counts, ka.no_transfers():
            for _ in range(3):
                step(*data)
        assert ka.memory_stats(gpu).in_use == in_use
    finally:
        gc.enable()
    after = model.cache_stats()
    assert (counts.allocations, counts.compiles, counts.uploads, counts.downloads) == (0, 0, 0, 0)
    assert after.plan_misses == before.plan_misses and after.plan_hits > before.plan_hits
    assert after.block_hits - before.block_hits > 5 * (after.block_misses - before.block_misses)


def test_a_warm_layer_gets_its_own_blocks_and_can_release_them(gpu):
    ka.empty_cache()
    layer, x = nn.Linear(16, 16, device=gpu), ka.ones((16, 16), ka.float32, device=gpu)
    layer(x)
    cold = layer.cache_stats()
    layer(x)
    warm = layer.cache_stats()
    assert (warm.block_misses, warm.plan_misses) == (cold.block_misses, cold.plan_misses)
    assert warm.block_hits == cold.block_misses > 0 and warm.nbytes >= x.nbytes
    cached = ka.memory_stats(gpu).cached
    layer.release_cache()
    assert layer.cache_stats()[:3] == (0, 0, 0)
    assert ka.memory_stats(gpu).cached == cached - warm.nbytes


def test_a_layer_called_twice_and_tied_weights(bank):
    ka.manual_seed(0)
    layer, x = nn.Linear(16, 16).to(bank), batch(perceptron, bank)[0].reshape(16, 16)
    first, second, tied = (copy.deepcopy(layer) for _ in range(3))
    second(F.relu(first(x))).sum().backward()
    expected = first.weight.grad.numpy() + second.weight.grad.numpy()
    tied.weight = layer.weight
    for other in (layer, tied):
        layer.zero_grad()
        other(F.relu(layer(x))).sum().backward()
        np.testing.assert_allclose(layer.weight.grad.numpy(), expected, rtol=1e-6)


@NETWORKS
def test_a_kept_output_and_a_short_last_batch(bank, make):
    (model, step), (x, labels) = trainer(make, bank), batch(make, bank)
    kept = model.eval()(x)
    values = kept.numpy()
    np.testing.assert_allclose(model(x[:5]).numpy(), values[:5], rtol=1e-4, atol=1e-5)
    for _ in range(3):
        step(x, labels)
    np.testing.assert_array_equal(kept.numpy(), values)


def test_varying_batch_sizes_keep_the_caches_bounded(gpu):
    model, step = trainer(perceptron, gpu)
    x, labels = batch(perceptron, gpu, 600)
    gc.collect()
    ka.empty_cache()
    others = ka.memory_stats(gpu, reset_peak=True).in_use
    step(x, labels)
    for size in np.random.default_rng(0).permutation(np.arange(300, 600)):
        step(x[:size], labels[:size])
    stats = ka.memory_stats(gpu)
    assert stats.peak > others
    assert stats.in_use + stats.cached <= 1.5 * stats.peak
    assert max(layer.cache_stats().plans for layer in model) <= 256


def test_these_layers_are_one_launch_each(gpu):
    x = batch(looker, gpu)[0]
    with ka.no_grad():
        model = looker().to(gpu).eval()
        features = model[0](x)
        for layer in (model[1], model[2], model[3], nn.Dropout(), nn.GELU(), nn.Softmax(1)):
            with ka.track() as counts:
                layer(features)
            assert counts.launches == 1, layer


@pytest.mark.parametrize("make", [looker, Reader])
def test_a_captured_step_follows_the_eager_one(bank, make):
    data, runs = batch(make, bank), []
    for wrap in (lambda step: step, ka.capture):
        model, step = trainer(make, bank)
        step, losses = wrap(step), []
        for training in [True] * 4 + [False] * 3 + [True]:
            model.train(training)
            losses.append(step(*data).item())
        runs.append(losses)
    np.testing.assert_allclose(*runs, rtol=1e-4)
