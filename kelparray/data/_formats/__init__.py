"""Readers for datasets as people store them."""

from .cifar import Cifar as Cifar
from .encoded import Encoded as Encoded
from .idx import Idx as Idx
from .image_folder import ImageFolder as ImageFolder
from .images import UPRIGHT as UPRIGHT, Decoder as Decoder, Edges as Edges, upright as upright
from .recordio import RecordIO as RecordIO
from .recordio_writer import RecordIOWriter as RecordIOWriter
from .sparse_npz import SparseNpz as SparseNpz
