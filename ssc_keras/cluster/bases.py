"""Estimate the dimension and a basis of the subspace that a set of points lies near."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ssc_keras.preprocessing.pca import compute_principal_components

_MIN_EIGENVALUE_DROP = 4  # The ratio of successive eigenvalues that marks the end of the signal.
_EIGENVALUE_FLOOR = 1e-4  # Relative to the largest. Drops below it are not resolved.


def fit_robust_basis(points: NDArray, get_dimension: Callable[[NDArray, int], int]) -> NDArray:
    """Return leading principal components, refitted without any point that carries one alone.

    `get_dimension` takes the eigenvalues and the number of points.
    """
    for _ in range(3):
        eigenvalues, components = compute_principal_components(points, points.shape[1])
        dimension = min(get_dimension(eigenvalues, len(points)), len(eigenvalues))
        leverages = np.square(points @ components[:, :dimension]) @ (1 / eigenvalues[:dimension])
        # With under two points per dimension, inliers may reach a leverage of 1 too.
        is_inlier = leverages < min(0.25 + 4 * dimension / len(points), 0.99)
        if is_inlier.all() or len(points) <= 2 * dimension:
            break
        points = points[is_inlier]
    return components[:, :dimension]


def detect_dimension(eigenvalues: NDArray, n_points: int, n_features: int) -> int:
    """Return where a descending spectrum drops to zero or to white noise, or 0 if it does not."""
    max_rank = min(n_points, n_features)
    if len(eigenvalues) <= max_rank / 2:
        return len(eigenvalues)
    padded = np.pad(eigenvalues, (0, max_rank - len(eigenvalues)))
    ranks = np.arange(1, max_rank)
    tails = np.cumsum(padded[::-1])[::-1][1:]
    # The Marchenko-Pastur edge: the largest eigenvalue of white noise with this total variance.
    edges = tails * ((n_points - ranks) ** -0.5 + (n_features - ranks) ** -0.5) ** 2
    floor = _EIGENVALUE_FLOOR * padded[0]
    drops = (padded[:-1] + floor) / (padded[1:] + floor) * (padded[1:] <= 2 * edges + floor)
    drops[(ranks > 0.75 * max_rank) & (tails > floor)] = 0  # The last eigenvalues of noise fall.
    return int(drops.argmax()) + 1 if drops.max(initial=0) > _MIN_EIGENVALUE_DROP else 0
