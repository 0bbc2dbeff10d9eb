"""Planning factorisations and solvers: kernels for small matrices, and blocks over the product."""

from .cholesky import plan_cholesky as plan_cholesky
from .elimination import plan_determinant as plan_determinant, plan_solve as plan_solve
from .householder import plan_qr as plan_qr
from .jacobi import plan_rotations as plan_rotations
from .triangles import plan_substitute as plan_substitute
