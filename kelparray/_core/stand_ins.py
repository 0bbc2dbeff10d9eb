"""What lies at a path in place of the data, when a download or a checkout went wrong."""

#: How much of a file's start `stand_in` needs.
START_BYTES = 64


def stand_in(start: bytes) -> str | None:
    """What a file that begins so really is, and the remedy; None if it is nothing known."""
    text = start[:START_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer. Fetch the real file with `git lfs pull`."
    if text.startswith(b"/annex/objects/"):
        return "it is a git-annex pointer. Fetch the real file with `git annex get`."
    if text.startswith((b"<!doctype", b"<html")):
        return "it is a web page, perhaps from a failed download."
    return None


def describe(start: bytes) -> str:
    """The best account of a file that is not in the format expected, from its first bytes."""
    if not start:
        return "it is empty."
    if start.startswith(b"\x1f\x8b"):
        return "it is compressed with gzip. Decompress it first."
    if start[0] == 0x80 and start[1:2] in (b"\2", b"\3", b"\4", b"\5"):
        return "it looks like a pickle, which is never loaded."
    return stand_in(start) or f"it starts with {start[:16]!r}, and may be truncated."
