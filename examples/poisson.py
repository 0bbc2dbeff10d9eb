"""A membrane under pressure: Poisson's equation on a plate with holes, as a sparse system.

python examples/poisson.py --device gpu --plot poisson.png
"""

import argparse
import importlib.util
import time

import kelparray as ka

HOLES = [(-0.35, 0.3, 0.2), (0.4, 0.25, 0.1), (0.1, -0.45, 0.15)]  # Centres and radii.


def plate(n, holes=HOLES):
    """Which points of an n by n grid over [-1, 1] lie in the unit disc, and in no hole."""
    y, x = ka.ogrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    inside = x**2 + y**2 < 1 - 1e-6
    for across, down, radius in holes:
        inside &= (x - across) ** 2 + (y - down) ** 2 > radius**2
    return inside


def laplacian(inside):
    """The five-point stencil, with an unknown for each point inside. The others are held at 0."""
    number = ka.cumsum(inside).reshape(inside.shape) - 1
    y, x = ka.nonzero(inside)
    rows, columns, values = [], [], []
    for down, across, weight in (0, 0, 4), (0, 1, -1), (0, -1, -1), (1, 0, -1), (-1, 0, -1):
        linked = inside[y + down, x + across]
        rows.append(number[y, x][linked])
        columns.append(number[y + down, x + across][linked])
        values.append(ka.full(len(rows[-1]), weight, ka.float32))
    return ka.sparse.csr_array((ka.concat(values), (ka.concat(rows), ka.concat(columns))))


def deflection(inside):
    """How far a pressure of 1 moves each point, and the matrix that was solved."""
    matrix, spacing = laplacian(inside), 2 / (len(inside) - 1)
    load = ka.full(matrix.shape[0], spacing**2, ka.float32)
    with ka.no_transfers():
        solution, steps = ka.sparse.linalg.cg(matrix, load, rtol=1e-4)
    if steps:
        raise SystemExit(f"Conjugate gradients did not converge in {steps} steps.")
    field = ka.full(inside.shape, ka.nan, ka.float32)
    field[inside] = solution
    return field, matrix


def plot(field, path):
    """Save the contours of the deflection."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 4), layout="constrained")
    panel = figure.add_subplot(aspect="equal", xticks=[], yticks=[])
    figure.colorbar(panel.contourf(field.numpy(), 20), label="Deflection")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="gpu", help='"gpu", "gpu:N" or "cpu"')
    parser.add_argument("--quick", action="store_true", help="65 points a side, and not 513")
    parser.add_argument("--plot", metavar="FILE", help="save a picture")
    options, start = parser.parse_args(), time.perf_counter()
    if options.plot and importlib.util.find_spec("matplotlib") is None:
        parser.error('--plot needs matplotlib. In a kelparray checkout, run: pip install ".[plot]"')
    with ka.default_device(options.device):
        field, matrix = deflection(plate(65 if options.quick else 513))
    print(f"{matrix.shape[0]:,} unknowns and {matrix.nnz:,} entries")
    print(f"Largest deflection: {ka.nanmax(field).item():.5f}")
    print(f"{time.perf_counter() - start:.2f} s on {options.device}, any compilation included")
    if options.plot:
        plot(field, options.plot)


if __name__ == "__main__":
    main()
