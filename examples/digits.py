"""Train a small network on scikit-learn's handwritten digits. It needs no download.

python examples/digits.py
"""

import time

import numpy as np
from _training import choose_device, parser, per_step, positive, require
from tqdm import tqdm

import kelparray as ka
from kelparray import nn, optim

BATCH = 64
TRAINING_SAMPLES = 21 * BATCH  # Of 1,797. The other 453 are held out.


def load_digits(device):
    """The training and held-out samples, as (images, labels) on the device."""
    digits = require("sklearn.datasets", "demo").load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = (digits.data / 16).astype(np.float32), digits.target
    return [
        (ka.asarray(images[rows], device=device), ka.asarray(labels[rows], device=device))
        for rows in np.split(order, [TRAINING_SAMPLES])
    ]


def main(argv=None):
    options = parser(__doc__)
    options.add_argument("--epochs", type=positive, help="default: 30")
    options.add_argument("--seed", type=int, default=0)
    args = options.parse_args(argv)
    epochs = args.epochs or (3 if args.quick else 30)

    device = choose_device(args.device)
    (images, labels), (held_images, held_labels) = load_digits(device)
    ka.manual_seed(args.seed)
    model = nn.Sequential(
        nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    ).to(device)
    optimizer = optim.Adam(model.parameters(), lr=3e-3)
    steps = len(images) // BATCH
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * steps)

    def step(x, target):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), target)
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss

    if args.capture:
        step = ka.capture(step)

    started = time.perf_counter()
    progress = tqdm(range(epochs), desc="Training", unit="epoch")
    for _ in progress:
        order = ka.random.permutation(len(images), device=device)
        with ka.track() as counts:
            for rows in order.reshape(steps, BATCH):
                loss = step(images[rows], labels[rows])
        progress.set_postfix(loss=f"{loss.item():.4f}")  # The epoch's only read.
    seconds = time.perf_counter() - started

    with ka.no_grad():
        right = (model(held_images).argmax(axis=1) == held_labels).sum().item()
    print(f"Trained {epochs * steps} steps in {seconds:.1f} s, compiling included")
    if str(device) == "cpu":
        print("Per step: no device allocations or transfers, as everything is on the host")
    else:
        print(per_step(counts, steps), "(in the last epoch)")
    print(f"Held-out accuracy: {right / len(held_labels):.1%} ({right} of {len(held_labels)})")
    return right / len(held_labels)


if __name__ == "__main__":
    main()
