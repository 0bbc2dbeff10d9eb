"""The reference MLP and CNN in tinygrad, on OpenCL, under its JIT."""

import os

os.environ.setdefault("DEV", "CL")

from models import batch
from tinygrad import Context, Device, Tensor, TinyJit, nn


def _mlp():
    linear = [nn.Linear(784, 512), nn.Linear(512, 512), nn.Linear(512, 10)]
    return [linear[0], Tensor.relu, linear[1], Tensor.relu, linear[2]]


def _cnn():
    return [
        *(nn.Conv2d(1, 32, 3, padding=1), Tensor.relu, Tensor.max_pool2d),
        *(nn.Conv2d(32, 64, 3, padding=1), Tensor.relu, Tensor.max_pool2d),
        *(lambda x: x.flatten(1), nn.Linear(3136, 128), Tensor.relu, nn.Linear(128, 10)),
    ]


def tinygrad_step(name):
    """One Adam step that waits for the device."""
    layers = {"mlp": _mlp, "cnn": _cnn}[name]()
    optimizer = nn.optim.Adam(nn.state.get_parameters(layers))
    x, labels = batch(name)
    x, labels = Tensor(x).realize(), Tensor(labels.astype("int32")).realize()

    @TinyJit
    def step(x, labels):
        optimizer.zero_grad()
        loss = x.sequential(layers).sparse_categorical_crossentropy(labels).backward()
        return loss.realize(*optimizer.schedule_step())

    def run():
        with Context(TRAINING=1):
            step(x, labels)
        Device[Device.DEFAULT].synchronize()

    return run
