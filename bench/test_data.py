"""Loading against PyTorch's DataLoader, and the host memory that loads take.

KELPARRAY_BENCH_MUSEGAN=1 also generates and loads a file of MuseGAN's size, which takes minutes,
3 GB of disk and 1 GiB of device memory. Set it to a path to keep that file between runs.
"""

import io
import json
import os
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kelparray as ka
from kelparray import data
from kelparray._commands.photographs import photographs
from kelparray.data import transforms

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
JPEGS = 1024
MB = 10**6
MEAN, STD = 0.286, 0.353
MUSEGAN_SHAPE = (102378, 4, 48, 84, 5)
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def jpegs():
    return photographs(64)


def write_records(path, jpegs, count):
    with data.RecordIOWriter(path) as writer:
        for number in range(count):
            writer.write(jpegs[number % len(jpegs)], label=number % 10)
    return path


def drain(loader):
    return sum(len(batch[0]) for batch in loader)


def steady_allocations(loader):
    drain(loader)
    with ka.track() as counts:
        drain(loader)
    return f"{counts.allocations / len(loader):g} driver allocations per batch (target 0)"


def data_loaders(torch, dataset, batch_size):
    """PyTorch's loader with a process for each core, kept between epochs, and with none."""
    options = {"batch_size": batch_size, "shuffle": True}
    many = torch.utils.data.DataLoader(
        dataset, num_workers=CORES, persistent_workers=True, **options
    )
    alone = torch.utils.data.DataLoader(dataset, **options)
    return {
        f"DataLoader, {CORES} workers": lambda: drain(many),
        "DataLoader, no workers": lambda: drain(alone),
    }


def pillow_chw(file):
    import torch

    return torch.from_numpy(np.array(Image.open(file).convert("RGB"))).permute(2, 0, 1)


