"""The namespace by topic, with each gradient rule beside its operation."""

from .constants import *
from .creation import *
from .creation import (
    ArraySource as ArraySource,
    dtype_on as dtype_on,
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
from .products import operands as operands, product as product, vectors_last as vectors_last
from .quantiles import *
from .repeating import *
from .searching import *
from .searching import bisect as bisect, bisection_steps as bisection_steps
from .sets import *
from .sorting import *
from .sorting import SortKind as SortKind
from .statistical import *
from .statistical import deliver as deliver
from .utility import *
