"""Louvain community detection (Blondel, Guillaume, Lambiotte and Lefebvre 2008)."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ssc_keras._utils.jit import compile_kernel
from ssc_keras._utils.labels import compact_labels, encode_one_hot
from ssc_keras.cluster.affinity import get_csr_arrays


def find_communities(graph: sp.csr_array, resolution: float, min_count: int = 1) -> NDArray:
    """Return communities of high modularity, raising `resolution` until there are `min_count`.

    Nodes are visited in order of degree, so the result needs no seed.
    """
    n_nodes = graph.shape[0]
    while graph.nnz and resolution < 2 * n_nodes:  # Beyond that, every node is a singleton.
        communities = _run_louvain(graph, resolution)
        if communities.max() + 1 >= min_count:
            return communities
        resolution *= 2
    return np.arange(n_nodes)


def _run_louvain(graph: sp.csr_array, resolution: float) -> NDArray:
    communities, aggregated = np.arange(graph.shape[0]), graph
    while True:
        labels = _move_nodes(aggregated, np.arange(aggregated.shape[0]), resolution)
        if labels.max() + 1 == len(labels):
            return _move_nodes(graph, communities, resolution)
        communities = labels[communities]
        one_hot = encode_one_hot(labels)
        aggregated = one_hot.T.tocsr() @ aggregated @ one_hot


def _move_nodes(graph: sp.csr_array, labels: NDArray, resolution: float) -> NDArray:
    degrees = (graph @ np.ones(graph.shape[0], np.float32)).astype(np.float64)
    labels = labels.astype(np.int64)
    volumes = np.bincount(labels, degrees)
    _run_local_moving(
        *get_csr_arrays(graph),
        degrees,
        resolution / (degrees.sum() or 1),
        np.argsort(-degrees, kind="stable"),
        labels,
        volumes,
        np.zeros_like(volumes),
        np.ones(len(labels), bool),
    )
    return compact_labels(labels)


@compile_kernel
def _run_local_moving(
    indptr: NDArray,
    indices: NDArray,
    weights: NDArray,
    degrees: NDArray,
    scale: float,
    queue: NDArray,
    labels: NDArray,
    volumes: NDArray,
    link_weights: NDArray,
    is_queued: NDArray,
) -> None:
    """Move nodes to the community of largest gain, and queue again the neighbors of each move."""
    n_nodes = len(labels)
    head, queue_size = 0, n_nodes
    while queue_size:
        node = queue[head]
        head, queue_size = (head + 1) % n_nodes, queue_size - 1
        is_queued[node] = False
        edges = range(indptr[node], indptr[node + 1])
        for edge in edges:
            if indices[edge] != node:
                link_weights[labels[indices[edge]]] += weights[edge]
        best = current = labels[node]
        volumes[current] -= degrees[node]
        penalty = scale * degrees[node]
        # The margin keeps rounding from moving a node back and forth.
        best_gain = link_weights[current] - penalty * volumes[current] + 1e-9 * degrees[node]
        for edge in edges:
            label = labels[indices[edge]]
            gain = link_weights[label] - penalty * volumes[label]
            if gain > best_gain and link_weights[label] > 0:
                best, best_gain = label, gain
            link_weights[label] = 0
        volumes[best] += degrees[node]
        if best != current:
            labels[node] = best
            for edge in edges:
                neighbor = indices[edge]
                if labels[neighbor] != best and not is_queued[neighbor]:
                    queue[(head + queue_size) % n_nodes] = neighbor
                    is_queued[neighbor] = True
                    queue_size += 1
