"""JPEG files for the tests of the device's decoder, and an encoder for kinds that Pillow lacks."""

import io
import struct
import warnings

import numpy as np
from PIL import Image, ImageOps
from source_helpers import encode, picture

from kelparray import data

SUBSAMPLINGS = ("4:4:4", "4:2:2", "4:2:0")


def photo(height, width, seed=0, noise=12):
    """A colourful HWC picture with grain, so that blocks have many coefficients."""
    grain = np.random.default_rng(seed).normal(0, noise, (height, width, 3))
    return np.clip(picture(height, width, seed) + grain, 0, 255).astype(np.uint8)


def jpeg(height, width, seed=0, mode="RGB", orientation=None, quality=90, **options):
    if orientation:
        options["exif"] = exif = Image.Exif()
        exif[0x0112] = orientation
    image = Image.fromarray(photo(height, width, seed)).convert(mode)
    return encode(image, "JPEG", quality=quality, **options)


def by_pillow(file, channels=3):
    """Pillow's upright CHW pixels. Grey is the file's own luma."""
    image, mode = Image.open(io.BytesIO(file)), "RGB" if channels == 3 else "L"
    image.draft(mode, None)
    return np.atleast_3d(ImageOps.exif_transpose(image).convert(mode)).transpose(2, 0, 1)


def records(path, files, *size, **options):
    """A source of these files, labelled with their indices."""
    with data.RecordIOWriter(path) as writer:
        for number, file in enumerate(files):
            writer.write(file, label=number)
    return data.RecordIO(path, *size, label_dtype=np.int64, **options)


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def scan_start(file):
    at = file.index(b"\xff\xda")
    return at + 2 + file[at + 3]


def _table(rng, symbols):
    """A random Huffman table with codes of up to 16 bits, as it is stored and by symbol."""
    symbols, lengths, space = rng.permutation(symbols).tolist(), [], 2**16 - 1
    for left in reversed(range(len(symbols))):
        length = int(rng.integers(1, 17))
        while space - (1 << 16 - length) < left:
            length += 1
        lengths.append(length)
        space -= 1 << 16 - length
    codes, used = {}, 0
    for symbol, length in zip(symbols, sorted(lengths), strict=True):
        codes[symbol] = format(used >> 16 - length, f"0{length}b")
        used += 1 << 16 - length
    return bytes(lengths.count(n) for n in range(1, 17)) + bytes(symbols), codes


def _coded(codes, zeros, value):
    size = abs(value).bit_length()
    bits = format(value if value > 0 else value + 2**size - 1, f"0{size}b") if size else ""
    return codes[zeros << 4 | size] + bits


def random_jpeg(height, width, factors, seed=0, restart=0, fill=b"", loudness=8, names=b"\1\2\3"):
    """Random coefficients under random tables. `factors` has each component's, such as 0x21."""
    rng, count = np.random.default_rng(seed), len(factors)
    ac_symbols = [0, 0xF0, *(zeros << 4 | size for zeros in range(16) for size in range(1, 11))]
    tables = {n: _table(rng, ac_symbols if n >> 4 else range(12)) for n in (0, 1, 0x10, 0x11)}
    choices = rng.choice([0, 1, 0x10, 0x11], count).tolist()
    frame = b"".join(bytes([names[c], factors[c], c]) for c in range(count))
    scan = b"".join(bytes([names[c], choices[c]]) for c in range(count))
    steps = b"".join(bytes([c, *rng.integers(1, 6, 64).tolist()]) for c in range(count))
    file = b"\xff\xd8" + segment(0xDB, steps)
    file += segment(0xC0, struct.pack(">BHHB", 8, height, width, count) + frame)
    file += segment(0xC4, b"".join(bytes([name]) + table[0] for name, table in tables.items()))
    file += segment(0xDD, struct.pack(">H", restart))
    file += segment(0xDA, bytes([count]) + scan + b"\0\x3f\0")

    factors = factors if count > 1 else [0x11]
    across, down = max(f >> 4 for f in factors), max(f & 15 for f in factors)
    mcus = -(-width // (8 * across)) * -(-height // (8 * down))
    for number, first in enumerate(range(0, mcus, restart or mcus)):
        bits, last = "", [0] * count
        for _ in range(min(restart or mcus, mcus - first)):
            for c, factor in enumerate(factors):
                dc, ac = tables[choices[c] >> 4][1], tables[0x10 | choices[c] & 1][1]
                for _ in range((factor >> 4) * (factor & 15)):
                    kept = rng.random(64) < rng.choice([0, 0.03, 0.3, 1])
                    block = np.clip(rng.normal(0, loudness, 64) * kept, -1023, 1023).astype(int)
                    block[0] = rng.integers(-150, 150)
                    bits += _coded(dc, 0, int(block[0]) - last[c])
                    last[c], before = int(block[0]), 0
                    for k in (np.flatnonzero(block[1:]) + 1).tolist():
                        runs, zeros = divmod(k - before - 1, 16)
                        bits += ac[0xF0] * runs + _coded(ac, zeros, int(block[k]))
                        before = k
                    bits += ac[0] * (before < 63)
        bits += "1" * (-len(bits) % 8)
        file += int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0") + fill
        file += bytes([0xFF, 0xD9 if first + (restart or mcus) >= mcus else 0xD0 + number % 8])
    return file


def mutated(file, rng):
    """The file with one kind of damage, in its header or in its coded data."""
    content, scan = bytearray(file), scan_start(file)
    at = int(rng.integers(2, scan) if rng.random() < 0.4 else rng.integers(scan, len(file)))
    kind, length = rng.integers(7), int(rng.integers(1, 24))
    if kind == 0:
        del content[at:]
    elif kind == 1:
        del content[at : at + length]
    elif kind == 2:
        content[at:at] = bytes([0xFF, rng.choice([0, 0xFF, 0xD0, 0xD3, 0xD9, 0xDA])])
    elif kind == 3:
        content[at : at + length] = rng.bytes(length)
    elif kind == 4:
        content[at : at + length] = (b"\0", b"\xff", b"\xff\0")[rng.integers(3)] * length
    else:
        content[at] ^= 1 << int(rng.integers(8))
    return bytes(content)


def mutants(count, seed, side=40):
    """Damaged files of every kind that the device takes."""
    rng = np.random.default_rng(seed)
    originals = [
        jpeg(side, side, subsampling="4:2:0"),
        jpeg(side - 3, side, subsampling="4:2:2", optimize=True, restart_marker_blocks=2),
        jpeg(side, side - 5, mode="L", orientation=6),
        random_jpeg(side, side, (0x11,) * 3, restart=3),
        random_jpeg(side, side, (0x22, 0x12, 0x12)),
    ]
    return [mutated(originals[n % len(originals)], rng) for n in range(count)]


def check_against_the_host(path, files, device, size, resident):
    """The device skips just the files that the host does, and agrees on all others."""
    source, results = records(path, files, size), []
    for options in ({"devices": "cpu"}, {"devices": device, "decode": "device"}):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of the skipped files, and Pillow's of broken EXIF.
            loader = data.Loader(source, len(files), on_error="skip", resident=resident, **options)
            ((images, labels),) = loader
        results.append((images.numpy().astype(int), labels.tolist()))
    (expected, kept), (images, labels) = results
    assert labels == kept
    assert np.abs(images - expected).max() <= 1
    return loader.stats()
