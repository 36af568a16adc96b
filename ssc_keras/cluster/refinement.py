"""Extend a partition from the pilot to all nodes, and reassign the points of removed clusters."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.labels import compact_labels, compute_contingency
from ssc_keras.cluster.affinity import propagate_labels, sum_edge_weights
from ssc_keras.cluster.dendrograms import build_paris_dendrogram
from ssc_keras.cluster.graph import Coder, CodingTask, Graph, encode_graph, find_local_communities
from ssc_keras.cluster.kmeans import assign_centroids, compute_centroids, refine_kmeans
from ssc_keras.cluster.neighbors import MAX_EXACT_ROWS, search_nearest
from ssc_keras.cluster.selection import Partition, select_best
from ssc_keras.config import FitConfig
from ssc_keras.preprocessing.nodes import Nodes

_MAX_SMALL_NODES = 900  # Above this, a node has its full number of neighbors.
_MIN_EXPLAINED = 0.6  # Points on curves and sheets, which a mean would misplace, exceed it.


def extend_partition(pilot: Partition, coder: Coder, nodes: Nodes, config: FitConfig) -> Partition:
    """Build one graph of all nodes in the pilot's projection, and propagate the labels along it.

    A node outside the pilot starts with the majority label of its nearest community.
    """
    source, pilot_size = pilot.graph, len(pilot.labels)
    if pilot_size == len(nodes):
        return pilot
    points = source.projection.transform(nodes.points)
    centroids = compute_centroids(source.points, source.communities, source.signed)
    nearest = assign_centroids(points[pilot_size:], centroids, source.signed)[0]
    majority = compute_contingency(source.communities, pilot.labels).argmax(axis=1)
    coding, affinity = encode_graph(coder, CodingTask(points, source.signed, nodes, config))
    communities = np.r_[source.communities, nearest]
    graph = Graph(source.projection, points, coding, affinity, affinity, affinity, communities)
    labels = propagate_labels(affinity, np.r_[pilot.labels, majority[nearest]])
    extended = replace(pilot, graph=graph, labels=labels)
    if not pilot.is_paris_cut or len(nodes) > MAX_EXACT_ROWS:
        return extended
    # With more rows, the graph may separate clusters that touched in the pilot.
    communities = find_local_communities(affinity, pilot.n_clusters)
    labels = propagate_labels(affinity, merge_clusters(graph, communities, pilot.n_clusters))
    return select_best([extended, replace(extended, labels=labels)])


def merge_clusters(graph: Graph, labels: NDArray, n_clusters: int) -> NDArray:
    """Merge the most strongly linked clusters until at most `n_clusters` remain."""
    labels = compact_labels(labels)
    centroids = compute_centroids(graph.points, labels, graph.signed)
    weights = sum_edge_weights(graph.affinity, labels)
    return build_paris_dendrogram(weights, centroids).cut(n_clusters)[labels]


def reassign_weak_nodes(partition: Partition) -> Partition:
    """In a small graph, give the nodes that their codes explain poorly to the nearest mean.

    Few noisy rows have few true neighbors, so a mean is better evidence than their edges.
    """
    graph, labels = partition.graph, partition.labels
    explained = graph.coding.explained
    if explained is None or not graph.signed or len(labels) > _MAX_SMALL_NODES:
        return partition
    return replace(
        partition, labels=refine_kmeans(graph.points, labels, explained < _MIN_EXPLAINED)
    )


def reassign_points(points: NDArray, labels: NDArray, is_moved: NDArray, signed: bool) -> NDArray:
    """Give each moved point the label of its nearest other point, and renumber the labels."""
    if not is_moved.any():
        return labels
    others = np.flatnonzero(~is_moved)[:MAX_EXACT_ROWS]
    nearest = search_nearest(points[is_moved], points[others], 1, signed).indices[:, 0]
    labels = labels.copy()
    labels[is_moved] = labels[others[nearest]]
    return compact_labels(labels)


def remove_small_clusters(graph: Graph, labels: NDArray, sizes: NDArray, min_size: int) -> NDArray:
    """Reassign the clusters whose node `sizes` sum to under `min_size`, the smallest first."""
    while labels.max() > 0 and (totals := np.bincount(labels, sizes)).min() < min_size:
        labels = reassign_points(graph.points, labels, labels == totals.argmin(), graph.signed)
    return labels
