"""The hierarchy: nested labellings, from two or three clusters down to the graph's communities."""

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.labels import compact_labels, compute_contingency, group_indices, sum_by_label
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras.cluster.affinity import sum_edge_weights
from ssc_keras.cluster.dendrograms import build_paris_dendrogram, build_ward_dendrogram
from ssc_keras.cluster.graph import Graph
from ssc_keras.cluster.kmeans import assign_centroids, compute_centroids
from ssc_keras.cluster.selection import Linkage, embed_points, score_counts
from ssc_keras.preprocessing.projections import Projection

MAX_LEVELS = 8
_MIN_COUNT_RATIO = 1.35  # Between neighboring levels. Closer ones would be near copies.
_MAX_COUNT_RATIO = 6  # A wider gap could hide the scale that a user wants.


class Hierarchy(NamedTuple):
    """Nested labellings of small groups of nodes, the leaves."""

    levels: NDArray
    """Shape (n_levels, n_leaves), coarse to fine."""
    leaf_labels: NDArray
    """Each leaf's cluster, from 0."""
    node_leaves: NDArray
    """Each node's leaf."""
    centroids: NDArray
    """The unit mean of each leaf in `projection`."""
    projection: Projection

    def assign_leaves(self, points: NDArray, labels: NDArray | None = None) -> NDArray:
        """Return the nearest leaf of each unit point, within its cluster if given `labels`."""
        projected, signed = self.projection.transform(points), self.projection.signed
        if labels is None:
            return assign_centroids(projected, self.centroids, signed)[0]
        return _assign_within(projected, labels, self.centroids, self.leaf_labels, signed)


def build_hierarchy(graph: Graph, labels: NDArray, sizes: NDArray, min_size: int) -> Hierarchy:
    """Return at most `MAX_LEVELS` levels, one of which is the partition `labels`.

    `sizes` is the number of rows that each node stands for. No other level has a cluster of
    under `min_size` rows.
    """
    leaves, leaf_labels, centroids = _find_leaves(graph, labels)
    levels = [leaf_labels]
    if labels.max() > 0:
        levels += _cut_levels(graph, leaves, leaf_labels, np.bincount(leaves, sizes), min_size)
    return Hierarchy(
        np.array(sorted(levels, key=np.max)), leaf_labels, leaves, centroids, graph.projection
    )


def renumber_levels(levels: NDArray, weights: NDArray) -> NDArray:
    """Number each level from 0, so that a cluster's largest part keeps its label one level down.

    The other parts take the next labels. `weights` has an entry for each column of `levels`.
    """
    renumbered = np.empty_like(levels)
    parents = np.zeros(levels.shape[1], int)
    for index, level in enumerate(levels):
        children = compact_labels(level)
        table = compute_contingency(parents, children, weights)
        keys = len(table) + np.arange(table.shape[1])
        keys[table.argmax(axis=1)] = np.arange(len(table))
        renumbered[index] = parents = compact_labels(keys)[children]
    return renumbered


def is_renumbered(levels: NDArray) -> bool:
    """Return whether each level counts from 0, and passes each label on to one of its parts."""
    if not all(np.array_equal(level, compact_labels(level)) for level in levels):
        return False
    return all((coarse == fine)[fine <= coarse.max()].all() for coarse, fine in pairwise(levels))


def count_level_clusters(levels: NDArray) -> list[int]:
    """Return the number of clusters in each level."""
    return [len(np.unique(level[level >= 0])) for level in levels]


def _find_leaves(graph: Graph, labels: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return each node's leaf, each leaf's label, and its unit centroid.

    A leaf is the majority of a community, or a cluster that has the majority in none. The other
    nodes join the nearest leaf of their cluster.
    """
    majority = compute_contingency(graph.communities, labels).argmax(axis=1)
    is_orphan = ~np.isin(np.arange(labels.max() + 1), majority)[labels]
    is_core = is_orphan | (labels == majority[graph.communities])
    leaves = np.where(is_orphan, len(majority) + labels, graph.communities)
    leaves[is_core] = compact_labels(leaves[is_core])
    leaf_labels = np.zeros(leaves[is_core].max() + 1, int)
    leaf_labels[leaves[is_core]] = labels[is_core]
    centroids = compute_centroids(graph.points[is_core], leaves[is_core], graph.signed)
    leaves[~is_core] = _assign_within(
        graph.points[~is_core], labels[~is_core], centroids, leaf_labels, graph.signed
    )
    return leaves, leaf_labels, centroids


def _assign_within(
    points: NDArray, labels: NDArray, centroids: NDArray, centroid_labels: NDArray, signed: bool
) -> NDArray:
    nearest = np.zeros(len(points), int)
    choices = group_indices(centroid_labels)
    for rows, allowed in zip(group_indices(labels, len(choices)), choices, strict=True):
        if len(rows):
            nearest[rows] = allowed[assign_centroids(points[rows], centroids[allowed], signed)[0]]
    return nearest


def _cut_levels(
    graph: Graph, leaves: NDArray, leaf_labels: NDArray, row_counts: NDArray, min_size: int
) -> list[NDArray]:
    """Return the other levels, as cuts of a dendrogram that passes through `leaf_labels`."""
    sizes = np.bincount(leaves)
    weights = sum_edge_weights(graph.affinity, leaves)
    # Smoothing the leaves' means costs far less than smoothing every point.
    means = normalize_rows(weights @ normalize_rows(sum_by_label(embed_points(graph), leaves)))
    sums = means * sizes[:, None]
    paris = Linkage(graph, leaves, sums, build_paris_dendrogram(weights, means, leaf_labels))
    ward = Linkage(graph, leaves, sums, build_ward_dendrogram(sums, sizes, leaf_labels))
    scores = score_counts([(paris, ward)])
    n_clusters = leaf_labels.max() + 1

    def cut_level(count: int) -> NDArray:
        # Few edges are left between whole clusters, so their distances are more informative.
        return (ward if count < n_clusters else paris).dendrogram.cut(count)

    def is_too_fine(count: int) -> bool:
        return bool(np.bincount(cut_level(count), row_counts).min() < min_size)

    max_count = bisect_left(range(1, len(sizes) + 1), True, key=is_too_fine)
    return [cut_level(count) for count in _select_counts(scores[:max_count], n_clusters)]


def _select_counts(scores: NDArray, n_clusters: int) -> list[int]:
    """Return the counts of the other levels: both ends of the range, then those of best score.

    A wide gap between two levels is filled first.
    """
    counts = np.arange(1, len(scores) + 1)
    is_allowed = counts > 1
    selected = [n_clusters]
    for step in range(MAX_LEVELS + 1):
        is_allowed &= np.abs(np.log(counts / selected[-1])) >= np.log(_MIN_COUNT_RATIO)
        ordered = np.sort(selected)
        ratios = ordered[1:] / ordered[:-1]
        if step < 2:
            is_preferred = counts == len(counts) if step else counts <= 3
        elif ratios.max(initial=1) > _MAX_COUNT_RATIO:
            position = np.log(counts / ordered[ratios.argmax()]) / np.log(ratios.max())
            is_preferred = (position > 1 / 3) & (position < 2 / 3)
        else:
            is_preferred = counts > 3
        if len(selected) < MAX_LEVELS and len(choices := counts[is_allowed & is_preferred]):
            selected.append(int(choices[scores[choices - 1].argmax()]))
    return selected[1:]
