"""Solves Poisson's equation with CuPy's conjugate gradients."""

import cupy
import scipy.sparse
from cupyx.scipy.sparse import csr_matrix, linalg

line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(500, 500))
matrix = csr_matrix(scipy.sparse.kronsum(line, line, format="csr"))
solution, _ = linalg.cg(matrix, cupy.ones(matrix.shape[0]), maxiter=600)
print(f"{float(solution.mean()):.1f}")
