"""Give heavily repeated rows, such as the stock answers of a survey, their own cluster.

Screening merges the copies of a row into one node, which the search then attaches to the
nearest cluster. As separate nodes, the copies would hide all other structure.
"""

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.labels import compact_labels
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras.cluster.graph import Graph
from ssc_keras.cluster.refinement import merge_clusters
from ssc_keras.config import FitConfig
from ssc_keras.preprocessing.nodes import Nodes
from ssc_keras.preprocessing.screening import MIN_DUPLICATE_CLUSTER

_MIN_ROW_FRACTION = 0.02
_MAX_NEIGHBOR_COSINE = 0.75  # After centering. A node with a nearer neighbor joins its cluster.


def separate_repeated_nodes(
    nodes: Nodes, graph: Graph, labels: NDArray, config: FitConfig
) -> NDArray:
    """Return `labels`, shape (n_nodes,), with one more cluster for all heavily repeated nodes.

    If that would exceed `config.max_clusters`, two other clusters are merged.
    """
    is_repeated = _find_repeated_nodes(nodes, bool(config.word_counts))
    is_mixed = np.isin(labels[is_repeated], labels[~is_repeated])
    if not is_mixed.any() or config.max_clusters <= 2:
        return labels
    if len(np.unique(labels[~is_repeated])) >= config.max_clusters:
        labels = merge_clusters(graph, labels, int(config.max_clusters) - 1)
    separated = compact_labels(np.where(is_repeated, labels.max() + 1, labels))
    return separated if separated.max() + 1 >= config.min_clusters else labels


def _find_repeated_nodes(nodes: Nodes, has_word_counts: bool) -> NDArray:
    """Return a mask of the nodes that represent many rows and resemble no other node."""
    counts = nodes.multiplicities
    min_count = max(MIN_DUPLICATE_CLUSTER * np.median(counts), _MIN_ROW_FRACTION * counts.sum())
    is_repeated = counts >= min_count
    # A short text has a high cosine with any text that shares one of its words.
    if has_word_counts or not is_repeated.any():
        return is_repeated
    center = nodes.coordinates.mean(axis=0)
    repeated = normalize_rows(nodes.pca.transform(nodes.points[is_repeated]) - center)
    others = normalize_rows(nodes.coordinates[~is_repeated[: nodes.pilot_size]] - center)
    is_repeated[is_repeated] = (repeated @ others.T).max(axis=1) < _MAX_NEIGHBOR_COSINE
    return is_repeated
