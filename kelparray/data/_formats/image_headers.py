"""What an image file's first bytes tell, and from that, why a sound one may not decode."""

from collections.abc import Iterator

from ..._core import stand_in

_SAVE_AS = "Convert it to PNG or an ordinary JPEG."
_APP1, _PIXELS, _JPEG_LS = 0xE1, 0xDA, 0xF7
_FRAMES = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}
_LOSSLESS_FRAMES = (0xC3, 0xC7, 0xCB, 0xCF)
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"hevx", b"heim", b"heis", b"mif1", b"msf1")


def _segments(data: bytes) -> Iterator[tuple[int, int]]:
    """Each marker of a JPEG before its pixels, and where the segment's content starts."""
    position = 2
    # As decoders do, pass over stray bytes and padding between segments.
    while 0 <= (position := data.find(b"\xff", position)) < len(data) - 4:
        marker = data[position + 1]
        if marker == _PIXELS:
            return
        if marker in (0x00, 0x01, 0xFF) or 0xD0 <= marker <= 0xD9:  # These have no length.
            position += 1
            continue
        yield marker, position + 4
        position += 2 + (data[position + 2] << 8 | data[position + 3])


def _frame(data: bytes) -> tuple[int, int]:
    """A JPEG's frame marker, which names its coding, and its bits per value; or two zeros."""
    return next(((m, data[start]) for m, start in _segments(data) if m in _FRAMES), (0, 0))


def may_have_exif(jpeg: bytes) -> bool:
    """False if a JPEG has no APP1 segment, which saves parsing it in Pillow."""
    return any(marker == _APP1 for marker, _ in _segments(jpeg))


def is_lossless(jpeg: bytes) -> bool:
    """Whether a JPEG is coded without blocks, and so cannot be decoded at a smaller scale."""
    return _frame(jpeg)[0] in _LOSSLESS_FRAMES


def why_unreadable(data: bytes, recognised: bool) -> str | None:
    """The cause and remedy, if an image that failed to decode need not be damaged.

    `recognised` says that Pillow accepted the header, and failed only on the pixels.
    """
    if data[:2] == b"\xff\xd8":
        marker, bits = _frame(data)
        if marker == _JPEG_LS:
            return f"it is a lossless JPEG-LS image, which Pillow does not read. {_SAVE_AS}"
        if marker in _LOSSLESS_FRAMES:
            return (
                f"it is a lossless JPEG of {bits} bits. Pillow reads those only with 8 bits, in a "
                f"recent version, and undamaged. {_SAVE_AS}"
            )
        return (
            f"it is a 12-bit JPEG, which Pillow does not read. {_SAVE_AS}" if bits == 12 else None
        )
    if recognised:
        return None
    if data[4:8] == b"ftyp":
        brands = data[8 : min(int.from_bytes(data[:4]), 64)]
        if b"avif" in brands or b"avis" in brands:
            return f"it is an AVIF image that this Pillow cannot read. Upgrade Pillow. {_SAVE_AS}"
        if any(brand in brands for brand in _HEIF_BRANDS):
            return (
                "it is a HEIC (HEIF) image, for which Pillow needs a plugin. Run `pip install "
                "pillow-heif`, and call pillow_heif.register_heif_opener() before reading."
            )
    if data.startswith((b"\xff\x0a", b"\0\0\0\x0cJXL ")):
        return f"it is a JPEG XL image, which is not read. {_SAVE_AS}"
    if data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return (
            "it is a TIFF that is corrupt, or of a kind that Pillow does not read, such as 10 or "
            "14 bits, or 12 bits in colour or big-endian. Save it with 8 or 16 bits."
        )
    return stand_in(data)
