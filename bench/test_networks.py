"""Whole networks and single layers, eager, against PyTorch on the same CPU cores."""

import gc

import numpy as np
import pytest
from models import our_step
from torch_peer import TorchPeer

import kelparray as ka

torch = pytest.importorskip("torch", reason="the peer is PyTorch: pip install torch")

# Each network's label, and the speed that it should reach as a share of PyTorch's.
NETWORKS = {
    "mlp": ("MLP 784-512-512-10, training step", 0.7),
    "cnn": ("reference CNN, training step", 0.8),
    "resnet18": ("ResNet-18 inference, batch 8 of 224x224", 0.7),
    "lstm": ("LSTM, 2 layers of 256, 64 steps, batch 32, training step", 0.6),
    "gru": ("GRU of the same sizes, training step", None),
    "transformer": ("transformer block of 256, 32 sequences of 64, training step", 0.6),
}

FEATURES = (64, 64, 28, 28)
LAYERS = {
    "max pool 2": (lambda nn: nn.MaxPool2d(2), FEATURES),
    "max pool 3, stride 2": (lambda nn: nn.MaxPool2d(3, 2, 1), FEATURES),
    "average pool 2": (lambda nn: nn.AvgPool2d(2), FEATURES),
    "batch norm": (lambda nn: nn.BatchNorm2d(64), FEATURES),
    "depthwise convolution 3x3": (lambda nn: nn.Conv2d(64, 64, 3, 1, 1, groups=64), FEATURES),
    "layer norm": (lambda nn: nn.LayerNorm(256), (8192, 256)),
    "softmax": (lambda nn: nn.Softmax(-1), (8192, 256)),
    "GELU": (lambda nn: nn.GELU(), (8192, 256)),
    "dropout": (lambda nn: nn.Dropout(0.1), (8192, 256)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_network(compare, gpu, name):
    label, target = NETWORKS[name]
    ours = our_step(name, gpu)
    first = abs(ours().numpy()).mean()
    with TorchPeer(name, best=False) as plain, TorchPeer(name, best=True) as best:
        assert [plain.first_result, best.first_result] == pytest.approx([first] * 2, rel=1e-3)
        peers = {"PyTorch": plain, "PyTorch at its best": best}
        compare(label, ours, peers, target={"PyTorch": target}, calls=2)


def forward_and_backward(layer, x):
    pull = layer(x).detach()

    def run():
        x.grad = None
        layer.zero_grad()
        layer(x).backward(pull)

    return run


@pytest.mark.parametrize("name", LAYERS)
def test_layer(compare, gpu, name):
    make, shape = LAYERS[name]
    # Images lie channels-last in both libraries, as they do after one of our convolutions.
    values = np.random.default_rng(0).standard_normal((shape[0], *shape[2:], shape[1]), np.float32)
    x = ka.moveaxis(ka.asarray(values, device=gpu), -1, 1).detach().requires_grad_()
    ours = forward_and_backward(make(ka.nn).to_gpu(gpu), x)
    x = torch.from_numpy(values).movedim(-1, 1).requires_grad_()
    theirs = forward_and_backward(make(torch.nn), x)
    target = {"PyTorch": 1} if name.endswith("norm") else None
    compare(f"{name}, {shape}, forward and backward", ours, {"PyTorch": theirs}, target, calls=4)


def test_memory_of_the_reference_cnn(benchmark, note, gpu):
    gc.collect()
    ka.empty_cache()
    others = ka.memory_stats(gpu, reset_peak=True).in_use
    step, held = our_step("cnn", gpu), []

    def measured():
        step()
        ka.synchronize()
        stats = ka.memory_stats(gpu)
        held.append((stats.in_use + stats.cached - others) / 1e6)

    benchmark.pedantic(measured, rounds=10)
    peak = (ka.memory_stats(gpu).peak - others) / 1e6
    flat = len(set(held[2:])) == 1
    note(
        f"Reference CNN: {peak:.1f} MB in use at the peak and {max(held):.1f} MB held (target: "
        f"under 100 MB{'' if max(held) < 100 else ', missed'}); "
        f"{'flat' if flat else 'not flat'} from the third step."
    )
