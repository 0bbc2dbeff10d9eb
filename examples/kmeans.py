"""k-means clustering, written once for NumPy and kelparray.

python examples/kmeans.py --device gpu --capture
python examples/kmeans.py --device numpy
"""

import argparse
import time

import numpy as np

import kelparray as ka


def make_points(rng, count, clusters, features):
    """Equal clouds of unit spread around random centres, with their points interleaved."""
    centres = 4 * rng.standard_normal((clusters, features), dtype=np.float32)
    noise = rng.standard_normal((count // clusters, clusters, features), dtype=np.float32)
    return (noise + centres).reshape(-1, features)


def nearest(points, centres):
    """The number of each point's nearest centre."""
    # The squared distance, less the point's own squared length, which changes no ranking.
    scores = (centres * centres).sum(axis=1) + points @ (-2 * centres.T)
    return scores.argmin(axis=1)


def step(points, centres):
    """One round of Lloyd's algorithm. A centre that has no points stays where it is."""
    numbers = np.arange(len(centres), like=points)
    members = (numbers[:, None] == nearest(points, centres)).astype(points.dtype)
    counts = members.sum(axis=1, keepdims=True)
    return np.where(counts > 0, members @ points / np.maximum(counts, 1), centres)


def kmeans(points, clusters, rounds, step=step):
    """The centres, starting from the first points, and the mean squared distance to them."""
    centres = points[:clusters].copy()
    for _ in range(rounds):
        centres = step(points, centres)
    offsets = points - centres[nearest(points, centres)]
    return centres, float(np.mean(offsets * offsets)) * points.shape[1]


def run(device, quick=False, capture=False):
    """Make the points and cluster them. The mean squared distance should be near 16."""
    rng = np.random.default_rng(0) if device == "numpy" else ka.random.default_rng(0, device)
    points = make_points(rng, 2**12 if quick else 2**20, clusters=16, features=16)
    return kmeans(points, 16, 3 if quick else 10, ka.capture(step) if capture else step)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="gpu", help='"gpu", "gpu:N", "cpu", or "numpy"')
    parser.add_argument("--quick", action="store_true", help="a small problem")
    parser.add_argument("--capture", action="store_true", help="fuse and replay the step")
    options = parser.parse_args()
    if options.capture and options.device == "numpy":
        parser.error("--capture needs a kelparray device")
    start = time.perf_counter()
    spread = run(options.device, options.quick, options.capture)
    print(f"Mean squared distance to the nearest centre: {spread:.2f} (the clouds have 16)")
    print(f"{time.perf_counter() - start:.2f} s on {options.device}, any compilation included")


if __name__ == "__main__":
    main()
