"""Datasets: readers for common formats. They need only NumPy, and Pillow for images."""

from ._adapt import as_source, random_split
from ._arrays import Arrays
from ._cifar import Cifar
from ._errors import DataError
from ._idx import Idx
from ._image_folder import ImageFolder
from ._recordio import RecordIO
from ._recordio_writer import RecordIOWriter
from ._source import Source
from ._sparse_npz import SparseNpz

__all__ = [
    "Arrays",
    "Cifar",
    "DataError",
    "Idx",
    "ImageFolder",
    "RecordIO",
    "RecordIOWriter",
    "Source",
    "SparseNpz",
    "as_source",
    "random_split",
]
