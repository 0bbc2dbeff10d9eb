"""Reading and writing .npy and .npz files."""

import os
import zipfile
from collections.abc import Mapping
from typing import IO

import numpy as np

from .._array import RealArray
from .._core import DType, as_dtype, is_bfloat16, npy
from ..banks import Bank
from .streaming import allocate_for_file, fill_from, write_to


def read_npy(file: IO[bytes], bank: Bank) -> RealArray:
    """The array of an open .npy file."""
    header = npy.read_header(file)
    header.check_size(os.fstat(file.fileno()).st_size - file.tell())
    return _read_data(file, header, bank)


def read_npz(
    file: IO[bytes], path: str, bank: Bank, names: list[str] | None
) -> dict[str, RealArray]:
    """The named arrays of an open .npz file, or else all that hold numbers."""
    archive = npy.Npz(file)
    if names is None:
        headers, left_out = archive.survey()
        names = [name for name in headers if headers[name].holds_numbers]
        if names:
            left_out |= {name: str(headers[name].dtype) for name in headers.keys() - names}
            npy.warn_left_out(path, dict(sorted(left_out.items())))
        elif archive.others and not archive.arrays:
            raise npy.Malformed(f"these members are not .npy arrays: {archive.others[:10]}.")
        else:  # With no numbers at all, reading says what is wrong with the first.
            names = list(archive.arrays)
    npy.require_members(names, archive.arrays)
    arrays = {}
    for name in names:
        with archive.open(name) as (stream, header):
            try:
                arrays[name] = _read_data(stream, header, bank)
            except TypeError as error:
                raise TypeError(f"member {name}.npy: {error}") from None
    return arrays


def _read_data(stream: IO[bytes], header: npy.Header, bank: Bank) -> RealArray:
    result = allocate_for_file(bank, as_dtype(header.dtype), header.shape, header.order == "F")
    fill_from(stream, result, header.dtype)
    return result


def _check_storable(dtype: DType) -> None:
    if is_bfloat16(dtype):  # NumPy would write it as raw bytes, which nothing reads as numbers.
        raise TypeError(
            ".npy and .npz files cannot hold bfloat16. Use a .safetensors file, or convert with "
            ".astype(ka.float32), which loses nothing."
        )


def write_npy(stream: IO[bytes], x: RealArray) -> None:
    """Write one array. As in NumPy, one in Fortran order stays so."""
    _check_storable(x.dtype)
    fortran = x._layout.permuted(range(x.ndim)[::-1]).contiguous and not x._layout.contiguous
    header = {"descr": x.dtype.newbyteorder("<").str, "fortran_order": fortran, "shape": x.shape}
    np.lib.format.write_array_header_1_0(stream, header)
    write_to(stream, x.T if fortran else x)


def write_npz(
    file: IO[bytes], arrays: Mapping[str, RealArray | np.ndarray], compressed: bool = False
) -> None:
    """Write named arrays. NumPy's may have any dtype that needs no pickle."""
    for name, x in arrays.items():
        _check_storable(x.dtype)
        # The zip format would change these names without a word.
        if "\0" in name or (os.sep != "/" and os.sep in name):
            raise ValueError(f"{name!r} cannot be the name of an array in a .npz file.")
    method = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, x in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                if isinstance(x, RealArray):
                    write_npy(stream, x)
                else:
                    np.lib.format.write_array(stream, x, allow_pickle=False)
