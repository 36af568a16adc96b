"""Select the final partition. Subspaces, components and duplicates may override the search."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.threads import parallel_map, start_task
from ssc_keras.cluster.affinity import find_components
from ssc_keras.cluster.graph import NODES_PER_CLUSTER, Coder, Graph, find_local_communities
from ssc_keras.cluster.likelihood import compute_likelihood_ratio
from ssc_keras.cluster.refinement import merge_clusters, remove_small_clusters
from ssc_keras.cluster.repeated_nodes import separate_repeated_nodes
from ssc_keras.cluster.scores import Coverage
from ssc_keras.cluster.search import Search
from ssc_keras.cluster.selection import Partition
from ssc_keras.cluster.spectral import MAX_EIGENVECTORS, build_plain_affinity, cluster_spectral
from ssc_keras.cluster.subspaces import find_independent_subspaces, grow_subspaces
from ssc_keras.cluster.validity import (
    MIN_NODES,
    are_separated,
    has_modular_structure,
    has_wide_margin,
)
from ssc_keras.config import FitConfig
from ssc_keras.preprocessing.nodes import Nodes
from ssc_keras.preprocessing.sampling import PILOT_SIZE
from ssc_keras.preprocessing.screening import MIN_DUPLICATE_CLUSTER

_MIN_SUBSPACE_MODULARITY = 0.5  # Below this, the graph contradicts the subspaces.
_MIN_CLEAN_MODULARITY = 0.9  # Slices of one subspace stay below this.
_MIN_SUBSPACE_LIKELIHOOD_RATIO = 2.5  # In nats. Slices of one Gaussian stay below it.
_SEED_FACTORS = 1, 0.3  # Small seeds are pure where subspaces cross; large ones outweigh noise.


class Decision(NamedTuple):
    """The clusters of all nodes."""

    nodes: Nodes
    """As given, but perhaps with a larger pilot."""
    partition: Partition
    graphs: list[Graph]
    """Every graph of all nodes."""
    is_valid: bool
    """Whether the data has clusters at all."""

    @property
    def clarity(self) -> float:
        """0 for no clusters; up to 1 as fewer edges are cut and as the projections agree."""
        partition = self.partition
        if not self.is_valid or partition.n_clusters == 1:
            return 0.0
        if partition.is_exact:
            return 1.0
        coverage = Coverage.from_labels(partition.graph.affinity, partition.labels)
        return float(max(coverage.normalized_modularity * partition.agreement, 0.01))


def get_pilot_size(min_clusters: int) -> int:
    """Return the number of nodes on which the projection and `n_clusters` are selected."""
    return max(PILOT_SIZE, NODES_PER_CLUSTER * min_clusters)


def decide_clusters(
    search: Search, coder: Coder, nodes: Nodes, sizes: NDArray, config: FitConfig
) -> Decision:
    """Search for a partition and test it. `sizes` is the number of rows behind each node."""
    decision = _search_and_test(search, coder, nodes, config)
    # Very many small clusters leave too few nodes each in the pilot.
    needs_more = not decision.is_valid
    while nodes.pilot_size < len(nodes) and (needs_more or _is_saturated(decision, nodes)):
        nodes, needs_more = nodes.grow_pilot(4 * nodes.pilot_size), False
        decision = _search_and_test(search, coder, nodes, config)
    graph, labels = decision.partition.graph, decision.partition.labels
    if not decision.is_valid:
        labels = merge_clusters(graph, labels, config.min_clusters)
    # On a graph without communities, label propagation can leave all but a few nodes in one.
    node_counts = np.bincount(labels)
    is_collapsed = not decision.is_valid and node_counts.min() == 1 < node_counts.mean() / 10
    if config.spectral == "plain" or (is_collapsed and len(node_counts) <= MAX_EIGENVECTORS):
        affinity = build_plain_affinity(graph.coding.codes)
        labels = cluster_spectral(affinity, labels.max() + 1, config.seed)
    labels = separate_repeated_nodes(nodes, graph, labels, config)
    labels = remove_small_clusters(graph, labels, sizes, config.min_cluster_size or 1)
    return decision._replace(partition=replace(decision.partition, labels=labels))


def _is_saturated(decision: Decision, nodes: Nodes) -> bool:
    partition = decision.partition
    is_searched = decision.is_valid and not partition.is_exact
    return is_searched and get_pilot_size(partition.n_clusters) > nodes.pilot_size


def _search_and_test(search: Search, coder: Coder, nodes: Nodes, config: FitConfig) -> Decision:
    modularity_test = start_task(has_modular_structure, nodes)  # It needs no graph of the search.
    partition, pilot_graphs = search(coder, nodes, config)
    graph = partition.graph
    graphs = [other for other in pilot_graphs if len(other.points) == len(nodes)] or [graph]
    examined, labels = _recover_subspaces(nodes, pilot_graphs[0], partition, config)
    if labels is not None:
        labels = merge_clusters(graph, labels, config.max_clusters)
        return Decision(examined, Partition(graph, labels, is_exact=True), graphs, True)
    # The criterion prefers slices of a large cluster to tiny clusters, even disconnected ones.
    components = find_components(graph.affinity)
    n_components = components.max() + 1
    if n_components == partition.n_clusters:
        partition = replace(partition, labels=components)
    if modularity_test.result():
        return Decision(nodes, partition, graphs, True)
    if partition.coverage.is_uncut and n_components <= partition.n_clusters:
        if are_separated(nodes, partition.labels):
            return Decision(nodes, partition, graphs, True)
    elif are_separated(nodes, components):
        if config.min_clusters <= n_components <= config.max_clusters:
            partition = replace(partition, labels=components)
        return Decision(nodes, partition, graphs, True)
    halves = merge_clusters(graph, partition.labels, 2)
    if np.bincount(halves).min() >= MIN_NODES and has_wide_margin(nodes, halves):
        if config.min_clusters <= 2:
            partition = replace(partition, labels=halves)
        return Decision(nodes, partition, graphs, True)
    is_repeated = np.median(nodes.multiplicities) >= MIN_DUPLICATE_CLUSTER / 2
    if is_repeated and len(nodes) <= config.max_clusters:
        return Decision(nodes, Partition(graph, np.arange(len(nodes)), is_exact=True), graphs, True)
    return Decision(nodes, partition, graphs, False)


def _recover_subspaces(
    nodes: Nodes, graph: Graph, searched: Partition, config: FitConfig
) -> tuple[Nodes, NDArray | None]:
    """Return each node's subspace, or None unless there are two or more, and enough for `config`.

    All nodes are examined only if the pilot lies on subspaces. They are then the pilot of the
    nodes that are returned.
    """
    affinity, min_clusters = graph.affinity, config.min_clusters
    if affinity.shape[0] > nodes.pilot_size:
        affinity = affinity[: nodes.pilot_size][:, : nodes.pilot_size]

    def grow_from_communities(factor: float) -> NDArray | None:
        return grow_subspaces(nodes, find_local_communities(affinity, min_clusters, factor))

    independent = find_independent_subspaces(nodes)
    if independent is not None and nodes.pilot_size < len(nodes):
        nodes = nodes.grow_pilot(len(nodes))
        independent = find_independent_subspaces(nodes)
    if independent is not None and independent.max() + 1 >= min_clusters:
        return nodes, independent
    attempts = parallel_map(grow_from_communities, _SEED_FACTORS)
    labels = next((labels for labels in attempts if labels is not None), None)
    if labels is not None and nodes.pilot_size < len(nodes):
        nodes = nodes.grow_pilot(len(nodes))
        labels = grow_subspaces(nodes, labels)
    if labels is None or labels.max() + 1 < max(min_clusters, 2):
        return nodes, None
    # A few tight clusters span a subspace too, but the search finds the gaps between them.
    is_finer = searched.n_clusters > labels.max() + 1 and min_clusters < config.max_clusters
    if (
        is_finer
        and graph.signed
        and searched.coverage.normalized_modularity > _MIN_CLEAN_MODULARITY
    ):
        return nodes, None
    coverage = Coverage.from_labels(affinity, labels[: affinity.shape[0]])
    if coverage.is_uncut:
        return nodes, labels if are_separated(nodes, labels) else None
    is_likely = compute_likelihood_ratio(nodes, labels) > _MIN_SUBSPACE_LIKELIHOOD_RATIO
    is_modular = coverage.normalized_modularity > _MIN_SUBSPACE_MODULARITY
    return nodes, labels if is_likely and is_modular else None
