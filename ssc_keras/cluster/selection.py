"""Select the number of clusters, and then a partition, among the cuts of the dendrograms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.labels import compact_labels, compute_contingency, sum_by_label
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras._utils.threads import parallel_map
from ssc_keras.cluster.affinity import (
    find_components,
    propagate_labels,
    smooth_points,
    sum_edge_weights,
)
from ssc_keras.cluster.cut_statistics import (
    compute_agreements,
    compute_coverages,
    compute_silhouettes,
)
from ssc_keras.cluster.dendrograms import Dendrogram, build_paris_dendrogram, build_ward_dendrogram
from ssc_keras.cluster.graph import Graph
from ssc_keras.cluster.kmeans import assign_centroids, compute_centroids, refine_kmeans
from ssc_keras.cluster.scores import Coverage
from ssc_keras.cluster.spectral import MAX_EIGENVECTORS, cluster_spectral
from ssc_keras.preprocessing.projections import MAX_WIDTH

# The weights in the score of a count, fitted on resampled tasks (benchmarks/tasks.py).
_SILHOUETTE_WEIGHT = 0.9
_COUNT_PENALTY = 0.47  # At 1,000 nodes. Finer cuts of any graph have more surprise.
_COUNT_PENALTY_SLOPE = 0.11  # Per unit of log(nodes): more nodes support more clusters.
_NOISE_CONDUCTANCE_RATIO = 5  # A cluster of noise, relative to the median cluster,
_NOISE_EXPLAINED_RATIO = 0.9  # and to the median node.


@dataclass(frozen=True)
class Partition:
    """Labels for the nodes of a graph."""

    graph: Graph
    labels: NDArray
    agreement: float = 1.0
    """The mean purity between the two projections' partitions, from 0 to 1."""
    is_exact: bool = False
    """Whether the clusters are subspaces that the points lie on, or sets of duplicates."""
    is_paris_cut: bool = False
    """Whether it came from Paris linkage, and so is defined by the graph alone."""

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return int(self.labels.max()) + 1

    @property
    def coverage(self) -> Coverage:
        """The coverage on the reference graph. Its `score` ranks partitions."""
        return Coverage.from_labels(self.graph.reference, self.labels)


class Linkage(NamedTuple):
    """One dendrogram of groups of a graph's nodes."""

    graph: Graph
    leaves: NDArray
    """Each node's leaf."""
    sums: NDArray
    """Each leaf's sum of smoothed points."""
    dendrogram: Dendrogram
    embedding: NDArray | None = None
    """The smoothed points, if k-means is to refine its cuts."""

    def cut(self, n_clusters: int) -> Partition:
        """Cut the dendrogram, and refine the result point by point."""
        labels = self.dendrogram.cut(n_clusters)[self.leaves]
        if self.embedding is not None:
            labels = refine_kmeans(self.embedding, labels)
        labels = propagate_labels(self.graph.affinity, labels)
        return Partition(self.graph, labels, is_paris_cut=self.embedding is None)


def embed_points(graph: Graph) -> NDArray:
    """Return unit points among which a cluster is compact, even if it is a subspace.

    A subspace has no mean, but its points have large squared cosines with the same communities.
    """
    if graph.signed:
        return graph.points
    centroids = compute_centroids(graph.points, graph.communities, signed=False)
    features = np.square(graph.points @ centroids[:MAX_WIDTH].T)
    return normalize_rows(features - features.mean(axis=0))


