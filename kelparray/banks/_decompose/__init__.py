"""The optional operations in terms of the required ones. Tests use these as oracles too."""

from .attention import find_pulls as find_pulls
from .converting import coded_matrix as coded_matrix
from .factorisations import identity as identity
from .fourier import LARGEST_RADIX as LARGEST_RADIX, prime_factors as prime_factors
from .general import runs_of as runs_of
from .table import decompose as decompose
from .volumes import run_in_2d as run_in_2d