class PillowFolder:
    def __init__(self, root):
        self.paths = sorted(root.glob("*/*.jpg"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return pillow_chw(self.paths[index]), int(self.paths[index].parent.name)


class PillowRecords:
    def __init__(self, path):
        self.path = path
        self.offsets = np.loadtxt(path.with_suffix(".idx"), np.int64)[:, 1]

    def __len__(self):
        return len(self.offsets)

    def __getitem__(self, index):
        with open(self.path, "rb") as file:
            file.seek(self.offsets[index])
            _, length, _, label, _, _ = struct.unpack("<IIIfQQ", file.read(32))
            return pillow_chw(io.BytesIO(file.read(length - 24))), label


@pytest.mark.parametrize("kind", ["a .rec", "folders"])
def test_streaming_jpegs(compare, note, gpu, torch, jpegs, tmp_path, kind):
    if kind == "folders":
        for number in range(JPEGS):
            path = tmp_path / str(number % 10) / f"{number}.jpg"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(jpegs[number % len(jpegs)])
        source, theirs = data.ImageFolder(tmp_path, 256), PillowFolder(tmp_path)
    else:
        path = write_records(tmp_path / "train.rec", jpegs, JPEGS)
        source, theirs = data.RecordIO(path, 256), PillowRecords(path)
    assert np.abs(source[5][0].astype(int) - theirs[5][0].numpy()).max() <= 2
    loader = data.Loader(source, 64, devices=gpu, shuffle=True, resident=False, num_threads=CORES)
    peers = dict(list(data_loaders(torch, theirs, 64).items())[:1])
    label = f"stream {JPEGS} 256x256 JPEGs from {kind}"
    compare(label, lambda: drain(loader), peers, dict.fromkeys(peers, 1.2), rounds=2)
    note(f"Streaming from {kind}: {steady_allocations(loader)}")


class AugmentedInTorch:
    """The work of torchvision's RandomCrop, RandomHorizontalFlip and Normalize, with no checks."""

    def __init__(self, images, labels):
        self.images, self.labels = images, labels

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        import torch

        top, left, flip = torch.randint(0, 90, (3,)).tolist()
        image = torch.nn.functional.pad(self.images[index], (2, 2, 2, 2))
        image = image[:, top % 5 : top % 5 + 28, left % 5 : left % 5 + 28]
        image = image.flip(-1) if flip % 2 else image
        return image.div(255).sub_(MEAN).div_(STD), self.labels[index]


def test_resident_epoch(compare, note, gpu, torch):
    name = "Fashion-MNIST"
    if FASHION_MNIST.is_dir():
        files = ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz")
        source = data.Idx(*(FASHION_MNIST / file for file in files))
    else:
        name, generator = "noise of Fashion-MNIST's shape", np.random.default_rng(0)
        images = generator.integers(0, 256, (60000, 1, 28, 28), np.uint8)
        source = data.Arrays(images, generator.integers(0, 10, 60000))
    augment = [
        transforms.RandomCrop(28, padding=2),
        transforms.RandomHorizontalFlip(),
        transforms.Normalize(MEAN, STD),
    ]
    loader = data.Loader(source, 128, devices=gpu, shuffle=True, resident=True, transform=augment)
    images, labels = (array.numpy() for array in data.load(source, "cpu"))
    peers = data_loaders(torch, AugmentedInTorch(torch.from_numpy(images), labels.tolist()), 128)
    label = f"a resident epoch of {name}: crop, flip, normalise"
    compare(label, lambda: drain(loader), peers, dict.fromkeys(peers, 10), rounds=1)
    note(f"Resident: {steady_allocations(loader)}")


def host_use(*arguments):
    script = Path(__file__).with_name("loader_memory.py")
    package = str(Path(ka.__file__).parents[1])
    environment = {**os.environ, "PYTHONPATH": package, "PYTHONWARNINGS": "ignore"}
    output = subprocess.check_output([sys.executable, script, *arguments], env=environment)
    return json.loads(output.splitlines()[-1])


@needs_linux
@pytest.mark.parametrize("work", ["load", "resident", "streaming"])
def test_host_memory(note, jpegs, tmp_path, work):
    for count in (1000, 10000):
        used = host_use(work, write_records(tmp_path / f"{count}.rec", jpegs, count))
        note(
            f"Host use, {work}, {count} 256x256 JPEGs: {used['host'] / MB:.0f} MB (target 256), "
            f"with {used['device'] / MB:.0f} MB on the device"
        )
        assert used["host"] < 256 * MB


def write_piano_rolls(path, repeats, order="sorted"):
    """`repeats` copies of 302 random rolls; 339 give MuseGAN's shape and 156 million notes."""
    generator, period = np.random.default_rng(0), 302
    cells = generator.random((period, *MUSEGAN_SHAPE[1:]), np.float32) < 0.018914
    block, copies = np.array(cells.nonzero()), np.arange(repeats)
    if order == "unsorted":
        block, copies = generator.permutation(block, axis=1), generator.permutation(copies)
    shift = np.array([period, 0, 0, 0, 0])
    header = {"descr": "<i8", "fortran_order": order == "Fortran"}
    header["shape"] = (5, block.shape[1] * repeats)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("shape.npy", "w") as file:
            np.save(file, np.array([period * repeats, *MUSEGAN_SHAPE[1:]]))
        with archive.open("nonzero.npy", "w", force_zip64=True) as file:
            np.lib.format.write_array_header_1_0(file, header)
            if order == "Fortran":
                pieces = (block.T + copy * shift for copy in copies)
            else:
                pieces = (block[axis] + copy * shift[axis] for axis in range(5) for copy in copies)
            for piece in pieces:
                file.write(piece.tobytes())
    return path


def report_piano_rolls(note, label, path, cache):
    used = host_use("resident", path, cache)
    note(
        f"Host use, {used['samples']} piano rolls, {label}: {used['host'] / MB:.0f} MB (target "
        f"512), with {used['device'] / 2**30:.2f} GiB on the device; {used['open_seconds']:.1f} s "
        f"to convert, {used['seconds']:.1f} s to upload and give a shuffled epoch"
    )
    assert used["host"] < 512 * MB
    return used


@needs_linux
@pytest.mark.parametrize("order", ["sorted", "unsorted", "Fortran"])
def test_piano_rolls(note, tmp_path, order):
    path = write_piano_rolls(tmp_path / "rolls.npz", 10, order)
    report_piano_rolls(note, order, path, tmp_path)


@needs_linux
@pytest.mark.timeout(1800)
@pytest.mark.skipif("KELPARRAY_BENCH_MUSEGAN" not in os.environ, reason="it takes minutes")
def test_piano_rolls_of_musegan_size(note, tmp_path):
    asked = os.environ["KELPARRAY_BENCH_MUSEGAN"]
    path = Path(asked) if asked.endswith(".npz") else tmp_path / "rolls.npz"
    if not path.exists():
        write_piano_rolls(path, MUSEGAN_SHAPE[0] // 302)
    used = report_piano_rolls(note, "MuseGAN's size", path, tmp_path)
    assert used["samples"] == MUSEGAN_SHAPE[0]
    assert used["device"] < 1.1 * 2**30