def select_partition(
    graphs: Sequence[Graph], min_clusters: int, max_clusters: int, count_preference: float = 0.0
) -> Partition:
    """Return the best partition of one or two `graphs` of the same nodes, within the counts."""
    linkages = [linkage for pair in parallel_map(_build_linkages, graphs) for linkage in pair]
    # Each linkage is compared with its counterpart on the other graph, or else with the other one.
    pairs = [(0, 2), (1, 3)] if len(graphs) == 2 else [(0, 1)]
    n_clusters = min_clusters
    if min_clusters < max_clusters:
        # Parts that are disconnected in every graph are clusters, however small they are.
        n_components = min(find_components(graph.reference).max() + 1 for graph in graphs)
        first = max(min_clusters, 2, min(n_components, max_clusters))
        scores = score_counts([(linkages[i], linkages[j]) for i, j in pairs])
        scores += count_preference * np.log(np.arange(1, len(scores) + 1))
        if len(allowed := scores[first - 1 : max_clusters]):
            n_clusters = first + int(allowed.argmax())
    candidates = parallel_map(lambda linkage: linkage.cut(n_clusters), linkages)
    if len(graphs) == 1:
        (graph,) = graphs
        # Eigenvectors find subspaces under noise in which communities are no longer pure.
        if not graph.signed and n_clusters <= MAX_EIGENVECTORS:
            labels = cluster_spectral(graph.affinity, n_clusters, seed=0)
            candidates.append(Partition(graph, propagate_labels(graph.affinity, labels)))
        return select_best(candidates)

    def refine_on_other_graph(index: int) -> Partition:
        graph = graphs[1 - index // 2]
        labels = propagate_labels(graph.affinity, candidates[index].labels)
        return replace(candidates[index], graph=graph, labels=labels)

    crossed = parallel_map(refine_on_other_graph, range(len(candidates)))
    best = select_best([*candidates, *crossed])
    for linkage, candidate in zip(linkages, candidates, strict=True):
        if candidate is best:
            best = _reassign_noise_cluster(linkage.cut(n_clusters + 1), n_clusters) or best
    tables = (compute_contingency(candidates[i].labels, candidates[j].labels) for i, j in pairs)
    purities = [table.max(axis=axis).sum() / table.sum() for table in tables for axis in (0, 1)]
    return replace(best, agreement=float(np.mean(purities)))


def select_best(candidates: Sequence[Partition]) -> Partition:
    """Return the partition of highest score, among those that kept the most clusters."""
    return max(candidates, key=lambda partition: (partition.n_clusters, partition.coverage.score))


def score_counts(pairs: Sequence[tuple[Linkage, Linkage]]) -> NDArray:
    """Return the log score of each number of clusters: entry k is for k + 1 clusters.

    A count scores by its best cut: the surprise on the graph from before adaptation, the
    silhouette, and the agreement with the other linkage of its pair.
    """
    n_counts = max(linkage.dendrogram.n_leaves for pair in pairs for linkage in pair)

    def score_pair(pair: tuple[Linkage, Linkage]) -> NDArray:
        first, second = pair
        contingency = compute_contingency(first.leaves, second.leaves)
        agreements = compute_agreements(first.dendrogram, second.dendrogram, contingency)
        scores = np.full((2, n_counts), -np.inf)
        for row, (graph, leaves, sums, dendrogram, _) in zip(scores, pair, strict=True):
            surprises = compute_coverages(
                dendrogram, sum_edge_weights(graph.initial, leaves)
            ).surprise
            silhouettes = compute_silhouettes(dendrogram, sums, np.bincount(leaves))
            log_agreements = np.log(agreements[: len(surprises)])
            row[: len(surprises)] = (
                np.log(surprises) + _SILHOUETTE_WEIGHT * silhouettes + log_agreements
            )
        return scores

    n_nodes = min(len(pairs[0][0].leaves), 10_000)  # Keeps the penalty well above 0.
    penalty = _COUNT_PENALTY - _COUNT_PENALTY_SLOPE * np.log(n_nodes / 1000)
    best = np.vstack(parallel_map(score_pair, pairs)).max(axis=0)
    return best - penalty * np.log(np.arange(1, n_counts + 1))


def _reassign_noise_cluster(partition: Partition, n_clusters: int) -> Partition | None:
    """Return `n_clusters` by reassigning one extra cluster of noise, or None if there is none.

    The noisiest points of all classes, such as faces in deep shadow, are each other's neighbors.
    No merge undoes such a cluster. It is poorly explained and has outlying conductance.
    """
    graph, labels = partition.graph, partition.labels
    if partition.n_clusters != n_clusters + 1 or (explained := graph.coding.explained) is None:
        return None
    weights = sum_edge_weights(graph.affinity, labels)
    conductances = 1 - np.diag(weights) / np.maximum(weights.sum(axis=1), 1e-9)
    is_noise = labels == conductances.argmax()
    is_outlying = conductances.max() > _NOISE_CONDUCTANCE_RATIO * np.median(conductances)
    if not (
        is_outlying and explained[is_noise].mean() < _NOISE_EXPLAINED_RATIO * np.median(explained)
    ):
        return None
    strong_labels = compact_labels(labels[~is_noise])
    centroids = normalize_rows(sum_by_label(graph.points[~is_noise], strong_labels))
    labels = np.empty_like(labels)
    labels[~is_noise] = strong_labels
    labels[is_noise] = assign_centroids(graph.points[is_noise], centroids, graph.signed)[0]
    return Partition(graph, labels)


def _build_linkages(graph: Graph) -> tuple[Linkage, Linkage]:
    """Return a Paris and a Ward dendrogram of the graph's communities."""
    embedding, leaves = smooth_points(graph.affinity, embed_points(graph)), graph.communities
    sums = sum_by_label(embedding, leaves)
    paris = build_paris_dendrogram(sum_edge_weights(graph.affinity, leaves), normalize_rows(sums))
    ward = build_ward_dendrogram(sums, np.bincount(leaves))
    return Linkage(graph, leaves, sums, paris), Linkage(graph, leaves, sums, ward, embedding)
