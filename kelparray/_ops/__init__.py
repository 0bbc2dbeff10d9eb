"""The namespace by topic, with each gradient rule beside its operation."""

from .constants import *
from .creation import *
from .creation import (
    ArraySource as ArraySource,
    as_order as as_order,
    axes_in as axes_in,
    dtype_on as dtype_on,
    is_fortran as is_fortran,
    is_number_list as is_number_list,
    operand as operand,
    placed as placed,
)
from .cumulative import *
from .data_types import *
from .data_types import Casting as Casting
from .elementwise import *
from .indexing import *
from .indexing import (
    Picking as Picking,
    get_item as get_item,
    scatter as scatter,
    set_item as set_item,
    size_from as size_from,
)
from .inspection import *
from .joining import *
from .joining import together as together
from .manipulation import *
from .manipulation import along as along
from .membership import *
from .membership import halvings as halvings, last_not_above as last_not_above
from .nan_functions import *
from .products import *
from .products import (
    adjoint as adjoint,
    as_saved as as_saved,
    autocast_dtype as autocast_dtype,
    conjugated as conjugated,
    finished as finished,
    mixable as mixable,
    operands as operands,
    product as product,
    product_operation as product_operation,
    vectors_last as vectors_last,
)
from .quantiles import *
from .reducing import plain as plain
from .repeating import *
from .searching import *
from .searching import bisect as bisect, bisection_steps as bisection_steps
from .sets import *
from .sorting import *
from .sorting import SortKind as SortKind, TopK as TopK
from .statistical import *
from .statistical import deliver as deliver
from .structure import *
from .structure import (
    add_overlapping as add_overlapping,
    as_arrays as as_arrays,
    as_strided as as_strided,
    device_for as device_for,
    downloaded as downloaded,
)
from .ufuncs import *
from .ufuncs import NUMPY_NAMES as NUMPY_NAMES, Options as Options, TooManySteps as TooManySteps
from .utility import *
