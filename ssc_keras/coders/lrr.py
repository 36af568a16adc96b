"""Low-rank representation (Liu and others 2013)."""

import scipy.linalg
import scipy.sparse as sp
import tensorflow as tf
from numpy.typing import NDArray

from ssc_keras.coders.coding import Coding
from ssc_keras.coders.dense import require_memory

_INITIAL_PENALTY = 0.1
_PENALTY_GROWTH = 1.2
_MAX_PENALTY = 1e5


def lrr(points: NDArray, *, lam: float = 1.0, max_iter: int = 100, tol: float = 1e-4) -> Coding:
    """Find low-rank codes X of the points Y. They are dense, so they need n x n memory.

    The objective is lam |X|_* plus the sum of the row norms of Y - X Y. The solution lies in the
    span of Y's left singular vectors U, so the augmented Lagrangian method works on X U.

    Args:
        points: Unit rows in float32, shape (n, d).
        lam: The weight of the nuclear norm.
        max_iter: The maximum number of iterations.
        tol: The gap at which the solver stops.

    Returns:
        Codes of shape (n, n), with the diagonal set to zero. The gap is the largest violation of
        the augmented Lagrangian's constraints.
    """
    require_memory(len(points))
    left_vectors, singular_values, _ = scipy.linalg.svd(points, full_matrices=False)
    is_nonzero = singular_values > 1e-5 * singular_values[0]
    left_vectors = tf.constant(left_vectors[:, is_nonzero])
    singular_values = tf.constant(singular_values[is_nonzero])
    target = left_vectors * singular_values
    codes = fit_dual = rank_dual = tf.zeros_like(left_vectors)
    penalty = _INITIAL_PENALTY
    gap = 1.0
    n_iter = 0
    while gap > tol and n_iter < max_iter:
        low_rank = _shrink_singular_values(codes + rank_dual / penalty, lam / penalty)
        errors = target - codes * singular_values + fit_dual / penalty
        errors *= _compute_shrinkage_factors(tf.norm(errors, axis=1, keepdims=True), 1 / penalty)
        correlations = (target - errors + fit_dual / penalty) * singular_values
        codes = (correlations + low_rank - rank_dual / penalty) / (1 + singular_values**2)
        fit_residual = target - codes * singular_values - errors
        rank_residual = codes - low_rank
        fit_dual += penalty * fit_residual
        rank_dual += penalty * rank_residual
        gap = float(max(tf.reduce_max(tf.abs(fit_residual)), tf.reduce_max(tf.abs(rank_residual))))
        penalty = min(_PENALTY_GROWTH * penalty, _MAX_PENALTY)
        n_iter += 1
    full_codes = tf.matmul(codes, left_vectors, transpose_b=True)
    full_codes = tf.linalg.set_diag(full_codes, tf.zeros(len(points), full_codes.dtype))
    return Coding(sp.csr_array(full_codes.numpy()), gap, n_iter)


def _shrink_singular_values(matrix: tf.Tensor, threshold: float) -> tf.Tensor:
    """Soft-threshold the singular values of a tall `matrix`, through its small Gram matrix."""
    gram = tf.matmul(matrix, matrix, transpose_a=True)
    eigenvalues, eigenvectors = scipy.linalg.eigh(gram, driver="evd")
    factors = _compute_shrinkage_factors(abs(eigenvalues) ** 0.5, threshold)
    return matrix @ ((eigenvectors * factors) @ eigenvectors.T)


def _compute_shrinkage_factors(norms: tf.Tensor, threshold: float) -> tf.Tensor:
    """Return the factors by which soft thresholding scales `norms`."""
    return tf.nn.relu(1 - threshold / tf.maximum(norms, 1e-20))
