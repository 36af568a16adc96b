"""Label the batch of an update: previous clusters stay as they are, and new groups are added.

The graph's nodes are the reservoir's rows, whose labels are known, and the batch's rows, which are
free. Every group that drift detection reports is added. The earlier rows, which drift detection
lacks, reveal further and smaller groups: regions of the graph with novel rows of the batch and
almost no earlier rows. A region must also be distinct from them: a new variant of a cluster, such
as another writer's digits, is not a new group. The partition of the graph may be finer than the
model, so it adds no cluster by itself.
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtr

from ssc_keras._utils.labels import compact_labels, compute_contingency
from ssc_keras.cluster.refinement import reassign_points
from ssc_keras.cluster.selection import Partition
from ssc_keras.config import FitConfig
from ssc_keras.incremental.previous import PreviousPredictions
from ssc_keras.incremental.warm_start import (
    fill_missing_labels,
    find_majority_clusters,
    get_min_new_cluster_size,
    group_anomalous_nodes,
    propagate_once,
)

_NOVELTY_SHAPE = 3  # A new group's novelty is modeled as Beta(3, 1); that of other rows is uniform.
_MIN_NOVELTY_LOG_RATIO = -2  # Bounds the influence of one row that has a low novelty.
_KNOWN_NODE_LOG_RATIO = -1.4
_SMOOTHING_STEPS = 3
_MIN_MEAN_NOVELTY = 0.7
_MAX_P_VALUE = 1e-5
# A part of a region is distinct if it is extremely novel, if it has few edges to known nodes, or if
# it has somewhat more but its cluster has few known nodes. The ratios are to the expected values.
_SUFFICIENT_NOVELTY = 0.975
_SUFFICIENT_EDGE_RATIO = 0.15
_MAX_EDGE_RATIO = 0.3
_MAX_NODE_RATIO = 0.6
_MIN_VARIANT_CONFIDENCE = 0.87  # A region with a lower mean confidence is distinct as a whole.


def label_batch(
    partition: Partition,
    previous: PreviousPredictions,
    known: NDArray,
    node_sizes: NDArray,
    config: FitConfig,
) -> NDArray:
    """Return the nodes' labels: `known`, a previous label, or a negative one for a new group.

    The arguments are as for `warm_start.update_previous_labels`.
    """
    is_free = known < 0
    if not is_free.any():
        return known
    labels = np.where(is_free, fill_missing_labels(partition, previous.labels), known)
    min_size = get_min_new_cluster_size(config)
    regions = _find_new_regions(partition.graph.affinity, previous, is_free)
    is_new = _find_distinct_nodes(partition, regions, previous, is_free)
    is_new &= np.bincount(regions + 1, node_sizes * is_new)[regions + 1] >= min_size
    if is_new.any():
        is_new |= is_free & find_majority_clusters(partition.labels, is_new)[partition.labels]
        labels[is_new] = -1 - _divide_new_nodes(partition, is_new, is_free, node_sizes, min_size)
    is_reported = np.zeros(len(labels), bool)
    if previous.new_groups is not None:
        groups = np.where(is_free, previous.new_groups, -1)
        is_reported = _select_reported_nodes(groups, labels < 0, node_sizes, min_size)
        labels = np.where(is_reported, min(labels.min(), 0) - 1 - groups, labels)
    propagated = propagate_once(partition.graph, labels, previous.confidence)
    return np.where(is_free & ~is_reported, propagated, labels)


def _select_reported_nodes(
    groups: NDArray, is_new: NDArray, node_sizes: NDArray, min_size: int
) -> NDArray:
    """Return a mask of the nodes in those reported `groups` that are not mostly new already."""
    indices = groups + 1
    compact_indices = compact_labels(indices)
    is_undetected = ~find_majority_clusters(compact_indices, is_new)[compact_indices]
    return (groups >= 0) & is_undetected & (np.bincount(indices, node_sizes)[indices] >= min_size)


def _find_new_regions(
    affinity: sp.csr_array, previous: PreviousPredictions, is_free: NDArray
) -> NDArray:
    """Return each node's region, or -1. A region has significantly few nodes that are not free."""
    is_candidate = _compute_log_ratios(affinity, previous.novelty, is_free) > 0
    regions = np.full(len(is_free), -1)
    if not is_candidate.any():
        return regions
    subgraph = affinity[is_candidate][:, is_candidate]
    components = connected_components(subgraph, directed=False)[1]

    # A batch may hold only some of the clusters, so each cluster has its own free fraction.
    clusters = compact_labels(previous.labels)
    outside_counts = np.bincount(clusters, ~is_candidate)
    outside_free_counts = np.bincount(clusters, ~is_candidate & is_free)
    overlaps = compute_contingency(components, clusters[is_candidate], is_free[is_candidate])
    n_columns = overlaps.shape[1]
    free_fractions = overlaps @ outside_free_counts[:n_columns]
    free_fractions = free_fractions / np.maximum(overlaps @ outside_counts[:n_columns], 1)
    free_fractions = np.maximum(free_fractions, is_free.mean())

    node_counts = np.bincount(components)
    free_counts = np.bincount(components[is_free[is_candidate]], minlength=len(node_counts))
    p_values = bdtr(node_counts - free_counts, node_counts, 1 - free_fractions)
    novelty_sums = np.bincount(components, (previous.novelty * is_free)[is_candidate])
    is_new = (p_values <= _MAX_P_VALUE) & (novelty_sums > _MIN_MEAN_NOVELTY * free_counts)
    regions[is_candidate] = np.where(is_new[components], components, -1)
    return regions


