"""A physics-informed network: a damped spring, learnt from its equation alone.

python examples/pinn.py --device gpu --capture --plot spring.png
"""

import math
import time

import numpy as np
from _training import choose_device, parser, require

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
    figure = require("matplotlib.figure", "plot").Figure(figsize=(6, 4), layout="constrained")
    panel = figure.add_subplot(xlabel="Time", ylabel="Position")
    panel.plot(t, exact(t), label="Exact")
    panel.plot(t[::20], u[::20], "o", label="Network")
    panel.legend()
    figure.savefig(path)


def main(argv=None):
    options = parser(__doc__)
    options.add_argument("--plot", metavar="FILE", help="save a picture")
    args, start = options.parse_args(argv), time.perf_counter()
    if args.plot:
        require("matplotlib", "plot")
    t, u = train(choose_device(args.device), 100 if args.quick else 2000, args.capture)
    error = abs(u - exact(t)).max()
    print(f"Largest error: {error:.1e} ({time.perf_counter() - start:.1f} s)")
    if args.plot:
        plot(t, u, args.plot)
    return error


if __name__ == "__main__":
    main()
