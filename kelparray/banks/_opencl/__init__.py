"""The bank that keeps arrays on an OpenCL device. Importing it loads pyopencl."""

from .bank import OpenCLBank as OpenCLBank
from .discovery import discover as discover, repairs as repairs, skipped as skipped
from .driver import scalar_converter as scalar_converter
from .products import clblast as clblast
from .tuning import (
    VENDORS as VENDORS,
    Tile as Tile,
    Tuning as Tuning,
    Winner as Winner,
    default_tuning as default_tuning,
    load_tuning as load_tuning,
    path_for as path_for,
    save_tuning as save_tuning,
)
