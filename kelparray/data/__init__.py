"""Datasets: readers for common formats, and loaders that put their samples on devices."""

from . import transforms
from ._collate import pad_sequence
from ._errors import DataError
from ._formats import Cifar, Idx, ImageFolder, RecordIO, RecordIOWriter, SparseNpz
from ._hints import (
    Collate as Collate,
    Dataset as Dataset,
    Devices as Devices,
    Transforms as Transforms,
)
from ._jpeg import decode_jpeg
from ._loading import (
    Loader,
    LoaderStats,
    banks_for as banks_for,
    is_stream as is_stream,
    load,
    share as share,
    split_and_load,
    whole_number as whole_number,
)
from ._sources import Arrays, Source, as_source, random_split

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
    "decode_jpeg",
    "load",
    "pad_sequence",
    "random_split",
    "split_and_load",
    "transforms",
]
