"""Train a 784-512-512-10 network, or one of two convolutional ones, on Fashion-MNIST.

    python examples/fashion_mnist.py
    python examples/fashion_mnist.py --model cnn --plot curves.png

The data set is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research. Without
--data, it comes from Debian's dataset-fashion-mnist if that is installed, and is otherwise
downloaded once (30 MB).
"""

import gzip
import hashlib
import http.client
import os
import shutil
import sys
import time
import urllib.request
import zlib
from pathlib import Path

import numpy as np
from _training import choose_device, parser, per_step, positive, require
from tqdm import tqdm

import kelparray as ka
from kelparray import nn, optim
from kelparray.data import DataError, Idx

SOURCE = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion"
DEBIAN = Path("/usr/share/datasets/fashion-mnist")
# SHA-256 of each file once decompressed: mirrors differ in their gzip headers.
CHECKSUMS = {
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}
BATCH = 128
MEAN, DEVIATION = 72.9, 90.0  # Of the training set's pixels.


def files_in(folder):
    """The four files, gzipped or not, or None if any is missing."""
    found = [
        next((path for path in (folder / f"{name}.gz", folder / name) if path.is_file()), None)
        for name in CHECKSUMS
    ]
    return found if all(found) else None


def download(folder, source):
    """Fetch the files that `folder` lacks. One gets its name only after passing its checksum."""
    for name, checksum in CHECKSUMS.items():
        target, url = folder / f"{name}.gz", f"{source}/{name}.gz"
        if target.exists():
            continue
        partial = folder / f".{name}.{os.getpid()}.part"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with urllib.request.urlopen(url, timeout=30) as response, open(partial, "wb") as file:
                with tqdm.wrapattr(response, "read", response.length, desc=name) as watched:
                    shutil.copyfileobj(watched, file)
                file.flush()
                os.fsync(file.fileno())
            with gzip.open(partial) as content:
                if hashlib.file_digest(content, "sha256").hexdigest() != checksum:
                    raise OSError("its checksum is wrong")
            partial.replace(target)
        except (OSError, EOFError, ValueError, zlib.error, http.client.HTTPException) as error:
            sys.exit(
                f"Could not download {url}: {error}\n"
                "Try again, or pass --data with a folder that has the four files."
            )
        finally:
            if partial.exists():
                partial.unlink()


def find_files(args):
    """The four files, downloaded if need be. None if only --quick stands in the way."""
    if args.data:
        names = ", ".join(CHECKSUMS)
        return files_in(args.data) or sys.exit(f"{args.data} must hold, gzipped or not: {names}")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fashion-mnist"
    found = files_in(DEBIAN) or files_in(cache)
    if not found and not args.quick:
        download(cache, args.mirror.rstrip("/"))
    return found or files_in(cache)


def resident(source, device):
    """A source's samples as (uint8 images, labels) on the device. The host holds 4,096 at once."""
    images = ka.empty((len(source), 1, 28, 28), ka.uint8, device=device)
    labels = ka.empty(len(source), ka.int64, device=device)
    for start in range(0, len(source), 4096):
        columns = zip(*source[start : start + 4096], strict=True)
        for array, column in zip((images, labels), columns, strict=True):
            array[start : start + 4096] = ka.asarray(np.stack(column), device=device)
    return images, labels


def stand_in(count, seed):
    """Noisy copies of ten made-up patterns, for a --quick run without the files."""
    patterns = np.random.default_rng(0).integers(0, 128, (10, 1, 7, 7)).repeat(4, 2).repeat(4, 3)
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 10, count)
    images = patterns[labels] + rng.integers(0, 64, (count, 1, 28, 28))
    return ka.data.Arrays(images.astype(np.uint8), labels)


def load_data(args, device):
    files = find_files(args)
    if files is None:
        print("Fashion-MNIST is not here and --quick downloads nothing: using made-up patterns.")
        sources = stand_in(8 * BATCH, 1), stand_in(4 * BATCH, 2)
    else:
        try:
            sources = Idx(*files[:2]), Idx(*files[2:])
        except DataError as error:
            sys.exit(str(error))
        if args.quick:
            sources = sources[0][: 8 * BATCH], sources[1][: 4 * BATCH]
    return [resident(source, device) for source in sources]


def block(channels, filters):
    return (
        nn.Conv2d(channels, filters, 3, padding=1, bias=False),
        nn.BatchNorm2d(filters),
        nn.ReLU(),
    )


def make_model(kind):
    if kind == "mlp":
        return nn.Sequential(
            *(nn.Flatten(), nn.Linear(784, 512), nn.ReLU()),
            *(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)),
        )
    if kind == "bn":
        return nn.Sequential(
            *(*block(1, 16), *block(16, 32), nn.MaxPool2d(2)),
            *(*block(32, 64), nn.MaxPool2d(2), *block(64, 128), nn.MaxPool2d(2, ceil_mode=True)),
            *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(2048, 10)),
        )
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10)),
    )


