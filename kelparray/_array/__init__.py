"""RealArray and its namespace: a module for each section of the array API standard."""

from ._realarray import RealArray as RealArray

# isort: split
from .constants import *
from .creation import *
from .cumulative import *
from .data_types import *
from .elementwise import *
from .exchange import *
from .files import *
from .indexing import *
from .inspection import *
from .joining import *
from .linear_algebra import *
from .manipulation import *
from .nan_functions import *
from .numpy_elementwise import *
from .products import *
from .repeating import *
from .searching import *
from .sets import *
from .sorting import *
from .statistical import *
from .user_kernels import *
from .utility import *
