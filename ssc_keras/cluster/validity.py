"""Cluster validity tests, against a single-Gaussian null model with the data's covariance.

Any graph can be cut, and cheaply in few dimensions, so a good cut alone proves nothing.
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from ssc_keras._utils.labels import compact_labels
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras._utils.threads import parallel_map
from ssc_keras.cluster.affinity import build_affinity
from ssc_keras.cluster.communities import find_communities
from ssc_keras.cluster.graph import choose_n_neighbors
from ssc_keras.cluster.kmeans import compute_means
from ssc_keras.cluster.likelihood import compute_likelihood_ratio
from ssc_keras.cluster.scores import Coverage
from ssc_keras.coders import local_omp
from ssc_keras.preprocessing.nodes import Nodes
from ssc_keras.preprocessing.pca import compute_principal_components
from ssc_keras.preprocessing.projections import detect_signed

_WIDTH = 30  # Principal components. Weaker ones add more noise than structure.
_MIN_MODULARITY_GAP = 0.07  # Continuous noise of eight distributions stayed below it.
_RESOLUTIONS = 1.0, 0.4  # Two or three clusters stand out only at the lower one.
_QUICK_SAMPLE_SIZES = 200, 800  # Most data passes on this many nodes, even with a stricter limit.
MIN_NODES = 20  # With fewer, the gap is mostly sampling noise.
_CLEAR_LIKELIHOOD_RATIO = 1.5  # In nats. Chance gaps in noise reach about 1,
_MIN_MARGIN = 2.5  # and are narrower than this many standard deviations.
_NULL_POINTS = 800  # Small samples draw the null model until they have this many points.


def has_modular_structure(nodes: Nodes) -> bool:
    """Return whether the pilot's graph is more modular than that of the null model."""
    if nodes.pilot_size < MIN_NODES:
        return False
    for size in _QUICK_SAMPLE_SIZES:
        if 2 * size < nodes.pilot_size:
            gap = compute_modularity_gap(_get_centered_points(nodes, size), signed=True)
            if gap > 1.5 * _MIN_MODULARITY_GAP:
                return True
    points = _get_centered_points(nodes, nodes.pilot_size)
    if compute_modularity_gap(points, True, _RESOLUTIONS) > _MIN_MODULARITY_GAP:
        return True
    is_symmetric = not detect_signed(normalize_rows(nodes.coordinates[:, :_WIDTH]))
    return is_symmetric and compute_modularity_gap(points, signed=False) > _MIN_MODULARITY_GAP


def are_separated(nodes: Nodes, labels: NDArray) -> bool:
    """Return whether groups that almost no edge joins also have a high likelihood ratio.

    Modularity misses two or three clean clusters, and clusters in very few dimensions. There, a
    chance gap can disconnect noise, so a small ratio counts only together with a wide margin.
    """
    labels = compact_labels(labels[: nodes.pilot_size])
    if labels.max() == 0:
        return False
    is_clear = compute_likelihood_ratio(nodes, labels) > _CLEAR_LIKELIHOOD_RATIO
    return is_clear or has_wide_margin(nodes, labels)


def has_wide_margin(nodes: Nodes, labels: NDArray) -> bool:
    """Return whether two or more groups are far apart, and likelier than the null model."""
    labels = compact_labels(labels[: nodes.pilot_size])
    if labels.max() == 0 or _compute_margin(nodes.coordinates[:, :_WIDTH], labels) <= _MIN_MARGIN:
        return False
    return compute_likelihood_ratio(nodes, labels) > 0


def compute_modularity_gap(
    points: NDArray, signed: bool, resolutions: tuple[float, ...] = (1.0,)
) -> float:
    """Return the modularity of `points` minus that of random data of equal covariance.

    The null value is the mean plus one standard deviation over a few draws. The columns of
    `points` must be orthogonal, as principal coordinates are. The largest gap over `resolutions`
    is returned.
    """
    if points.shape[1] == 0:
        return 0.0

    def compute_modularities(seed: int) -> list[float]:
        sample = points
        if seed:
            noise = np.random.default_rng(seed).standard_normal(points.shape)
            basis = np.linalg.qr(noise - noise.mean(axis=0))[0]
            sample = basis * np.linalg.norm(points, axis=0)
        n_neighbors = choose_n_neighbors(len(sample))
        coding = local_omp(normalize_rows(sample), n_neighbors=n_neighbors, signed=signed)
        affinity = build_affinity(coding.codes)
        modularities = []
        for resolution in resolutions:
            coverage = Coverage.from_labels(affinity, find_communities(affinity, resolution))
            modularities.append(coverage.actual - resolution * coverage.expected)
        return modularities

    n_draws = min(-(-_NULL_POINTS // len(points)), 10)
    actual, *null = parallel_map(compute_modularities, range(1 + n_draws))
    return float(np.max(actual - np.mean(null, axis=0) - np.std(null, axis=0)))


def _compute_margin(points: NDArray, labels: NDArray) -> float:
    """Return the gap between the largest cluster and its nearest, in standard deviations."""
    means = compute_means(points, labels, signed=True)[0]
    largest = np.bincount(labels).argmax()
    nearest = np.argsort(np.linalg.norm(means - means[largest], axis=1), kind="stable")[1]
    positions = points @ (means[nearest] - means[largest])
    left, right = positions[labels == largest], positions[labels == nearest]
    gap = np.quantile(right, 0.05) - np.quantile(left, 0.95)
    return float(gap / (max(left.std(), right.std()) + 1e-30))


def _get_centered_points(nodes: Nodes, size: int) -> NDArray:
    """Return the first `size` nodes on their centered principal components.

    Dense features first get normal marginals. Skewed noise would otherwise form one cluster for
    each feature: the rows in which it is large.
    """
    points = nodes.points[:size]
    if sp.issparse(points):
        points = nodes.coordinates[:size]
    else:
        scores = ndtri(np.arange(2 * size + 1) / (2 * size + 2)).astype(np.float32)
        ranks = (2 * rankdata(points.T, axis=1)).astype(np.intp).T  # Ties give half ranks.
        points = scores[ranks] * points.std(axis=0)
    points = points - points.mean(axis=0)
    return points @ compute_principal_components(points, min(_WIDTH, size - 1))[1]
