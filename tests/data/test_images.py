import io
import struct
import unicodedata
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from source_helpers import assert_same, chw, encode, picture, put

from kelparray import data
from kelparray.data._formats import images as _images


@pytest.fixture(params=["simplejpeg", "pillow"])
def read(request, tmp_path, monkeypatch):
    """Decodes the content of one file, by each decoder in turn."""
    if request.param == "pillow":
        monkeypatch.setattr(_images, "_simplejpeg", lambda: None)
    else:
        pytest.importorskip("simplejpeg")

    def read(content, **options):
        put(tmp_path / "class" / "image.jpg", content)
        return data.ImageFolder(tmp_path, **options)[0][0]

    return read


def assert_close(actual, expected, mean_error):
    assert actual.shape == expected.shape and actual.dtype == np.uint8
    assert np.abs(actual.astype(int) - expected).mean() <= mean_error


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *[("JPEG", mode) for mode in ("RGB", "L", "CMYK")],
        *[("PNG", mode) for mode in ("RGB", "L", "LA", "RGBA", "P", "1")],
        *[(format, "RGB") for format in ("BMP", "GIF", "TIFF", "WEBP", "PPM")],
    ],
)
def test_modes_and_formats_are_decoded_by_content(read, format, mode):
    content = encode(Image.fromarray(picture(23, 31)).convert(mode), format)
    reference = Image.open(io.BytesIO(content))
    assert_close(read(content), chw(reference.convert("RGB")), 0.1)
    assert_close(read(content, channels=1), np.asarray(reference.convert("L"))[None], 0.5)


@pytest.mark.filterwarnings("error")
def test_palette_with_transparency(read):
    image = Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette([10, 20, 30, 40, 50, 60])
    assert read(encode(image, transparency=b"\x80\x40")).ravel().tolist() == [
        10,
        40,
        20,
        50,
        30,
        60,
    ]


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_16_bits_are_scaled(read, format):
    content = encode(np.uint16([[0, 256, 32768, 65535]]), format)
    assert read(content).tolist() == [[[0, 1, 128, 255]]] * 3


def tiff(pixels, width, bits, channels=1, photometric=1, more=()):
    """One row of uncompressed pixels, which Pillow could not write itself."""
    tags = {256: width, 257: 1, 258: bits, 259: 1, 262: photometric, 273: 8, 277: channels}
    tags |= {278: 1, 279: len(pixels), **dict(more)}
    entries = b"".join(struct.pack("<HHIHxx", tag, 3, 1, tags[tag]) for tag in sorted(tags))
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + directory


TWELVE_BITS = np.array([0, 16, 2048, 4095], "<u2")


@pytest.mark.filterwarnings("error")
def test_12_bits_fill_the_range(read):
    expected = [[[0, 1, 128, 255]]] * 3
    assert read(tiff(bytes.fromhex("000010800fff"), 4, 12)).tolist() == expected
    assert read(tiff(TWELVE_BITS.tobytes(), 4, 16, more={281: 4095})).tolist() == expected
    assert read(encode(TWELVE_BITS[None]), bits=12).tolist() == expected
    assert read(encode(TWELVE_BITS[None]), bits=16).tolist() == [[[0, 0, 8, 15]]] * 3
    assert not read(encode(TWELVE_BITS[None] * 0)).any()
    inverted = tiff((TWELVE_BITS << 4).tobytes(), 4, 16, photometric=0)
    assert (255 - read(inverted)).tolist() == expected


def test_12_bits_that_a_file_does_not_declare(read, tmp_path):
    colour = tiff(TWELVE_BITS.repeat(3).tobytes(), 4, 16, channels=3, photometric=2)
    for content, remedy in [(encode(TWELVE_BITS[None], "TIFF"), "bits=12"), (colour, "8 bits")]:
        with pytest.warns(RuntimeWarning, match=f"nearly black.*{remedy}"):
            read(content)
    with pytest.raises(data.DataError, match="low bits"):
        read(colour, bits=12)
    with pytest.raises(data.DataError, match="4095.*bits=10"):
        read(encode(TWELVE_BITS[None]), bits=10)
    with data.RecordIOWriter(tmp_path / "a.rec") as writer:
        writer.write(encode(TWELVE_BITS[None]))
    assert data.RecordIO(tmp_path / "a.rec", bits=12)[0][0].max() == 255


