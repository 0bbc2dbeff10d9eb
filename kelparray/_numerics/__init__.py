"""NumPy's numerical routines. They build on `linalg` and `special`, and load on first use."""

from .calculus import *
from .convolution import *
from .covariance import *
from .histograms import *
from .polynomials import *
from .vectors import *
from .windows import *
