"""The searches that the methods use: from the nodes to a partition of all of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ssc_keras._utils.linalg import normalize_rows
from ssc_keras._utils.threads import parallel_map
from ssc_keras.cluster.affinity import propagate_labels
from ssc_keras.cluster.graph import (
    Coder,
    CodingTask,
    Graph,
    build_adapted_graphs,
    build_graph,
    encode_local_omp,
)
from ssc_keras.cluster.likelihood import compute_likelihood_ratio
from ssc_keras.cluster.refinement import extend_partition, merge_clusters, reassign_weak_nodes
from ssc_keras.cluster.selection import Partition, select_best, select_partition
from ssc_keras.cluster.spectral import MAX_EIGENVECTORS, cluster_spectral
from ssc_keras.config import FitConfig
from ssc_keras.preprocessing.nodes import Nodes
from ssc_keras.preprocessing.projections import Projection

_EXTRA_EIGENVECTORS = 0, 3, 10  # An elongated cluster may need two, so oversegment and merge.
_N_MOTION_RANKS = 10
_MIN_FLAT_SPECTRUM_RATIO = 0.02


class SearchResult(NamedTuple):
    """A partition of all nodes, and what it was selected from."""

    partition: Partition
    pilot_graphs: list[Graph]


type Search = Callable[[Coder, Nodes, FitConfig], SearchResult]


def search_adapted(coder: Coder, nodes: Nodes, config: FitConfig) -> SearchResult:
    """Select a projection and a partition on the pilot, and extend them. For local coders."""
    graphs = build_adapted_graphs(coder, nodes, config)
    counts = config.min_clusters, config.max_clusters
    if graphs[0].signed:
        pilot = select_partition(graphs, *counts, config.count_preference)
    else:  # Graphs with and without signs cannot be compared, but their clusters' likelihoods can.
        candidates = parallel_map(lambda graph: select_partition([graph], *counts), graphs)
        pilot = max(
            candidates, key=lambda candidate: compute_likelihood_ratio(nodes, candidate.labels)
        )
    return SearchResult(extend_partition(reassign_weak_nodes(pilot), coder, nodes, config), graphs)


def search_unadapted(coder: Coder, nodes: Nodes, config: FitConfig) -> SearchResult:
    """Cut the coder's one graph of the rows as they are. For a user's coder."""
    graph = _build_unadapted_graph(coder, nodes, config)
    best = select_partition([graph], config.min_clusters, config.max_clusters)
    return SearchResult(best, [graph])


def search_with_reference(coder: Coder, nodes: Nodes, config: FitConfig) -> SearchResult:
    """Cut the coder's graph, and let the default method's graph refine and rank the cuts.

    This is for coders over all points, whose cheapest cut often follows what all clusters share,
    such as lighting or slant.
    """
    default, pilot_graphs = search_adapted(encode_local_omp, nodes, config)
    reference, n_clusters = default.graph, default.n_clusters
    graph = _build_unadapted_graph(coder, nodes, replace(config, n_clusters=n_clusters))
    counts = [n_clusters + extra for extra in _EXTRA_EIGENVECTORS]
    candidates = parallel_map(
        lambda count: cluster_spectral(graph.affinity, count, config.seed),
        [count for count in counts if count <= min(MAX_EIGENVECTORS, len(nodes))],
    )
    candidates.append(select_partition([graph], n_clusters, n_clusters).labels)
    merged = (merge_clusters(reference, labels, n_clusters) for labels in candidates)
    best = select_best(
        [Partition(reference, propagate_labels(reference.affinity, labels)) for labels in merged]
    )
    return SearchResult(Partition(graph, best.labels), pilot_graphs)


def search_motion(coder: Coder, nodes: Nodes, config: FitConfig) -> SearchResult:
    """Try spectral clustering at several ranks. A rigid motion spans one to four dimensions."""
    nodes = nodes.grow_pilot(len(nodes))
    eigenvalues = nodes.pca.eigenvalues
    # Beyond the constant and a line, blobs have a flat spectrum; that of trajectories falls fast.
    tail = eigenvalues[2:]
    has_blobs = len(tail) == 0 or np.median(tail) > _MIN_FLAT_SPECTRUM_RATIO * tail[0]
    default, n_clusters = None, config.min_clusters
    if has_blobs or n_clusters < config.max_clusters:
        default = search_adapted(encode_local_omp, nodes, config)
        n_clusters = default.partition.n_clusters
    ranks = np.round(np.linspace(n_clusters, 4 * n_clusters, _N_MOTION_RANKS) + 1).astype(int)

    def cluster_at_rank(rank: int) -> Partition:
        scales = np.sqrt(eigenvalues[rank - 1] / eigenvalues[:rank]).astype(np.float32)
        projection = Projection(f"{rank} whitened components", np.diag(scales))
        task = CodingTask(projection.transform(nodes.coordinates), False, nodes, config)
        graph = build_graph(coder, task, projection.prepend_pca(nodes.pca))
        return Partition(graph, cluster_spectral(graph.affinity, n_clusters, config.seed))

    candidates = parallel_map(
        cluster_at_rank, np.unique(ranks.clip(max=len(eigenvalues)))[::-1].tolist()
    )
    # Moving bodies are too unequal in size for the usual criterion.
    best = max(
        candidates,
        key=lambda partition: (partition.n_clusters, partition.coverage.normalized_modularity),
    )
    # Compact groups on one line are one affine subspace, which only the default graph separates.
    if default and has_blobs and default.partition.coverage.is_uncut and not best.coverage.is_uncut:
        return default
    return SearchResult(best, [best.graph])


def _build_unadapted_graph(coder: Coder, nodes: Nodes, config: FitConfig) -> Graph:
    nodes = nodes.grow_pilot(len(nodes))
    projection = Projection("the rows as they are", nodes.pca.components)
    task = CodingTask(normalize_rows(nodes.coordinates), False, nodes, config)
    return build_graph(coder, task, projection)
