"""A physics-informed network: a damped spring, learnt from its equation alone.

python examples/pinn.py --device gpu --capture --plot spring.png
"""

import argparse
import importlib.util
import math
import time

import numpy as np

import kelparray as ka
from kelparray import nn, optim

DAMPING, PITCH = 1.0, 2 * math.pi  # u'' + 2 DAMPING u' + PITCH**2 u = 0, from u = 1 and u' = 0.


def exact(t):
    """The known answer, for NumPy times."""
    pitch = math.sqrt(PITCH**2 - DAMPING**2)
    return np.exp(-DAMPING * t) * (np.cos(pitch * t) + DAMPING / pitch * np.sin(pitch * t))


class Spring(nn.Module):
    """The position at times from 0 to 1. Its form meets both starting conditions."""

    def __init__(self, width=32):
        self.layers = nn.Sequential(
            nn.Linear(1, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def forward(self, t):
        return 1 + 10 * t * t * self.layers(4 * t - 2)


def residual(model, t):
    """How far the model is from obeying the equation at each time."""
    u = model(t)
    (speed,) = ka.autograd.grad(u.sum(), t, create_graph=True)
    (acceleration,) = ka.autograd.grad(speed.sum(), t, create_graph=True)
    return (acceleration + 2 * DAMPING * speed) / PITCH**2 + u


def train(device, steps, capture=False):
    """Times, and the trained model's positions at those, as NumPy arrays."""
    ka.manual_seed(0)
    with ka.default_device(device):
        model, times = Spring(), ka.linspace(0, 1, 64, dtype=ka.float32)[:, None]
    optimizer = optim.Adam(model.parameters(), betas=(0.9, 0.99))
    schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.01, steps, cycle_momentum=False)

    def step():
        optimizer.zero_grad()
        loss = (residual(model, times.copy().requires_grad_()) ** 2).mean()
        loss.backward(inputs=list(model.parameters()))
        optimizer.step()
        schedule.step()

    step = ka.capture(step) if capture else step
    with ka.no_transfers():
        for _ in range(steps):
            step()
    t = ka.linspace(0, 1, 501, dtype=ka.float32, device=device)
    return t.numpy(), model(t[:, None]).numpy()[:, 0]


def plot(t, u, path):
    """Save the two curves."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    panel = figure.add_subplot(xlabel="Time", ylabel="Position")
    panel.plot(t, exact(t), label="Exact")
    panel.plot(t[::20], u[::20], "o", label="Network")
    panel.legend()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="gpu", help='"gpu", "gpu:N" or "cpu"')
    parser.add_argument("--quick", action="store_true", help="100 steps, and not 2,000")
    parser.add_argument("--capture", action="store_true", help="fuse and replay the step")
    parser.add_argument("--plot", metavar="FILE", help="save a picture")
    options, start = parser.parse_args(), time.perf_counter()
    if options.plot and importlib.util.find_spec("matplotlib") is None:
        parser.error('--plot needs matplotlib. In a kelparray checkout, run: pip install ".[plot]"')
    t, u = train(options.device, 100 if options.quick else 2000, options.capture)
    print(f"Largest error: {abs(u - exact(t)).max():.1e}")
    print(f"{time.perf_counter() - start:.2f} s on {options.device}, any compilation included")
    if options.plot:
        plot(t, u, options.plot)


if __name__ == "__main__":
    main()
