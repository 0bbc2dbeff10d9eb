"""Heat spreading through a plate: a five-point stencil, written once for NumPy and kelparray.

python examples/heat.py --device gpu --capture --steps 5000 --plot heat.png
python examples/heat.py --device numpy
"""

import argparse
import importlib.util
import time

import numpy as np

import kelparray as ka

RATE = 0.24  # Diffusivity times the time step, over the squared spacing. Stable up to 0.25.


def make_plate(axis):
    """A cold plate with a hot disc, ring and bar, from coordinates in [-1, 1]."""
    x, y = axis[None, :], axis[:, None]
    squared = (x + 0.25) ** 2 + y**2
    hot = (squared < 0.03) | ((squared > 0.25) & (squared < 0.28))
    hot |= (np.abs(x - 0.6) < 0.03) & (np.abs(y) < 0.7)
    return hot.astype(np.float32) * 100


def step(old, new):
    """Write the next temperatures into `new`. The edges keep theirs."""
    centre = old[1:-1, 1:-1]
    neighbours = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
    new[1:-1, 1:-1] = centre + RATE * (neighbours - 4 * centre)


def simulate(plate, steps, step=step):
    """The temperatures after so many steps."""
    old, new = plate.copy(), plate.copy()
    for _ in range(steps):
        step(old, new)
        old, new = new, old
    return old


def run(device, quick=False, capture=False, steps=None):
    """The plate before and after, as NumPy arrays."""
    axis = np.linspace(-1, 1, 128 if quick else 2048, dtype=np.float32)
    plate = make_plate(axis if device == "numpy" else ka.asarray(axis, device=device))
    steps = (20 if quick else 100) if steps is None else steps
    result = simulate(plate, steps, ka.capture(step) if capture else step)
    return (plate, result) if device == "numpy" else (plate.numpy(), result.numpy())


def plot(before, after, path):
    """Save the two plates side by side."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = figure.subplots(1, 2)
    for panel, plate, title in zip(panels, (before, after), ("Before", "After"), strict=True):
        image = panel.imshow(plate, cmap="inferno", vmin=0, vmax=100)
        panel.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="Temperature")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="gpu", help='"gpu", "gpu:N", "cpu", or "numpy"')
    parser.add_argument("--quick", action="store_true", help="a small problem")
    parser.add_argument("--capture", action="store_true", help="fuse and replay the step")
    parser.add_argument("--steps", type=int, help="time steps (100, or 20 with --quick)")
    parser.add_argument("--plot", metavar="FILE", help="save a picture")
    options = parser.parse_args()
    if options.capture and options.device == "numpy":
        parser.error("--capture needs a kelparray device")
    if options.plot and importlib.util.find_spec("matplotlib") is None:
        parser.error('--plot needs matplotlib. In a kelparray checkout, run: pip install ".[plot]"')
    start = time.perf_counter()
    before, after = run(options.device, options.quick, options.capture, options.steps)
    print(f"Mean temperature: {before.mean():.3f} before, {after.mean():.3f} after")
    print(f"Standard deviation: {before.std():.3f} before, {after.std():.3f} after")
    print(f"{time.perf_counter() - start:.2f} s on {options.device}, any compilation included")
    if options.plot:
        plot(before, after, options.plot)


if __name__ == "__main__":
    main()
