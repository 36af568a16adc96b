"""Metrics that compare labels, codes and graphs with the true classes."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from serving._utils.contingency import accuracy, nmi
from ssc_keras._utils.blocks import to_csr
from ssc_keras._utils.labels import group_indices
from ssc_keras.cluster.spectral import compute_spectral_embedding

__all__ = ["accuracy", "connectivity", "nmi", "spre", "sprp"]

_RELATIVE_TOLERANCE = 1e-5


def sprp(truth: ArrayLike, codes: Any, theta: float | None = None) -> float:
    """Compute the fraction of the codes that are subspace preserving. An all-zero code is not.

    Args:
        truth: Shape (n,): each point's class.
        codes: Shape (n, n): a dense or sparse matrix or tensor, with a code in each row.
        theta: The largest magnitude allowed for a coefficient on another class, as in Definition 2
            of the SSC-LOMP paper. By default it must be under 1e-5 of the code's largest.

    Returns:
        A fraction from 0 to 1; higher is better.
    """
    magnitudes, cross_class = _compute_magnitudes(truth, codes)
    max_magnitudes = magnitudes.max(axis=1).toarray()
    max_errors = cross_class.max(axis=1).toarray()
    if theta is None:
        is_preserving = max_errors < _RELATIVE_TOLERANCE * max_magnitudes
    else:
        is_preserving = max_errors <= theta
    return float(np.mean(is_preserving & (max_magnitudes > 0)))


def spre(truth: ArrayLike, codes: Any) -> float:
    """Compute the subspace-preserving error: the mean fraction of l1 norm on other classes.

    Args:
        truth: Shape (n,): each point's class.
        codes: Shape (n, n): a dense or sparse matrix or tensor, with a code in each row.

    Returns:
        A fraction from 0 to 1; lower is better. An all-zero code counts as 1.
    """
    magnitudes, cross_class = _compute_magnitudes(truth, codes)
    norms = magnitudes.sum(axis=1)
    errors = np.divide(cross_class.sum(axis=1), norms, out=np.ones(len(norms)), where=norms > 0)
    return float(errors.mean())


def connectivity(truth: ArrayLike, affinity: Any) -> float:
    """Compute the minimum, over classes, of the second eigenvalue of the normalized Laplacian.

    Args:
        truth: Shape (n,): each point's class.
        affinity: Shape (n, n): a dense or sparse symmetric matrix or tensor.

    Returns:
        0 if the subgraph of any class is disconnected, and at most 2; higher is better.
    """
    graph, classes = _check_square_matrix(truth, affinity, "affinity")
    second_eigenvalues = []
    for members in group_indices(classes):
        if len(members) > 1:
            eigenvalues, _ = compute_spectral_embedding(graph[members][:, members], 2)
            second_eigenvalues.append(eigenvalues[1])
    return float(min(second_eigenvalues, default=0))


def _check_square_matrix(truth: ArrayLike, matrix: Any, name: str) -> tuple[sp.csr_array, NDArray]:
    """Return the absolute values of `matrix` as CSR, and `truth` as class indices."""
    if hasattr(matrix, "dense_shape"):
        matrix = to_csr(matrix)
    magnitudes = abs(sp.csr_array(matrix))
    classes = np.unique(truth, return_inverse=True)[1]
    expected_shape = 2 * classes.shape
    if magnitudes.shape != expected_shape:
        raise ValueError(
            f"{name} must have shape {expected_shape}, to match truth; got {magnitudes.shape}."
        )
    magnitudes.eliminate_zeros()
    return magnitudes, classes


def _compute_magnitudes(truth: ArrayLike, codes: Any) -> tuple[sp.coo_array, sp.coo_array]:
    """Return the magnitudes of all coefficients, and of those on a point of another class."""
    matrix, classes = _check_square_matrix(truth, codes, "codes")
    magnitudes = matrix.tocoo()
    is_cross_class = classes[magnitudes.row] != classes[magnitudes.col]
    cross_class = sp.coo_array((magnitudes.data * is_cross_class, magnitudes.coords), matrix.shape)
    return magnitudes, cross_class
