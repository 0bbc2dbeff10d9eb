"""All that talks to the driver: queues, waits, programs and launches."""

from . import pci as pci, pocl_wheel as pocl_wheel
from .builder import (
    Builder as Builder,
    ceil_div as ceil_div,
    magic_of as magic_of,
    power_of_two as power_of_two,
    round_up as round_up,
)
from .launch import (
    GroupTooLarge as GroupTooLarge,
    Launch as Launch,
    Recipe as Recipe,
    scalar_converter as scalar_converter,
    span as span,
)
from .process import check_process as check_process
from .programs import Programs as Programs, expand as expand, new_kernel as new_kernel
from .queues import (
    MOST_QUEUED as MOST_QUEUED,
    SMALL_READ_BYTES as SMALL_READ_BYTES,
    Queues as Queues,
    close_all as close_all,
)
from .replay import BoundKernels as BoundKernels
from .waiting import (
    LOST_ADVICE as LOST_ADVICE,
    is_done as is_done,
    is_out_of_memory as is_out_of_memory,
    may_be_out_of_memory as may_be_out_of_memory,
    wait as wait,
)
