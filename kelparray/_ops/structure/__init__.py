"""NumPy's structural and utility names: grids, indices, editing, windows and questions."""

from .applying import *
from .arguments import as_arrays as as_arrays, device_for as device_for
from .arranging import *
from .bits import *
from .choosing import *
from .converting import *
from .converting import downloaded as downloaded
from .editing import *
from .error_state import *
from .grids import *
from .positions import *
from .printing import *
from .queries import *
from .scalar_types import *
from .strided import *
from .strided import add_overlapping as add_overlapping, as_strided as as_strided
from .writing import *
