"""Recover a union of subspaces directly, where the points lie on one up to white noise.

Unlike a cut of a graph, this does not depend on the sizes of the clusters or on their angles.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ssc_keras._utils.blocks import build_csr, iter_row_blocks
from ssc_keras._utils.labels import compact_labels, group_indices
from ssc_keras._utils.linalg import matmul
from ssc_keras.cluster.affinity import find_components
from ssc_keras.cluster.bases import detect_dimension, fit_robust_basis
from ssc_keras.cluster.communities import find_communities
from ssc_keras.cluster.neighbors import search_nearest
from ssc_keras.preprocessing.nodes import Nodes

_MAX_FITTED_POINTS = 300  # They determine a basis as well as more would.
_MIN_POINTS = 5  # Of a seed or a cluster.
_MAX_FAILURES = 4  # Seeds that may fail to grow, beyond one for each that has grown.
_MIN_COVERED_FRACTION = 0.9  # Cells of a continuum look like subspaces too, but they overlap.
_REMAINDER_RESOLUTIONS = 0.2, 0.35  # Fine seeds are purer; coarse ones keep ten points together.
_MAX_RESIDUAL_RATIO = 3  # A member's squared residual, relative to the median.


class _Assignment(NamedTuple):
    labels: NDArray
    """Each point's nearest subspace."""
    residuals: NDArray
    """Its squared distance from that subspace."""
    n_memberships: NDArray
    """The number of subspaces that it lies on."""


def find_independent_subspaces(nodes: Nodes) -> NDArray | None:
    """Return the finest split of the pilot into noiseless independent subspaces, if there is one.

    Whitening makes independent subspaces orthogonal, so a group grows by every point that is not
    orthogonal to it. It needs more points than dimensions, or it is independent by accident.
    """
    if not nodes.pca.is_lossless():
        return None
    coordinates, eigenvalues = nodes.coordinates, nodes.pca.eigenvalues
    multiplicities = nodes.multiplicities
    metric = (1 / eigenvalues).astype(np.float32)
    blocks = iter_row_blocks(len(coordinates), 8 * len(metric))
    leverages = np.concatenate([np.square(coordinates[rows]) @ metric for rows in blocks])
    rounding = min(1e-5 * np.sqrt(eigenvalues[0] / eigenvalues[-1]), 1e-3) * np.sqrt(leverages)
    rng = np.random.default_rng(0)
    labels = np.full(len(coordinates), -1)
    while len(unassigned := np.flatnonzero(labels < 0)):
        members = frontier = unassigned[:1]
        while len(frontier):
            # Random combinations stand for the whole frontier. They are scaled by their expected
            # norm, since one that nearly cancels is mostly rounding error.
            probes = rng.standard_normal((4, len(frontier)), np.float32) @ coordinates[frontier]
            probes *= metric / np.sqrt(leverages[frontier].sum())
            is_reached = np.abs(coordinates @ probes.T).max(axis=1) > rounding
            is_reached[members] = False
            frontier = np.flatnonzero(is_reached)
            members = np.r_[members, frontier]
            if (dimension := leverages[members].sum()) > len(eigenvalues) - 0.5:
                return None  # Leverages sum to the rank, so this group spans everything.
        if multiplicities[members].sum() < dimension + 1.5 or (labels[members] >= 0).any():
            return None
        labels[members] = labels.max() + 1
    # With more features than points, every point is independent, and so are its duplicates.
    is_line = np.bincount(labels, leverages) < 1.5
    return labels if labels.max() > 0 and is_line.mean() < _MIN_COVERED_FRACTION else None


