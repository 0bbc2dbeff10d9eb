"""Decaying turbulence in a periodic box: a spectral solver, written once for NumPy and kelparray.

python examples/turbulence.py --device gpu --capture --steps 2000 --plot turbulence.png
python examples/turbulence.py --device numpy
"""

import argparse
import importlib.util
import time

import numpy as np

import kelparray as ka


class Flow:
    """The two-dimensional Navier-Stokes equations, for the spectrum of the vorticity."""

    def __init__(self, n, put, viscosity=None):
        across, down = np.fft.rfftfreq(n, 1 / n)[None, :], np.fft.fftfreq(n, 1 / n)[:, None]
        squared = across**2 + down**2
        inverse = np.divide(1, squared, out=np.zeros_like(squared), where=squared > 0)
        # These turn the vorticity into the velocity's two parts, and its own two slopes.
        factors = np.broadcast_arrays(down * inverse, -across * inverse, across, down)
        self.factors = put((1j * np.stack(factors)).astype(np.complex64))
        # Products of the higher frequencies would fold back onto the lower ones.
        self.kept = put((squared < (n / 3) ** 2).astype(np.float32))
        self.dt, viscosity = 1 / n, 50 / n**2 if viscosity is None else viscosity
        self.decay = put(np.exp(-viscosity * squared * self.dt / 2).astype(np.float32))

    def change(self, spectrum):
        """What the flow carries to each point in one time step."""
        u, v, slope_x, slope_y = np.fft.irfft2(self.factors * spectrum)
        return np.fft.rfft2(u * slope_x + v * slope_y) * (-self.dt * self.kept)

    def step(self, spectrum):
        """Fourth-order Runge-Kutta, with the viscous decay taken exactly."""
        half = self.decay
        first = self.change(spectrum)
        second = self.change(half * (spectrum + first / 2))
        third = self.change(half * spectrum + second / 2)
        fourth = self.change(half * (half * spectrum + third))
        return half * (half * (spectrum + first / 6) + (second + third) / 3) + fourth / 6


def eddies(n):
    """Random vorticity with about eight eddies across the box."""
    k = np.hypot(np.fft.rfftfreq(n, 1 / n)[None, :], np.fft.fftfreq(n, 1 / n)[:, None])
    noise = np.fft.rfft2(np.random.default_rng(0).standard_normal((n, n)))
    field = np.fft.irfft2(noise * k**2 * np.exp(-((k / 8) ** 2)))
    return (5 * field / field.std()).astype(np.float32)


def simulate(vorticity, device, steps, capture=False, viscosity=None):
    """The vorticity after so many steps, as a NumPy array."""
    put = np.asarray if device == "numpy" else lambda x: ka.asarray(x, device=device)
    flow, spectrum = Flow(len(vorticity), put, viscosity), np.fft.rfft2(put(vorticity))
    step = ka.capture(flow.step) if capture else flow.step
    with ka.no_transfers():
        for _ in range(steps):
            spectrum = step(spectrum)
    return ka.asnumpy(np.fft.irfft2(spectrum))


def plot(before, after, path):
    """Save the first and the last vorticity."""
    from matplotlib.figure import Figure

    figure, limit = Figure(figsize=(9, 4), layout="constrained"), 2.5 * before.std()
    left, right = figure.subplots(1, 2, subplot_kw={"xticks": [], "yticks": []})
    left.set(title="Before"), right.set(title="After")
    left.imshow(before, cmap="RdBu_r", clim=(-limit, limit))
    image = right.imshow(after, cmap="RdBu_r", clim=(-limit, limit))
    figure.colorbar(image, ax=[left, right], label="Vorticity")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="gpu", help='"gpu", "gpu:N", "cpu", or "numpy"')
    parser.add_argument("--quick", action="store_true", help="64 points a side, and not 512")
    parser.add_argument("--capture", action="store_true", help="fuse and replay the step")
    parser.add_argument("--steps", type=int, default=100, help="time steps")
    parser.add_argument("--plot", metavar="FILE", help="save a picture")
    options = parser.parse_args()
    if options.capture and options.device == "numpy":
        parser.error("--capture needs a kelparray device")
    if options.plot and importlib.util.find_spec("matplotlib") is None:
        parser.error('--plot needs matplotlib. In a kelparray checkout, run: pip install ".[plot]"')
    before, start = eddies(64 if options.quick else 512), time.perf_counter()
    after = simulate(before, options.device, options.steps, options.capture)
    print(f"Enstrophy: {np.mean(before**2) / 2:.3f} before, {np.mean(after**2) / 2:.3f} after")
    print(f"{time.perf_counter() - start:.2f} s on {options.device}, any compilation included")
    if options.plot:
        plot(before, after, options.plot)


if __name__ == "__main__":
    main()
