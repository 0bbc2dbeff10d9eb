"""Datasets: readers for common formats, and loaders that put their samples on devices."""

from . import transforms
from ._adapt import as_source, random_split
from ._arrays import Arrays
from ._cifar import Cifar
from ._errors import DataError
from ._idx import Idx
from ._image_folder import ImageFolder
from ._load import load, split_and_load
from ._loader import Loader, LoaderStats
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
    "Loader",
    "LoaderStats",
    "RecordIO",
    "RecordIOWriter",
    "Source",
    "SparseNpz",
    "as_source",
    "load",
    "random_split",
    "split_and_load",
    "transforms",
]
