"""Train one network on one device, on several, or on several processes. It needs no download.

python examples/parallel.py
python examples/parallel.py --devices gpu:0,gpu:1
mpiexec -n 2 python examples/parallel.py

With --checkpoint FILE, a run that is stopped goes on from its last epoch, in any of these ways.
"""

import argparse
import os
import sys
import time

import numpy as np
from _training import per_step, positive, require

import kelparray as ka
from kelparray import data, nn, optim, parallel

BATCH = 100  # Over all devices and ranks. The last batch of an epoch has 47.
TRAINING_SAMPLES = 1347  # Of 1,797.


def load_digits():
    """The training and held-out samples of scikit-learn's 8x8 digits."""
    digits = require("sklearn.datasets", "demo").load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images = (digits.images[:, None] / 16).astype(np.float32)
    return [
        data.Arrays(images[rows], digits.target[rows])
        for rows in np.split(order, [TRAINING_SAMPLES])
    ]


def mean_loss(network, images, labels):
    return nn.functional.cross_entropy(network(images), labels)


def count_right(network, images, labels):
    return (network(images).argmax(axis=1) == labels).sum()


def say(line):
    """Print once, however many ranks there are."""
    if parallel.rank() == 0:
        print(line, flush=True)


def parse(argv):
    options = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument(
        "--devices",
        "--device",
        help="names, with commas between (default: gpu:0, or under mpiexec a GPU for each rank)",
    )
    options.add_argument("--epochs", type=positive, help="default: 20")
    options.add_argument("--checkpoint", help="a file to write after each epoch, and resume from")
    options.add_argument("--quick", action="store_true", help="a run of seconds")
    options.add_argument("--capture", action="store_true", help="record the step and replay it")
    return options.parse_args(argv)


def main(argv=None):
    args = parse(argv)
    epochs = args.epochs or (3 if args.quick else 20)
    devices = [name.strip() for name in args.devices.split(",")] if args.devices else None
    if devices is None and parallel.world_size() == 1:
        devices = ["gpu"]

    ka.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(1024, 64), nn.ReLU(), nn.Linear(64, 10)),
    )
    try:
        model = parallel.wrap(network, devices)
    except (ka.DeviceError, ValueError) as error:
        sys.exit(f"{error}\nChoose devices with --devices; cpu is always there.")
    names = ", ".join(map(str, model.devices))
    say(f"{type(model).__name__}: rank 0 of {parallel.world_size()} is on {names}")

    training, held_out = load_digits()
    batches = model.loader(training, BATCH, shuffle=True)
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    done = 0
    if args.checkpoint and os.path.exists(args.checkpoint):
        done = parallel.load_checkpoint(args.checkpoint, model, optimizer)["epochs"]
        batches.set_epoch(done)
        say(f"Resuming after epoch {done}")

    def step(batch):
        optimizer.zero_grad()
        loss = model.forward_backward(mean_loss, batch)
        optimizer.step()
        return loss

    if args.capture:
        step = ka.capture(step)

    for epoch in range(done + 1, epochs + 1):
        started = time.perf_counter()
        with ka.track() as counts:
            for batch in batches:
                loss = step(batch)
        loss = loss.item()
        rate = len(training) / (time.perf_counter() - started)
        say(f"Epoch {epoch}: last loss {loss:.4f}, {rate:,.0f} samples per second")
        if args.checkpoint:
            parallel.save_checkpoint(args.checkpoint, model, optimizer, extra={"epochs": epoch})
        if epoch == epochs:
            say(f"{per_step(counts, len(batches))} (in the last epoch)")

    model.eval()
    right = []
    with ka.no_grad():
        for batch in model.loader(held_out, BATCH):
            right += model.map(count_right, batch)
    right = parallel.total(right)
    say(f"Held-out accuracy: {right / len(held_out):.1%} ({right} of {len(held_out)})")
    return right / len(held_out)


if __name__ == "__main__":
    main()
