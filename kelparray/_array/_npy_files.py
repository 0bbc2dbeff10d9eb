"""Reading and writing .npy and .npz files."""

import os
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from .._core import npy
from .._core.dtypes import as_dtype
from ..banks._bank import Bank
from ._realarray import RealArray
from ._streaming import allocate_for_file, fill_from, write_to


def read_npy(file: IO[bytes], bank: Bank) -> RealArray:
    """The array of an open .npy file."""
    header = npy.read_header(file)
    header.check_size(os.fstat(file.fileno()).st_size - file.tell())
    return _read_data(file, header, bank)


def read_npz(file: IO[bytes], path: str, bank: Bank) -> dict[str, RealArray]:
    """The arrays of an open .npz file."""
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise npy.Malformed(f"not a .npz file, or a truncated one ({error}).") from error
    members = npy.members(archive)
    others = [
        info.filename
        for info in archive.infolist()
        if not (info.filename.endswith((".npy", "/")) or info.filename.startswith("__MACOSX/"))
    ]
    if any(name.endswith(".pkl") for name in others):
        raise npy.Malformed(
            "it holds a pickle, as files from torch.save do, and pickles are never loaded. "
            "Save the weights with safetensors.torch.save_file."
        )
    if others:
        raise npy.Malformed(f"these members are not .npy arrays: {others[:10]}.")
    arrays = {}
    for name, info in members.items():
        with npy.open_member(archive, info, path) as (stream, header):
            try:
                arrays[name] = _read_data(stream, header, bank)
            except TypeError as error:
                raise TypeError(f"member {info.filename}: {error}") from None
    return arrays


def _read_data(stream: IO[bytes], header: npy.Header, bank: Bank) -> RealArray:
    result = allocate_for_file(bank, as_dtype(header.dtype), header.shape, header.order == "F")
    fill_from(stream, result, header.dtype)
    return result


def write_npy(stream: IO[bytes], x: Any) -> None:
    """Write one array. As in NumPy, one in Fortran order stays so."""
    fortran = x._layout.permuted(range(x.ndim)[::-1]).contiguous and not x._layout.contiguous
    header = {"descr": x.dtype.newbyteorder("<").str, "fortran_order": fortran, "shape": x.shape}
    np.lib.format.write_array_header_1_0(stream, header)
    write_to(stream, x.T if fortran else x)


def write_npz(file: IO[bytes], arrays: Mapping[str, RealArray]) -> None:
    """Write named arrays, uncompressed."""
    for name in arrays:
        # The zip format would change these names without a word.
        if "\0" in name or (os.sep != "/" and os.sep in name):
            raise ValueError(f"{name!r} cannot be the name of an array in a .npz file.")
    with zipfile.ZipFile(file, "w") as archive:
        for name, x in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                write_npy(stream, x)
