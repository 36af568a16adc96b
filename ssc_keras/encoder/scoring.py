"""The forward pass from preprocessed rows to uncalibrated scores.

`Labeller` and cross-validation share it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

_TINY = 1e-37
# These two keep the logarithms finite. The calibrations of stored models depend on both.
_MIN_VOTE = 0.01
_MIN_RESIDUAL = 1e-4
_TIE_BREAK_EXPONENT = 3e-3


class ScoringWeights(NamedTuple):
    """Arrays or variables, named like the attributes of a `Labeller` that hold them."""

    projection: Any
    """Orthogonal columns, shape (n_features, width)."""
    norm_weights: Any
    """Shape (width, 2): ones, and the inverse squared norm of each column of `projection`."""
    atom_clusters: Any
    """Shape (n_atoms, n_clusters): 1 where an atom votes for a cluster."""
    bases: Any
    """Shape (width, n_basis_vectors): the orthonormal bases of all clusters, concatenated."""
    basis_clusters: Any
    """Shape (n_basis_vectors, n_clusters): 1 where a basis vector belongs to a cluster."""


class RawScores(NamedTuple):
    """The scores of n rows before calibration. `Labeller` documents those that it outputs."""

    embedding: tf.Tensor
    codes: tf.Tensor
    log_votes: tf.Tensor
    """Shape (n, n_clusters): the logarithm of the code's sum over each cluster's atoms."""
    negative_log_residuals: tf.Tensor
    """Shape (n, n_clusters): of the projected unit row, to each subspace."""
    residuals: tf.Tensor
    outlier_score: tf.Tensor
    anomaly_score: tf.Tensor
    is_valid: tf.Tensor
    """Shape (n,): whether the row is finite and nonzero."""

    @property
    def logit_features(self) -> tf.Tensor:
        """The input of the calibration, shape (n, n_clusters, 2)."""
        return tf.stack([self.log_votes, self.negative_log_residuals], axis=2)


def compute_raw_scores(
    points: Any,
    weights: ScoringWeights,
    encode_points: Callable[[tf.Tensor], tf.Tensor],
    signed: bool,
) -> RawScores:
    """Project and encode `points`, and score each cluster.

    Args:
        points: Dense or sparse rows of any norm, shape (n, n_features).
        weights: The projection, the subspaces and the cluster of each atom.
        encode_points: Maps the projected unit rows to codes of shape (n, n_atoms).
        signed: Whether negative codes lower a vote. Otherwise their magnitudes count.
    """
    is_sparse = isinstance(points, tf.SparseTensor)
    reduce_sum = tf.sparse.reduce_sum if is_sparse else tf.reduce_sum
    matmul = tf.sparse.sparse_dense_matmul if is_sparse else tf.matmul
    # Divide by the l1 norm first: the squares of raw values might overflow or underflow.
    l1_norm = reduce_sum(tf.abs(points), axis=1, keepdims=True)
    points /= tf.maximum(l1_norm, _TINY)
    squared_norm = tf.maximum(reduce_sum(tf.square(points), axis=1, keepdims=True), _TINY)
    projected = matmul(points, tf.convert_to_tensor(weights.projection))
    # The squared norm after the projection, and that of the same components before whitening.
    whitened, retained = tf.split(tf.matmul(tf.square(projected), weights.norm_weights), 2, axis=1)
    projected /= tf.sqrt(tf.maximum(whitened, _TINY))

    codes = encode_points(projected)
    votes = tf.matmul(codes if signed else tf.abs(codes), weights.atom_clusters)
    log_votes = tf.math.log(tf.nn.relu(votes) + _MIN_VOTE)
    explained = tf.matmul(tf.square(tf.matmul(projected, weights.bases)), weights.basis_clusters)
    negative_log_residuals = -tf.math.log(tf.maximum(1 - explained, _MIN_RESIDUAL))
    residuals = tf.nn.relu(1 - retained / squared_norm * explained)
    l1_norm = l1_norm[:, 0]
    zero_or_nan = l1_norm - l1_norm  # NaN if the row is not finite.
    outlier_score = tf.reduce_min(residuals, axis=1) + zero_or_nan
    if signed:
        # Normalization inflates the votes of a row that lies mostly outside the projection. The
        # dropped part is weighted like the most amplified component of the projection.
        dropped = tf.nn.relu(squared_norm - retained) / tf.reduce_min(weights.norm_weights[:, 1])
        projected_fraction = whitened / tf.maximum(whitened + dropped, _TINY)
        typicality = tf.exp(tf.reduce_max(log_votes, axis=1)) * projected_fraction[:, 0]
    else:
        # An anomalous row may have large votes too, so the residual is used. Rows that lie
        # exactly in their subspaces would tie; the ratio of the l2 and l1 norms separates them.
        typicality = (1 - outlier_score) * squared_norm[:, 0] ** _TIE_BREAK_EXPONENT
    return RawScores(
        projected,
        codes,
        log_votes,
        negative_log_residuals,
        residuals,
        outlier_score,
        anomaly_score=1 - typicality,
        is_valid=l1_norm > zero_or_nan,
    )
