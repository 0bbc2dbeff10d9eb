"""The text files beside a dataset (.idx, .lst, class names), however an editor saved them."""

import json
import os
from array import array
from collections.abc import Iterator

import numpy as np

from ..._core import PathLike
from .._errors import DataError, Malformed, opened
from .._sources import checksum

_MAX_LINE = 2**22
# Files joined with `cat` have byte-order marks inside; DOS tools end a file with Ctrl-Z.
_PADDING = " \t\r\n\ufeff\xa0\x1a"


def numbered_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """The stripped lines that are neither blank nor `# ` comments, numbered from 1."""
    with opened(path) as raw:
        encoding = json.detect_encoding(raw.read(4))  # Nothing in it is particular to JSON.
        # Only numbers matter, so file names in a legacy encoding do no harm.
        with open(raw.fileno(), encoding=encoding, errors="replace", closefd=False) as file:
            file.seek(0)
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
                if len(line) == _MAX_LINE:
                    problem = f"it is over {_MAX_LINE:,} characters long."
                    raise _bad_line(path, number, line, problem)
                if (line := line.strip(_PADDING)) and line[:2] not in ("#", "# "):
                    yield number, line


def _bad_line(path: PathLike, number: int, line: str, problem: str) -> DataError:
    shown = line if len(line) <= 60 else f"{line[:57]}..."
    return DataError(f"{path}, line {number} ({shown!r}): {problem}", path=os.fspath(path))


def read_index(path: PathLike) -> tuple[np.ndarray, np.ndarray]:
    """The keys and offsets of a RecordIO `.idx` file, in order of offset."""
    keys, offsets = array("q"), array("q")
    advice = "Correct it, or pass index=False to read the .rec file without it."
    for number, line in numbered_lines(path):
        try:
            key, offset = line.split()
            keys.append(int(key.strip('"')))
            offsets.append(int(offset.strip('"')))
        except (ValueError, OverflowError):
            problem = f"expected a key and an offset, two integers with a tab between. {advice}"
            raise _bad_line(path, number, line, problem) from None
        if offsets[-1] < 0 or offsets[-1] % 4:
            raise _bad_line(path, number, line, f"no record can start at that offset. {advice}")
    order = np.argsort(offsets, kind="stable")
    in_order = np.asarray(offsets)[order]
    if len(repeated := in_order[1:][in_order[1:] == in_order[:-1]]):
        message = f"{path}: offset {repeated[0]} is listed twice. {advice}"
        raise DataError(message, path=os.fspath(path))
    return np.asarray(keys)[order], in_order


class LabelList:
    """The labels of a `.lst` file, by record id."""

    def __init__(self, path: PathLike, exact: bool) -> None:
        """`exact` keeps float64 values, so that integers past 2**24 survive."""
        self._path = os.fspath(path)
        ids, ends, values = array("Q"), array("q", [0]), array("d" if exact else "f")
        for number, line in numbered_lines(path):
            try:
                identifier, labels = _parse_list_line(line)
            except Malformed as error:
                raise _bad_line(path, number, line, str(error)) from None
            ids.append(identifier)
            values.extend(labels)
            ends.append(len(values))
        if not ids:
            raise DataError(f"{path}: the list is empty.", path=self._path)
        self._rows = np.argsort(ids, kind="stable")
        self._ids = np.asarray(ids)[self._rows]
        if len(repeated := self._ids[1:][self._ids[1:] == self._ids[:-1]]):
            raise DataError(f"{path}: id {repeated[0]} is listed twice.", path=self._path)
        self._ends = np.asarray(ends)
        self._values = np.asarray(values)

    def checksum(self) -> int:
        """Stands for the labels."""
        return checksum(self._values)

    def find(self, identifier: int) -> np.ndarray:
        """A record's labels: 0-d if every line has just one."""
        position = int(self._ids.searchsorted(np.uint64(identifier)))
        if position == len(self._ids) or int(self._ids[position]) != identifier:
            raise Malformed(f"its id, {identifier}, is not in {self._path}.")
        row = self._rows[position]
        labels = self._values[self._ends[row] : self._ends[row + 1]]
        return labels.reshape(()) if len(self._values) == len(self._ids) else labels


def _parse_list_line(line: str) -> tuple[int, list[float]]:
    cells = [cell.strip(_PADDING + '"') for cell in line.split("\t")]
    if len(cells) < 3:
        raise Malformed("expected an id, one or more labels and a path, with tabs between.")
    identifier, _, decimals = cells[0].partition(".")  # A table of floats is saved with "7.0".
    digits = identifier.isdecimal() and len(identifier) <= 20 and not decimals.strip("0")
    if not digits or int(identifier) >= 2**64:
        raise Malformed(f"the id, {cells[0][:30]!r}, is not an integer. A list has no header row.")
    if _is_number(cells[-1]):
        raise Malformed(f"the last column must be a path, but it is the number {cells[-1]}.")
    try:
        return int(identifier), [float(cell) for cell in cells[1:-1]]
    except ValueError:
        wrong = next(cell for cell in cells[1:-1] if not _is_number(cell))
        raise Malformed(f"the label {wrong[:30]!r} is not a number such as 3 or 0.25.") from None


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
