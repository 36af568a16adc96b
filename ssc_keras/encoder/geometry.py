"""The encoder's projection, and each cluster's subspace in it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.blocks import Matrix
from ssc_keras._utils.labels import encode_one_hot, group_indices
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras._utils.threads import parallel_map
from ssc_keras.cluster.bases import detect_dimension, fit_robust_basis
from ssc_keras.cluster.kmeans import compute_centroids
from ssc_keras.encoder.scoring import ScoringWeights
from ssc_keras.preprocessing.pca import PrincipalComponents
from ssc_keras.preprocessing.projections import (
    MAX_WIDTH,
    WHITENING_RANK,
    Projection,
    compute_whitening_scales,
    compute_within_scatter,
)

# Signed rows are labeled by votes. Twice this width gains at most 0.2 points of mean accuracy.
_SIGNED_WIDTH = 128
_WIDTH_PER_CLUSTER = 5  # Enough dimensions for the subspaces to be independent.
# The largest rank of the projection, and of a cluster's basis, as a fraction of the distinct rows.
_MAX_RANK_FRACTION = 1 / 3
_MAX_BASIS_FRACTION = 1 / 2
_MIN_WIDTH = 2  # In one dimension, all unit points are equal up to their sign.
_MAX_BASIS_POINTS = 500  # More do not change the outlier scores.
# A cluster without an eigengap keeps this fraction of the variance beyond its first component,
# in at most this many dimensions.
_EXPLAINED_FRACTION = 0.9
_MAX_DIMENSION = 20
# The fraction of the other clusters' points that a basis may fit better than their own bases.
_MAX_MISASSIGNED_FRACTION = 0.02
_TRUNCATION_SAMPLE_SIZE = 1000
# Overstates the retained norm, so that float32 rounding never counts as a residual outside the
# projection. Next to a whitened constant offset, that would outweigh the signal.
_ROUNDING_MARGIN = 1e-5


class Geometry(NamedTuple):
    """The linear part of a labeller: its projection and its subspaces."""

    projection: NDArray
    """Orthogonal columns, shape (n_features, width)."""
    bases: list[NDArray]
    """For each cluster, orthonormal columns of shape (width, dimension)."""

    def compute_weights(self, atom_clusters: NDArray) -> ScoringWeights:
        """Return the arrays of the forward pass. An atom whose cluster is -1 casts no vote."""
        clusters = np.arange(len(self.bases))
        squared_norms = np.einsum("dw,dw->w", self.projection, self.projection, dtype=np.float64)
        dimensions = [basis.shape[1] for basis in self.bases]
        inverse_squared_norms = (1 + _ROUNDING_MARGIN) / squared_norms
        weights = ScoringWeights(
            projection=self.projection,
            norm_weights=np.column_stack([np.ones(len(squared_norms)), inverse_squared_norms]),
            atom_clusters=np.equal.outer(atom_clusters, clusters),
            bases=np.hstack([_randomize_basis(basis) for basis in self.bases]),
            basis_clusters=encode_one_hot(np.repeat(clusters, dimensions)).toarray(),
        )
        return ScoringWeights(*(np.asarray(array, np.float32) for array in weights))


def fit_encoder_projection(
    pca: PrincipalComponents, coordinates: NDArray, labels: NDArray, signed: bool, n_distinct: int
) -> tuple[NDArray, NDArray]:
    """Fit partially whitened PCA followed by within-cluster whitening.

    Args:
        pca: The principal components of the points.
        coordinates: The points in those components, shape (n, n_components).
        labels: Shape (n,): each point's cluster index.
        signed: Whether y and -y are different points.
        n_distinct: The number of distinct points, which limits the width: a projection of nearly
            that rank would have every point in its span.

    Returns:
        The projection of the original points, with orthogonal columns, shape (n_features, width);
        and the projected points at unit norm, shape (n, width).
    """
    n_clusters = labels.max() + 1
    width = max(_SIGNED_WIDTH if signed else MAX_WIDTH, _WIDTH_PER_CLUSTER * n_clusters)
    # Half the rank that the clustering whitens: more inflates in-distribution outlier scores.
    whitening_rank = max(WHITENING_RANK, n_clusters) // 2
    scales = compute_whitening_scales(pca.eigenvalues, whitening_rank)[:width]
    whitened = normalize_rows(coordinates[:, :width] * scales)
    scatter = compute_within_scatter(whitened, labels, signed)[0]
    max_width = max(int(_MAX_RANK_FRACTION * n_distinct), _MIN_WIDTH)
    if max_width < len(scales):
        span = _select_span(whitened, labels, signed, max_width)
        whitening = np.linalg.inv(np.linalg.cholesky(span.T @ scatter @ span)).T
        metric_root = scales[:, None] * span @ whitening
        rotation, singular_values, _ = np.linalg.svd(metric_root, full_matrices=False)
        variances = singular_values**-2
    else:
        # The metric is S scatter^-1 S for the scales S. Its inverse has the same eigenvectors.
        variances, rotation = np.linalg.eigh(scatter / np.outer(scales, scales))
    projection = Projection("encoder", (rotation * variances**-0.5).astype(np.float32))
    return projection.prepend_pca(pca).matrix, projection.transform(coordinates)


def _select_span(points: NDArray, labels: NDArray, signed: bool, width: int) -> NDArray:
    """Return `width` orthonormal columns that span the cluster means and the most variance."""
    means = compute_centroids(points, labels, signed).astype(np.float64)
    points = points.astype(np.float64)
    scatter = points.T @ points + len(points) * means.T @ means
    return np.linalg.eigh(scatter)[1][:, -width:]


def fit_bases(points: NDArray, labels: NDArray, dimensions: Sequence[int]) -> list[NDArray]:
    """Return a basis of each cluster of `points`, of the given `dimensions`."""

    def fit_basis(cluster: tuple[NDArray, int]) -> NDArray:
        members, dimension = cluster
        return fit_robust_basis(points[members[:_MAX_BASIS_POINTS]], lambda *_: dimension)

    return parallel_map(fit_basis, list(zip(group_indices(labels), dimensions, strict=True)))


def estimate_bases(
    pca: PrincipalComponents,
    points: Matrix,
    coordinates: NDArray,
    projected: NDArray,
    labels: NDArray,
    support: NDArray,
) -> tuple[list[NDArray], list[NDArray]]:
    """Estimate the dimension and the basis of each cluster's subspace.

    Args:
        pca: The principal components of the points.
        points: Unit rows, shape (n, n_features).
        coordinates: The points in those components, shape (n, n_components).
        projected: The points after the encoder's projection, shape (n, width).
        labels: Shape (n,): each point's cluster index.
        support: Shape (n,): the number of distinct rows that each point counts as.

    Returns:
        The bases of `points`, each of shape (n_features, dimension); and those of `projected`,
        each of shape (width, dimension).
    """
    width = projected.shape[1]
    n_features = points.shape[1] if pca.is_lossless(width) else width
    choose_dimension = partial(_choose_dimension, n_features=n_features)

    def fit_cluster(members: NDArray) -> tuple[NDArray, NDArray]:
        members = members[:_MAX_BASIS_POINTS]
        member_coordinates = coordinates[members, :width]
        pca_basis = fit_robust_basis(member_coordinates, choose_dimension)
        projected_basis = fit_robust_basis(
            projected[members],
            lambda *spectrum: max(choose_dimension(*spectrum), pca_basis.shape[1]),
        )
        # With a dimension for nearly every member, the subspace would contain the members.
        max_dimension = max(int(_MAX_BASIS_FRACTION * support[members].sum()), 1)
        spanning_vectors = points[members].T @ (member_coordinates @ pca_basis).astype(np.float32)
        basis = np.linalg.qr(spanning_vectors.astype(np.float64))[0]
        signs = np.where(basis.sum(axis=0) < 0, -1, 1)
        return basis * signs, projected_basis[:, :max_dimension]

    bases, projected_bases = zip(*parallel_map(fit_cluster, group_indices(labels)), strict=True)
    sample = slice(_TRUNCATION_SAMPLE_SIZE)
    return list(bases), _truncate_bases(projected_bases, projected[sample], labels[sample])


def _choose_dimension(eigenvalues: NDArray, n_points: int, n_features: int) -> int:
    """Return the dimension at the eigengap, or else the one that explains enough variance."""
    if dimension := detect_dimension(eigenvalues, n_points, n_features):
        return dimension
    cumulative_variance = np.cumsum(eigenvalues[1:])
    required_variance = _EXPLAINED_FRACTION * cumulative_variance.max(initial=0)
    dimension = 2 + int(np.sum(cumulative_variance < required_variance))
    return max(min(dimension, _MAX_DIMENSION, len(eigenvalues), n_features - 1), 1)


def _truncate_bases(bases: Sequence[NDArray], points: NDArray, labels: NDArray) -> list[NDArray]:
    """Truncate any basis that fits other clusters' points better than their own bases do.

    A cluster that merely lacks a few features has an exact subspace of nearly all dimensions.
    Next to narrower subspaces, it would be the nearest to every new point.
    """
    explained = [np.cumsum(np.square(points @ np.float32(basis)), axis=1) for basis in bases]
    baseline = np.array([curve[:, -1] for curve in explained])[labels, np.arange(len(labels))]
    baseline = np.maximum(baseline, np.median(baseline) / 2)  # Any basis may fit an outlier.
    truncated = []
    for label, (basis, curve) in enumerate(zip(bases, explained, strict=True)):
        is_other = labels != label
        n_misassigned = (curve[is_other] > baseline[is_other, None] + 1e-4).sum(axis=0)
        dimension = np.sum(n_misassigned <= _MAX_MISASSIGNED_FRACTION * is_other.sum())
        truncated.append(basis[:, : max(dimension, 1)])
    return truncated


def _randomize_basis(basis: NDArray) -> NDArray:
    """Return a basis that depends only on the span of `basis`.

    The principal components of a small cluster may reveal its training rows.
    """
    random_vectors = np.random.default_rng(0).standard_normal(basis.shape)
    return np.linalg.qr(basis @ (basis.T @ random_vectors))[0]
