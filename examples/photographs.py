"""Train a small classifier on photographs that the device decodes, and see where things went.

    python examples/photographs.py FOLDER      (one folder for each class inside it)
    python examples/photographs.py train.rec
    python examples/photographs.py FOLDER --decode host

Each batch is cropped at random from the full images. If the files fit, they stay on the device as
they are, and an epoch makes no transfer. With no path, it makes up pictures of stripes.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from _training import choose_device, parser, per_step, positive, require

import kelparray as ka
from kelparray import data, nn, optim
from kelparray.data import transforms

MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
MB = 10**6


def made_up(folder, count):
    """JPEGs of several sizes, whose stripes run across or down."""
    pillow, generator = require("PIL.Image", "images"), np.random.default_rng(0)
    for number in range(count):
        places = np.indices(generator.integers(60, 120, 2).tolist())[number % 2]
        waves = np.sin(places * generator.uniform(0.3, 0.6))[..., None]
        pixels = 128 + waves * generator.uniform(40, 100, 3) + generator.normal(0, 8, waves.shape)
        path = folder / ("across", "down")[number % 2] / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        pillow.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)
    return folder


def open_source(path):
    """The source, the number of its classes, and the bytes of its files."""
    if path.is_dir():
        folder = data.ImageFolder(path)
        nbytes = sum(folder.path(n).stat().st_size for n in range(len(folder)))
        return folder, len(folder.classes), nbytes
    labels = np.array([y for _, y in data.RecordIO(path, raw=True, label_dtype=np.int64)])
    if labels.ndim != 1 or not len(labels) or labels.min() < 0:
        raise ValueError(f"{path}: each record needs one label, a class number from 0 up.")
    return data.RecordIO(path, label_dtype=np.int64), int(labels.max()) + 1, path.stat().st_size


def network(classes, widths):
    layers: list[nn.Module] = []
    for inputs, outputs in zip([3, *widths], widths, strict=False):
        layers += [
            nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        ]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], classes)
    return nn.Sequential(*layers, *head)


def timed(work):
    """What `work()` gives, its seconds with the device's included, and this thread's own."""
    started, own = time.perf_counter(), time.thread_time()
    result = work()
    ka.synchronize()
    return result, time.perf_counter() - started, time.thread_time() - own


def train(path, args, device):
    size = args.size or (24 if args.quick else 128)
    augment = [
        transforms.RandomResizedCrop(size),
        transforms.RandomHorizontalFlip(),
        transforms.Normalize(MEAN, DEVIATION),
    ]
    source, classes, file_bytes = open_source(path)
    loader, loading, _ = timed(
        lambda: data.Loader(
            source, min(args.batch_size, len(source)), devices=device, shuffle=True, seed=0,
            drop_last=True, transform=augment, resident=False if args.stream else "auto",
            on_error="skip", decode=args.decode,
        )
    )  # fmt: skip
    kept = loader.stats().device_bytes[str(device)]
    print(f"{len(source)} images of {classes} classes; {loader.mode}: {loader.stats().reason}")

    ka.manual_seed(0)
    model = network(classes, [16] if args.quick else [32, 64, 128, 256]).to(device)
    optimizer = optim.Adam(model.parameters(), lr=2e-2 if args.quick else 2e-3)

    def step(x, target):
        optimizer.zero_grad()
        logits = model(x)
        nn.functional.cross_entropy(logits, target).backward()
        optimizer.step()
        return (logits.argmax(axis=1) == target).sum()

    if args.capture:
        step = ka.capture(step)

    def epoch():
        right, seen = ka.zeros((), ka.int64, device=device), 0
        for x, target in loader:
            right, seen = right + step(x, target), seen + len(x)
        return right, seen

    for number in range(args.epochs):
        waited = loader.stats().wait_seconds
        with ka.track() as counts:
            (right, seen), seconds, own = timed(epoch)
        accuracy, waited = right.item() / seen, loader.stats().wait_seconds - waited
        print(f"Epoch {number + 1}: {accuracy:.1%} right while training, in {seconds:.2f} s")
    _, alone, _ = timed(lambda: sum(len(x) for x, _ in loader))

    stats = loader.stats()
    buffers = stats.device_bytes[str(device)] - kept
    print("\nTime")
    print(f"  {loading:7.2f} s   making the loader")
    print(f"  {seconds:7.2f} s   the last epoch, at {seen / seconds:,.0f} images a second")
    print(f"  {own:7.2f} s     of which Python's main thread worked")
    print(f"  {waited:7.2f} s     and waited for the host's threads")
    print(f"  {alone:7.2f} s   an epoch of the loader alone")
    print("Memory")
    print(f"  {file_bytes / MB:7.1f} MB  the files")
    print(f"  {kept / MB:7.1f} MB  resident on {device}, {kept / file_bytes:.2f} times the files")
    print(f"  {buffers / MB:7.1f} MB  batch buffers and the decoder's workspace")
    print(f"  {ka.memory_stats(device).peak / MB:7.1f} MB  {device} at its peak, with the model")
    print(f"  {stats.peak_host_bytes / MB:7.1f} MB  the host's buffers at their peak")
    print(f"Decoded: {stats.device_decoded} on the device, {stats.host_decoded} on the host")
    print(per_step(counts, len(loader)))
    return accuracy


def main(argv=None):
    options = parser(__doc__)
    options.add_argument("path", type=Path, nargs="?", help="a folder of classes, or a .rec file")
    options.add_argument("--decode", choices=["device", "both", "host"], default="device")
    options.add_argument("--stream", action="store_true", help="do not keep files on the device")
    options.add_argument("--size", type=positive, help="of the crops (default: 128)")
    options.add_argument("--batch-size", type=positive, default=32)
    options.add_argument("--epochs", type=positive, default=5)
    args = options.parse_args(argv)
    device = choose_device(args.device)
    require("PIL.Image", "images")
    with tempfile.TemporaryDirectory() as folder:
        try:
            path = args.path or made_up(Path(folder), 128 if args.quick else 1024)
            return train(path, args, device)
        except (OSError, ValueError) as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
