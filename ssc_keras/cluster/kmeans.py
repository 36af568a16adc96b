"""Spherical k-means. Unless `signed`, y and -y are the same point, and centroids are lines."""

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.blocks import iter_row_blocks
from ssc_keras._utils.labels import sum_by_label
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras._utils.threads import parallel_map

_MAX_ITERATIONS = 4  # Ten give the same accuracy.


def assign_centroids(points: NDArray, centroids: NDArray, signed: bool) -> tuple[NDArray, NDArray]:
    """Return each point's nearest unit centroid, and the sign that aligns the point with it."""
    labels = np.empty(len(points), np.intp)
    signs = np.ones(len(points), np.float32)

    def assign_block(rows: slice) -> None:
        cosines = points[rows] @ centroids.T
        labels[rows] = (cosines if signed else np.abs(cosines)).argmax(axis=1)
        if not signed:
            signs[rows] = np.sign(cosines[np.arange(len(cosines)), labels[rows]])

    parallel_map(assign_block, list(iter_row_blocks(len(points), 4 * len(centroids))))
    return labels, signs


def update_centroids(
    points: NDArray, centroids: NDArray, signed: bool, n_iterations: int = _MAX_ITERATIONS
) -> NDArray:
    """Run Lloyd's iteration from the unit `centroids`. An empty cluster keeps its centroid."""
    for _ in range(n_iterations):
        labels, signs = assign_centroids(points, centroids, signed)
        sums = sum_by_label(points, labels, len(centroids), signs)
        centroids = np.where(sums.any(axis=1, keepdims=True), normalize_rows(sums), centroids)
    return centroids


def refine_kmeans(points: NDArray, labels: NDArray, is_free: NDArray | bool = True) -> NDArray:
    """Refine the `labels` of signed points by spherical k-means, stopping before a cluster empties.

    Only the points in the mask `is_free` may move.
    """
    for _ in range(_MAX_ITERATIONS):
        updated = assign_centroids(points, normalize_rows(sum_by_label(points, labels)), True)[0]
        updated = np.where(is_free, updated, labels)
        if np.count_nonzero(np.bincount(updated)) <= labels.max() or (updated == labels).all():
            break
        labels = updated
    return labels


def compute_means(points: NDArray, labels: NDArray, signed: bool) -> tuple[NDArray, NDArray]:
    """Return each cluster's mean, and the sign with which each point entered it.

    Unless `signed`, points are first aligned with one member of their cluster.
    """
    sizes = np.bincount(labels)
    signs = np.ones(len(points), np.float32)
    if not signed:
        members = np.zeros(len(sizes), int)
        members[labels] = np.arange(len(labels))
        for rows in iter_row_blocks(len(points), 8 * points.shape[1]):
            signs[rows] = np.sign(np.vecdot(points[rows], points[members[labels[rows]]]))
    weights = (signs / sizes[labels]).astype(np.float32)
    return sum_by_label(points, labels, len(sizes), weights), signs


def compute_centroids(points: NDArray, labels: NDArray, signed: bool) -> NDArray:
    """Return each cluster's mean, as in `compute_means`, scaled to unit norm."""
    return normalize_rows(compute_means(points, labels, signed)[0])
