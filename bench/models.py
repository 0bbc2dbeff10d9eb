"""The reference networks. Each is written once, as a function of `nn`: kelparray's or PyTorch's.

`our_step` and `torch_step` start from the same weights and batch, and each call is one step.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import kelparray as ka


def mlp(nn):
    """784-512-512-10."""
    return nn.Sequential(
        nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)
    )


def cnn(nn):
    """Two 3x3 convolutions with pooling, then two linear layers, for 1x28x28 images."""
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10)),
    )


def separable(nn):
    """Five depthwise-separable blocks with batch norm, as in MobileNet, for 3x64x64 images."""

    def unit(inputs, outputs, kernel, stride=1, groups=1):
        options = {"groups": groups, "bias": False}
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, **options)
        return convolution, nn.BatchNorm2d(outputs), nn.ReLU()

    layers, widths = [*unit(3, 32, 3, 2)], [32, 64, 128, 128, 256, 256]
    for inputs, outputs, stride in zip(widths, widths[1:], (1, 2, 1, 2, 1), strict=False):
        layers += [*unit(inputs, inputs, 3, stride, inputs), *unit(inputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10))


def resnet18(nn):
    """ResNet-18 for 1,000 classes."""

    def normalised(inputs, outputs, kernel, stride):
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs))

    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            stride = outputs // inputs
            self.first = normalised(inputs, outputs, 3, stride)
            self.second = normalised(outputs, outputs, 3, 1)
            self.shortcut = normalised(inputs, outputs, 1, 2) if stride > 1 else nn.Identity()

        def forward(self, x):
            relu = nn.functional.relu
            return relu(self.second(relu(self.first(x))) + self.shortcut(x))

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(
        *(normalised(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *map(Block, widths, widths[1:]),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)),
    )


def recurrent(nn, kind="LSTM"):
    """Two recurrent layers of 256."""

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = getattr(nn, kind)(256, 256, 2)

        def forward(self, x):
            return self.layers(x)[0]

    return Recurrent()


def transformer_block(nn, width=256, heads=4):
    """A pre-norm block: self-attention, then a GELU layer four times as wide."""

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.LayerNorm(width)
            self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
            self.feed_forward = nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.GELU(),
                nn.Linear(4 * width, width),
            )

        def forward(self, x):
            y = self.norm(x)
            x = x + self.attention(y, y, y, need_weights=False)[0]
            return x + self.feed_forward(x)

    return Block()


class Work(NamedTuple):
    """A network, its batch's shape and its loss. With no loss, a step is inference."""

    build: Callable[[Any], Any]
    shape: tuple[int, ...]
    loss: str | None


WORK = {
    "mlp": Work(mlp, (128, 784), "cross_entropy"),
    "cnn": Work(cnn, (128, 1, 28, 28), "cross_entropy"),
    "separable": Work(separable, (32, 3, 64, 64), "cross_entropy"),
    "resnet18": Work(resnet18, (8, 3, 224, 224), None),
    "lstm": Work(recurrent, (64, 32, 256), "mse_loss"),
    "gru": Work(lambda nn: recurrent(nn, "GRU"), (64, 32, 256), "mse_loss"),
    "transformer": Work(transformer_block, (32, 64, 256), "mse_loss"),
}


def batch(name):
    """A NumPy input and target."""
    work, rng = WORK[name], np.random.default_rng(0)
    x = rng.standard_normal(work.shape, np.float32)
    if work.loss == "mse_loss":
        return x, rng.standard_normal(work.shape, np.float32)
    return x, rng.integers(0, 10, len(x))


def step_function(library, name, model, **adam):
    """`step(x, target)`: an Adam step that gives the loss, or inference that gives the logits."""
    if WORK[name].loss is None:
        model.eval()
        return library.no_grad()(lambda x, target: model(x))
    optimizer = library.optim.Adam(model.parameters(), **adam)
    criterion = getattr(library.nn.functional, WORK[name].loss)

    def step(x, target):
        optimizer.zero_grad()
        loss = criterion(model(x), target)
        loss.backward()
        optimizer.step()
        return loss

    return step


def our_model(name, device):
    """The network on `device`, with the same weights every time."""
    ka.manual_seed(0)
    return WORK[name].build(ka.nn).to(device)


def our_step(name, device, wrap=lambda step: step):
    """One step, with no arguments. `wrap` may be `ka.capture`."""
    step = wrap(step_function(ka, name, our_model(name, device)))
    x, target = (ka.asarray(values, device=device) for values in batch(name))
    return lambda: step(x, target)


def torch_step(name, best=False):
    """The same step in PyTorch on the CPU, from the same weights. `best` tunes its settings."""
    import torch

    model = WORK[name].build(torch.nn)
    weights = our_model(name, "cpu").state_dict()
    model.load_state_dict({key: torch.from_numpy(value.numpy()) for key, value in weights.items()})
    x, target = map(torch.from_numpy, batch(name))
    if best and x.ndim == 4:
        model, x = (part.to(memory_format=torch.channels_last) for part in (model, x))
    step = step_function(torch, name, model, **({"fused": True} if best else {}))
    return lambda: step(x, target)