def grow_subspaces(nodes: Nodes, seeds: NDArray) -> NDArray | None:
    """Return each pilot node's subspace if nearly all lie on exactly one, and otherwise None.

    `seeds` labels small groups among the first nodes, each of which may lie in one subspace.
    """
    points = nodes.coordinates
    # A seed may grow into part of a subspace, or into a larger space that contains one. The second
    # pass starts from the points that are nearest to each, and corrects both.
    for may_mix in (True, False):
        seeds, residuals, n_memberships = _assign_subspaces(points, seeds, may_mix)
        is_member = n_memberships >= 1 if may_mix else n_memberships == 1
        is_covered = np.mean(is_member) >= _MIN_COVERED_FRACTION
        if not is_covered or np.median(residuals) > 1 / _MAX_RESIDUAL_RATIO:
            return None  # In the second case, any unit point would pass for a member.
    # Points far from all of them may be a subspace that is too thinly sampled to detect.
    threshold = _compute_threshold(np.median(residuals), _MAX_RESIDUAL_RATIO**2)
    remote = np.flatnonzero((n_memberships == 0) & (residuals > threshold))
    if len(remote) > 1:
        components = find_components(_build_subgraph(points, remote))
        is_cluster = np.bincount(components, nodes.multiplicities[remote]) >= _MIN_POINTS
        seeds[remote] = np.where(
            is_cluster[components], seeds.max() + 1 + components, seeds[remote]
        )
    return compact_labels(seeds)


def _build_subgraph(points: NDArray, members: NDArray) -> sp.csr_array:
    """Return the edges among `members` in the nearest-neighbor graph of all `points`."""
    nearest = search_nearest(points[members], points, min(_MIN_POINTS + 1, len(points)))
    edges = build_csr(nearest.indices, nearest.scores, len(points))[:, members]
    return edges + edges.T


def _assign_subspaces(points: NDArray, seeds: NDArray, may_mix: bool) -> _Assignment:
    """Grow each seed, largest first, into its whole subspace. Real data fails after a few.

    With `may_mix`, small subspaces next to large ones may share a seed, so they are seeded again.
    """
    labels = np.full(len(points), -1)
    min_residuals = np.full(len(points), np.inf)
    n_memberships = np.zeros(len(points), int)
    squared_norms = np.vecdot(points, points)
    queue, n_queued = sorted(group_indices(seeds), key=len), len(points)
    n_subspaces = n_failures = 0
    while n_failures < _MAX_FAILURES + n_subspaces:
        is_free = n_memberships == 0
        if len(free := np.flatnonzero(is_free)) < _MIN_POINTS:
            break
        is_remainder = may_mix and len(free) < n_queued / 10
        if is_remainder or (not queue and len(free) < n_queued):
            subgraph = _build_subgraph(points, free)
            queue, n_queued = [], len(free)
            for resolution in _REMAINDER_RESOLUTIONS:
                groups = group_indices(find_communities(subgraph, resolution))
                queue += [free[group] for group in sorted(groups, key=len)]
        if not queue:
            break
        seed = queue.pop()
        if is_free[seed].sum() < max(len(seed) / 2, _MIN_POINTS):
            continue
        if (grown := _grow_subspace(points, squared_norms, seed[is_free[seed]], is_free)) is None:
            n_failures += 1
            continue
        residuals, is_member = grown
        labels[residuals < min_residuals] = n_subspaces
        min_residuals = np.minimum(min_residuals, residuals)
        n_memberships += is_member
        n_subspaces += 1
    return _Assignment(labels, min_residuals, n_memberships)


def _grow_subspace(
    points: NDArray, squared_norms: NDArray, members: NDArray, is_free: NDArray
) -> tuple[NDArray, NDArray] | None:
    """Return all points' squared residuals to the subspace of `members`, and its inlier mask."""
    n_features, previous_size = points.shape[1], 0
    while len(members) > 1.2 * previous_size:
        previous_size, fitted = len(members), points[members[:_MAX_FITTED_POINTS]]
        basis = fit_robust_basis(fitted, lambda values, n: detect_dimension(values, n, n_features))
        if not 0 < (dimension := basis.shape[1]) < min(len(fitted) / 2, n_features):
            return None
        projected = matmul(points, basis)
        residuals = np.maximum(squared_norms - np.einsum("nd,nd->n", projected, projected), 1e-6)
        # The basis absorbed some noise of the fitted points, so other points lie farther from it.
        noise = np.median(residuals[members]) * (1 + 2 * dimension / (len(fitted) - dimension))
        is_member = residuals < _compute_threshold(noise, _MAX_RESIDUAL_RATIO)
        members = np.flatnonzero(is_member & is_free)
    return residuals, is_member


def _compute_threshold(noise: float, ratio: float) -> float:
    """Return `ratio` times the noise, or less where that would approach the whole point."""
    return min(ratio * noise, np.sqrt(noise))
