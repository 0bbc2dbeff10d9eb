"""Plain data that every layer shares: layouts, expressions, operations and errors."""

from . import (
    expr as expr,
    files as files,
    functions as functions,
    npy as npy,
    operations as operations,
    tree as tree,
)
from .caller import (
    in_worker as in_worker,
    is_ours as is_ours,
    user_line as user_line,
    user_statement as user_statement,
    warn as warn,
)
from .derivative import gradients as gradients
from .dtypes import (
    BOOL as BOOL,
    COMPLEX128 as COMPLEX128,
    FLOAT16 as FLOAT16,
    FLOAT32 as FLOAT32,
    FLOAT64 as FLOAT64,
    INT32 as INT32,
    INT64 as INT64,
    NARROWED as NARROWED,
    SUPPORTED as SUPPORTED,
    UINT8 as UINT8,
    UINT32 as UINT32,
    UINT64 as UINT64,
    DType as DType,
    as_dtype as as_dtype,
    computed_as as computed_as,
    is_bool as is_bool,
    is_complex as is_complex,
    is_float as is_float,
    is_inexact as is_inexact,
    is_integer as is_integer,
    is_numeric as is_numeric,
    is_real as is_real,
    is_whole as is_whole,
    is_widened as is_widened,
    kind_of as kind_of,
)
from .errors import (
    CaptureError as CaptureError,
    DeviceError as DeviceError,
    Failure as Failure,
    OutOfMemoryError as OutOfMemoryError,
    ResidencyError as ResidencyError,
    failed_check as failed_check,
    format_bytes as format_bytes,
)
from .expr import (
    Expr as Expr,
    cast as cast,
    constant as constant,
    input_of as input_of,
    inputs_read as inputs_read,
    renumber as renumber,
    result_of as result_of,
    shifted as shifted,
    substitute as substitute,
    walk as walk,
)
from .extras import require as require
from .files import (
    OVERWRITTEN as OVERWRITTEN,
    cache_dir as cache_dir,
    overwritten as overwritten,
    reading as reading,
    replacing as replacing,
)
from .hints import (
    AxisLike as AxisLike,
    DTypeLike as DTypeLike,
    Number as Number,
    Order as Order,
    PathLike as PathLike,
    RealNumber as RealNumber,
    ShapeLike as ShapeLike,
)
from .layout import (
    ALIGNMENT as ALIGNMENT,
    MAX_RANK as MAX_RANK,
    Layout as Layout,
    Shape as Shape,
    as_axes as as_axes,
    as_axis as as_axis,
    as_ints as as_ints,
    as_shape as as_shape,
    axis_order as axis_order,
    broadcast_shape as broadcast_shape,
    collapse as collapse,
    dense_layout as dense_layout,
    layout_like as layout_like,
    make_layout as make_layout,
    reshaped as reshaped,
)
from .listener import (
    EAGER as EAGER,
    HostFunction as HostFunction,
    Listener as Listener,
    LiveNumber as LiveNumber,
    Scalar as Scalar,
    Touches as Touches,
)
from .npy import (
    MAX_INFLATION as MAX_INFLATION,
    STREAM_ERRORS as STREAM_ERRORS,
    Header as Header,
    Malformed as Malformed,
    Npz as Npz,
    member_names as member_names,
    read_header as read_header,
    require_members as require_members,
    warn_left_out as warn_left_out,
)
from .operations import (
    Batch as Batch,
    CheckedScatter as CheckedScatter,
    Compact as Compact,
    Convolution as Convolution,
    Map as Map,
    Matmul as Matmul,
    Operation as Operation,
    Recurrence as Recurrence,
    Reduce as Reduce,
    Rowwise as Rowwise,
    Scan as Scan,
    Scatter as Scatter,
    Select as Select,
    Sort as Sort,
    Source as Source,
    Term as Term,
    copy_of as copy_of,
    fill_of as fill_of,
)
from .stand_ins import START_BYTES as START_BYTES, describe as describe, stand_in as stand_in
from .state import count as count, state as state
from .symbols import (
    FUNCTIONS as FUNCTIONS,
    Element as Element,
    Symbol as Symbol,
    common_dtype as common_dtype,
    position as position,
    scalar as scalar,
    split_terms as split_terms,
    symbol as symbol,
    where as where,
)
