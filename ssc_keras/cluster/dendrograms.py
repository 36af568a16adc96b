"""Agglomerative clustering of a graph's communities. Matrices are dense in the communities."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.jit import compile_kernel
from ssc_keras._utils.labels import compact_labels

_PRIOR_WEIGHT = 0.01  # A small fraction of one edge.
_PRIOR_SHARPNESS = 10  # Gives nearly all of that weight to the few most similar leaves.


class Dendrogram(NamedTuple):
    """A sequence of merges of leaves."""

    merges: NDArray
    """Shape (n_leaves - 1, 2): a leaf of the cluster that is kept, and of the one that joins it."""

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return len(self.merges) + 1

    def cut(self, n_clusters: int) -> NDArray:
        """Return each leaf's label among `n_clusters`, or among the leaves if there are fewer."""
        parents = np.arange(self.n_leaves)
        kept, removed = self.merges[: max(self.n_leaves - n_clusters, 0)].T
        parents[removed] = kept
        for _ in range(self.n_leaves.bit_length()):  # Pointer jumping doubles the path each time.
            parents = parents[parents]
        return compact_labels(parents)


def build_paris_dendrogram(
    weights: NDArray, centroids: NDArray, groups: NDArray | None = None
) -> Dendrogram:
    """Merge the clusters with the most edge weight for their volumes (Bonald et al. 2018).

    This follows curves and sheets.

    Args:
        weights: The edge weight between each pair of leaves, shape (m, m).
        centroids: Unit rows, shape (m, d). Their similarity links disconnected leaves.
        groups: A label for each leaf. No merge joins two groups until each is one cluster.
    """
    prior = np.exp(_PRIOR_SHARPNESS * np.square(np.maximum(centroids @ centroids.T, 0)))
    np.fill_diagonal(prior, 0)
    prior *= _PRIOR_WEIGHT / np.maximum(prior.sum(axis=1, keepdims=True), 1)
    weights = weights + prior + prior.T
    return _merge_nearest_clusters(
        weights, weights.sum(axis=1) + _PRIOR_WEIGHT, groups, use_ward=False
    )


def build_ward_dendrogram(
    sums: NDArray, sizes: NDArray, groups: NDArray | None = None
) -> Dendrogram:
    """Merge the clusters whose union adds least to the within-cluster variance (Ward 1963).

    Args:
        sums: The sum of each leaf's points, shape (m, d).
        sizes: The number of points in each leaf, shape (m,).
        groups: As for `build_paris_dendrogram`.
    """
    sums = sums.astype(np.float64)
    return _merge_nearest_clusters(sums @ sums.T, sizes.astype(np.float64), groups, use_ward=True)


def _merge_nearest_clusters(
    matrix: NDArray, sizes: NDArray, groups: NDArray | None, use_ward: bool
) -> Dendrogram:
    n_leaves = len(sizes)
    merges = np.zeros((n_leaves - 1, 2), np.int64)
    groups = np.zeros(n_leaves, np.int64) if groups is None else compact_labels(groups)
    state = np.ones(n_leaves, bool), np.zeros(n_leaves, np.int64), np.zeros(n_leaves)
    n_within = n_leaves - groups.max() - 1
    _run_merges(
        matrix, matrix.diagonal().copy(), sizes, groups, use_ward, *state, merges[:n_within]
    )
    _run_merges(
        matrix, matrix.diagonal().copy(), sizes, 0 * groups, use_ward, *state, merges[n_within:]
    )
    return Dendrogram(merges)


@compile_kernel
def _run_merges(
    matrix: NDArray,
    diagonal: NDArray,
    sizes: NDArray,
    groups: NDArray,
    use_ward: bool,
    is_active: NDArray,
    nearest: NDArray,
    costs: NDArray,
    merges: NDArray,
) -> None:
    """Fill `merges`, updating `matrix` and `sizes`, which are both additive under a merge.

    Under both linkages a union is no nearer than its parts were. So only the clusters whose
    nearest neighbor took part in a merge must search again.
    """
    n_leaves = len(sizes)
    kept = removed = -1
    for step in range(len(merges)):
        cheapest = -1
        for i in range(n_leaves):
            if not is_active[i]:
                continue
            if step == 0 or i == kept or nearest[i] == kept or nearest[i] == removed:
                costs[i] = np.inf
                for j in range(n_leaves):
                    if is_active[j] and j != i and groups[j] == groups[i]:
                        if use_ward:
                            union = diagonal[i] + diagonal[j] + 2 * matrix[i, j]
                            cost = diagonal[i] / sizes[i] + diagonal[j] / sizes[j]
                            cost -= union / (sizes[i] + sizes[j])
                        else:
                            cost = -matrix[i, j] / (sizes[i] * sizes[j])
                        if cost < costs[i]:
                            costs[i], nearest[i] = cost, j
            if cheapest < 0 or costs[i] < costs[cheapest]:
                cheapest = i
        kept, removed = cheapest, nearest[cheapest]
        merges[step, 0], merges[step, 1] = kept, removed
        is_active[removed] = False
        diagonal[kept] += diagonal[removed] + 2 * matrix[kept, removed]
        sizes[kept] += sizes[removed]
        for j in range(n_leaves):
            matrix[j, kept] = matrix[kept, j] = matrix[kept, j] + matrix[removed, j]
        matrix[kept, kept] = diagonal[kept]
