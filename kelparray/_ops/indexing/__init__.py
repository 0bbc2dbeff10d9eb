"""Reading and writing through indices."""

from .access import *
from .access import get_item as get_item, picks as picks, set_item as set_item
from .gather import (
    Picking as Picking,
    compact as compact,
    count_true as count_true,
    flat_index as flat_index,
    gather as gather,
    record_along as record_along,
    scatter as scatter,
    size_from as size_from,
    unravel as unravel,
)
from .key import beside as beside, index_for as index_for