def flat_jpeg(frame, bits, side=16):
    """A JPEG whose every difference is zero: as a lossless one, all of it is mid-grey."""

    def segment(marker, content):
        return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content

    size = segment(frame, struct.pack(">BHHB3B", bits, side, side, 1, 1, 0x11, 0))
    table = segment(0xC4, bytes([0, 1]) + bytes(16))
    scan = segment(0xDA, bytes([1, 1, 0, 1, 0, 0]))
    return b"\xff\xd8" + size + table + scan + bytes(side * side // 8) + b"\xff\xd9"


def test_lossless_jpeg_is_read_at_any_size(read):
    assert_same([read(flat_jpeg(0xC3, 8))], [np.full((3, 16, 16), 128, np.uint8)])
    assert_same([read(flat_jpeg(0xC3, 8), size=4)], [np.full((3, 4, 4), 128, np.uint8)])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (flat_jpeg(0xC3, 16), "lossless JPEG of 16 bits"),
        (flat_jpeg(0xCB, 8), "lossless JPEG of 8 bits"),
        (flat_jpeg(0xF7, 8), "JPEG-LS"),
        (flat_jpeg(0xC1, 12), "12-bit JPEG"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(40), "HEIC.*pillow-heif"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heix" + bytes(40), "HEIC.*pillow-heif"),
        (b"\xff\x0a" + bytes(40), "JPEG XL"),
        (tiff(bytes(8), 4, 14), "TIFF.*14 bits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sound_images_that_cannot_be_read_name_the_cause(read, content, cause):
    with pytest.raises(data.DataError, match=cause):
        read(content)


@pytest.mark.parametrize("values", [np.float32([[0.5]]), np.int32([[70000]])])
def test_pixels_of_unknown_range_are_refused(read, values):
    with pytest.raises(data.DataError, match="8 or 16 bits"):
        read(encode(values, "TIFF"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_exif_orientation(read, format):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        content = encode(picture(), format, exif=exif)
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        assert upright.size == ((24, 32) if orientation > 4 else (32, 24))
        assert_close(read(content), chw(upright), 0.1)
        resized = upright.resize((20, 14), Image.Resampling.BILINEAR)
        assert_close(read(content, size=(14, 20)), chw(resized), 0.5)
        if format != "TIFF":
            assert_close(read(content, exif=False), chw(picture()), 6)


@pytest.mark.parametrize("size", [(20, 30), (45, 40), (90, 100), (150, 260), (300, 400)])
def test_resizing_agrees_with_a_full_decode(read, size):
    content = encode(picture(203, 261), "JPEG", quality=95)
    image, bilinear = Image.open(io.BytesIO(content)), Image.Resampling.BILINEAR
    assert_close(read(content, size=size), chw(image.resize(size[::-1], bilinear)), 1.5)
    cropped = ImageOps.fit(image, size[::-1], bilinear)
    assert_close(read(content, size=size, fit="crop"), chw(cropped), 1.5)
    grey = np.asarray(image.convert("L").resize(size[::-1], bilinear))[None]
    assert_close(read(content, size=size, channels=1), grey, 1.5)


@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_harmless_jpeg_oddities(read):
    content = encode(picture(), "JPEG")
    tables = content.index(b"\xff\xdb")
    for odd in (
        content + b"trailing bytes",
        content[:tables] + b"\0\0\0" + content[tables:],
        content[:-2] + bytes(40) + content[-2:],
        content[:tables] + b"\xff\xe1\x00\x0cExif\0\0junk" + content[tables:],
    ):
        assert_same([read(odd)], [read(content)])


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.8])
def test_truncated_image_is_named(read, format, kept):
    content = encode(picture(64, 64), format)
    with pytest.raises(data.DataError, match=r"image\.jpg \(sample 0\)"):
        read(content[: int(kept * len(content))])


def test_jpeg_with_a_piece_missing_is_refused(tmp_path):
    pytest.importorskip("simplejpeg")
    content = encode(picture(128, 128), "JPEG")
    put(tmp_path / "a" / "b.jpg", content[:-500] + content[-2:])
    with pytest.raises(data.DataError, match="corrupt"):
        data.ImageFolder(tmp_path)[0]


@pytest.mark.parametrize("side", [9000, 60000])
def test_absurd_sizes_are_refused(read, side):
    jpeg = bytearray(encode(picture(), "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, side, side)
    png = bytearray(encode(picture()))
    struct.pack_into(">II", png, 16, side, side)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    for content in (jpeg, png):
        with pytest.raises(data.DataError, match="claims"):
            read(content)


@pytest.mark.parametrize(
    "options",
    [
        {"size": 0},
        {"size": (3, 8, 8)},
        {"size": 2.5},
        {"size": 10**6},
        {"channels": 4},
        {"fit": ""},
        {"bits": 7},
    ],
)
def test_bad_options(tmp_path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        data.ImageFolder(tmp_path, **options)


def fill(root, *names):
    for name in names:
        put(root / name, encode(picture(4, 4)))


def test_junk_makes_no_classes_and_no_samples(tmp_path):
    images = ["cat/a.JPG", "cat/more/b.Jpeg", "dog/10.png", "dog/2.png", "猫/ü ü.png"]
    junk = [".ipynb_checkpoints/a.png", "__MACOSX/cat/a.jpg", "cat/._a.jpg", "cat/Thumbs.db"]
    fill(tmp_path, *images, *junk, ".DS_Store", "dog/@eaDir/2.png/thumb.jpg", "dog/a.txt", "a.png")
    source = data.ImageFolder(tmp_path)
    assert source.classes == ["cat", "dog", "猫"]
    assert [source.path(i) for i in range(len(source))] == [tmp_path / name for name in images]
    assert [label for _, label in source] == source.labels.tolist() == [0, 0, 1, 1, 2]


def test_class_list_is_reused(tmp_path):
    fill(tmp_path, unicodedata.normalize("NFD", "éland/a.png"), "zebra/a.png")
    assert data.ImageFolder(tmp_path).classes == ["zebra", "éland"]
    assert data.ImageFolder(tmp_path, classes=["cat", "éland", "zebra"]).labels.tolist() == [2, 1]
    with pytest.raises(ValueError, match="zebra is not among"):
        data.ImageFolder(tmp_path, classes=["éland"])


def test_links_and_empty_folders(tmp_path):
    fill(tmp_path, "store/a.png", "root/cat/a.png")
    root = tmp_path / "root"
    (root / "dog").symlink_to(tmp_path / "store")
    (root / "cat" / "loop").symlink_to(root)
    (root / "cat" / "gone.png").symlink_to(tmp_path / "gone")
    (root / "bird").mkdir()
    with pytest.warns(UserWarning, match="bird"):
        source = data.ImageFolder(root)
    assert source.labels.tolist() == [1, 1, 2]
    with pytest.raises(data.DataError, match=r"gone\.png"):
        source[1]
    with pytest.raises(FileNotFoundError, match="folder above"):
        data.ImageFolder(tmp_path / "store")
