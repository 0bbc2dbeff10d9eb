"""Putting a source's samples on devices, in batches."""

from .load import banks_for as banks_for, load as load, split_and_load as split_and_load
from .loader import Loader as Loader, LoaderStats as LoaderStats
from .order import share as share
from .reader import whole_number as whole_number