def _find_distinct_nodes(
    partition: Partition, regions: NDArray, previous: PreviousPredictions, is_free: NDArray
) -> NDArray:
    """Return a mask of the free nodes in distinct parts of regions, or in mostly distinct regions.

    A part is the intersection of a region with a cluster of `partition`.
    """
    is_member = (regions >= 0) & is_free
    if not is_member.any():
        return is_member
    affinity = partition.graph.affinity
    is_known = (~is_free).astype(np.float32)
    expected_fraction = is_known.mean() + 1e-9
    parts = compact_labels((regions * partition.n_clusters + partition.labels)[is_member])

    def average_by_part(values: NDArray) -> NDArray:
        return np.bincount(parts, values[is_member]) / np.bincount(parts)

    edge_ratios = average_by_part(affinity @ is_known) / average_by_part(affinity.sum(axis=1))
    edge_ratios /= expected_fraction
    known_fractions = np.bincount(partition.labels, is_known) / np.bincount(partition.labels)
    node_ratios = average_by_part(known_fractions[partition.labels]) / expected_fraction
    is_distinct = average_by_part(previous.novelty) > _SUFFICIENT_NOVELTY
    is_distinct |= edge_ratios < _SUFFICIENT_EDGE_RATIO
    is_distinct |= (edge_ratios < _MAX_EDGE_RATIO) & (node_ratios < _MAX_NODE_RATIO)

    member_regions = compact_labels(regions[is_member])
    distinct_counts = np.bincount(member_regions, is_distinct[parts])
    region_sizes = np.bincount(member_regions)
    confidence = np.bincount(member_regions, previous.confidence[is_member]) / region_sizes
    is_distinct_region = distinct_counts > region_sizes / 2
    is_distinct_region |= confidence < _MIN_VARIANT_CONFIDENCE
    is_distinct &= is_free.mean() ** np.bincount(parts) <= _MAX_P_VALUE
    is_new = is_member.copy()
    is_new[is_member] = is_distinct[parts] | is_distinct_region[member_regions]
    return is_new


def _compute_log_ratios(affinity: sp.csr_array, novelty: NDArray, is_free: NDArray) -> NDArray:
    """Return the log-likelihood ratio of "in a new group", averaged over each node's neighbors."""
    free_fraction = is_free.mean()
    densities = _NOVELTY_SHAPE * novelty ** (_NOVELTY_SHAPE - 1)
    free_ratios = np.log(np.maximum(densities, np.exp(_MIN_NOVELTY_LOG_RATIO)) / free_fraction)
    # Where the earlier rows are a minority, each of them stands for a larger part of the graph.
    known_weight = np.sqrt(max(is_free.sum() / max(np.count_nonzero(~is_free), 1), 1))
    log_ratios = np.where(is_free, free_ratios, known_weight * _KNOWN_NODE_LOG_RATIO)
    degrees = affinity.sum(axis=1) + 1e-9
    for _ in range(_SMOOTHING_STEPS):
        log_ratios = affinity @ log_ratios / degrees
    return log_ratios


def _divide_new_nodes(
    partition: Partition, is_new: NDArray, is_free: NDArray, node_sizes: NDArray, min_size: int
) -> NDArray:
    """Return a group index for each new node. A part that is not significant joins another."""
    groups = compact_labels(group_anomalous_nodes(partition, is_new)[is_new])
    sizes = np.bincount(groups, node_sizes[is_new])
    is_kept = (is_free.mean() ** np.bincount(groups) <= _MAX_P_VALUE) & (sizes >= min_size)
    is_kept[sizes.argmax()] = True
    graph = partition.graph
    return reassign_points(graph.points[is_new], groups, ~is_kept[groups], graph.signed)
