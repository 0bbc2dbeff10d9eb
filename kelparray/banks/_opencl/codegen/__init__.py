"""Writing OpenCL C for expressions, and for the loops around them."""

from . import ctext as ctext
from .accumulator import Accumulator as Accumulator, Running as Running
from .complex_parts import in_parts as in_parts
from .elements import (
    arithmetic as arithmetic,
    bits_type as bits_type,
    contiguous as contiguous,
    is_plain as is_plain,
    number_types as number_types,
)
from .factors import factor_function as factor_function
from .generator import (
    CHOOSE_RUN as CHOOSE_RUN,
    COLUMN as COLUMN,
    MORE_OPERANDS as MORE_OPERANDS,
    MOST_ARGUMENT_BYTES as MOST_ARGUMENT_BYTES,
    MOST_ARGUMENTS as MOST_ARGUMENTS,
    PLANE as PLANE,
    ROW as ROW,
    START as START,
    Generator as Generator,
)
from .positions import with_short_positions as with_short_positions
from .space import (
    Axis as Axis,
    Space as Space,
    make_space as make_space,
    merged as merged,
    slowest_first as slowest_first,
    strides_of as strides_of,
)
