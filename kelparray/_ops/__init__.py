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
from .indexing import get_item as get_item, set_item as set_item
from .inspection import *
from .joining import *
from .manipulation import *
from .nan_functions import *
from .products import *
from .products import operands as operands, product as product, vectors_last as vectors_last
from .repeating import *
from .searching import *
from .sets import *
from .sorting import *
from .sorting import SortKind as SortKind
from .statistical import *
from .statistical import deliver as deliver
from .utility import *
