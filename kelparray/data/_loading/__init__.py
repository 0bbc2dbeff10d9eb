"""Putting a source's samples on devices, in batches."""

from .load import banks_for as banks_for, load as load, split_and_load as split_and_load
from .loader import Loader as Loader
from .order import share as share
from .reader import whole_number as whole_number
from .sampling import is_stream as is_stream
from .stats import LoaderStats as LoaderStats