def normalised(images):
    return (images.astype(ka.float32) - MEAN) / DEVIATION


@ka.no_grad()
def evaluate(model, images, labels):
    """The mean loss and the accuracy."""
    model.eval()
    loss = right = 0
    for start in range(0, len(images), BATCH):
        logits = model(normalised(images[start : start + BATCH]))
        target = labels[start : start + BATCH]
        loss = loss + nn.functional.cross_entropy(logits, target) * len(target)
        right = right + (logits.argmax(axis=1) == target).sum()
    model.train()
    return float(loss) / len(images), int(right) / len(images)


def plot(history, path):
    figure = require("matplotlib.figure", "plot").Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    epochs = range(1, len(history) + 1)
    training_loss, test_loss, accuracy = zip(*history, strict=True)
    left.plot(epochs, training_loss, "o-", label="training")
    left.plot(epochs, test_loss, "o-", label="test")
    left.set(xlabel="epoch", ylabel="cross-entropy", xticks=epochs)
    left.legend()
    right.plot(epochs, [100 * value for value in accuracy], "o-", color="C1")
    right.set(xlabel="epoch", ylabel="test accuracy (%)", xticks=epochs)
    figure.savefig(path)
    print(f"Wrote {path}")


def parse(argv):
    options = parser(__doc__)
    options.add_argument("--model", choices=["mlp", "cnn", "bn"], default="mlp")
    options.add_argument("--epochs", type=positive, help="default: 5, or 8 for bn")
    options.add_argument("--data", type=Path, metavar="DIR", help="a folder with the four files")
    options.add_argument("--mirror", default=SOURCE, metavar="URL", help="where to download from")
    options.add_argument(
        "--plot", type=Path, nargs="?", const="curves.png", metavar="FILE", help="draw the curves"
    )
    options.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="save after each epoch, and resume from it"
    )
    options.add_argument("--seed", type=int, default=0)
    args = options.parse_args(argv)
    args.epochs = args.epochs or (2 if args.quick else 8 if args.model == "bn" else 5)
    # What would fail after the training fails now.
    if args.plot:
        require("matplotlib", "plot")
    for path in (args.plot, args.checkpoint):
        if path and not path.parent.is_dir():
            options.error(f"the folder of {path} does not exist")
    return args


def main(argv=None):
    args = parse(argv)
    device = choose_device(args.device)
    (images, labels), test_set = load_data(args, device)
    steps = -(-len(images) // BATCH)

    ka.manual_seed(args.seed)
    model = make_model(args.model).to(device)
    optimizer, smoothing = optim.Adam(model.parameters(), lr=1e-3), 0.0
    if args.model == "bn":
        optimizer, smoothing = optim.AdamW(model.parameters(), weight_decay=0.2), 0.1
    schedule = None
    if args.model != "mlp":
        schedule = optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, args.epochs * steps)
    history = []
    if args.checkpoint and args.checkpoint.exists():
        try:
            history = ka.load_checkpoint(args.checkpoint, model, optimizer, schedule)
        except ValueError as error:
            sys.exit(str(error))
        if schedule and schedule.total_steps != args.epochs * steps:
            sys.exit(f"{args.checkpoint} is of a run with another length. Pass the same options.")
        print(f"Resuming after epoch {len(history)}")

    def step(x, target):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(normalised(x)), target, label_smoothing=smoothing)
        loss.backward()
        optimizer.step()
        if schedule:
            schedule.step()
        return loss.detach()

    if args.capture:
        step = ka.capture(step)

    for epoch in range(len(history) + 1, args.epochs + 1):
        started, total = time.perf_counter(), 0
        order = ka.random.permutation(len(images), device=device)
        starts = range(0, len(images), BATCH)
        with ka.track() as counts:
            for start in tqdm(starts, f"Epoch {epoch}", leave=False, disable=None):
                rows = order[start : start + BATCH]
                total = total + step(images[rows], labels[rows])
        history.append((float(total) / steps, *evaluate(model, *test_set)))
        print(
            "Epoch {}: training loss {:.4f}, test loss {:.4f}, test accuracy {:.2%}".format(
                epoch, *history[-1]
            ),
            f"({time.perf_counter() - started:.1f} s)",
            flush=True,
        )
        if args.checkpoint:
            ka.save_checkpoint(args.checkpoint, model, optimizer, schedule, extra=history)
        if epoch == args.epochs and str(device) != "cpu":
            print(per_step(counts, steps), "(in the last epoch)")
    print(f"Test accuracy: {history[-1][2]:.2%}")
    if args.plot:
        plot(history, args.plot)
    return history


if __name__ == "__main__":
    main()
