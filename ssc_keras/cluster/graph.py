"""Build graphs of sparse codes, in projections that adapt to their own communities."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ssc_keras import coders
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras._utils.threads import parallel_map
from ssc_keras.cluster.affinity import build_affinity
from ssc_keras.cluster.communities import find_communities
from ssc_keras.config import FitConfig
from ssc_keras.preprocessing.nodes import Nodes
from ssc_keras.preprocessing.projections import (
    MAX_WIDTH,
    Projection,
    compute_whitening_scales,
    detect_signed,
    fit_centered_projection,
    fit_within_cluster_whitening,
)

_MIN_NEIGHBORS, _MAX_NEIGHBORS = 5, 15  # More cost time and add no accuracy.
_WIDTH = 96  # Of the final graphs. 64 is less accurate, and 128 only slower.
_INTERMEDIATE_WIDTH = 128  # Whitened PCA has more nuisance directions, so it adapts twice.
_NODES_PER_COMPONENT = 4  # With fewer, a centered component is mostly sampling noise.
_RESOLUTION_FACTOR = 0.29  # Times the square root of the node count: about 25 nodes a community.
_LEAF_FACTOR = 2  # Leaves are finer, about ten nodes, as no cut of a dendrogram divides one.
NODES_PER_CLUSTER = 20  # A graph must be able to resolve clusters of this size,
_MAX_RESOLVED_CLUSTERS = 1500  # up to this many: a dendrogram costs their square.
_ADAPTED_WEIGHT = 0.35  # In the reference graph. Adaptation overfits to its own communities.


class CodingTask(NamedTuple):
    """The input of a coder."""

    points: NDArray
    signed: bool
    nodes: Nodes
    config: FitConfig


type Coder = Callable[[CodingTask], coders.Coding]


@dataclass(frozen=True)
class Graph:
    """The codes of the pilot, or of all nodes, in one projection."""

    projection: Projection
    points: NDArray
    coding: coders.Coding
    affinity: sp.csr_array
    initial: sp.csr_array
    """The affinity before the projection was adapted."""
    reference: sp.csr_array
    """The graph on which partitions are scored: a blend of those two."""
    communities: NDArray
    """The leaves of its dendrograms."""

    @property
    def signed(self) -> bool:
        """Whether y and -y are different points."""
        return self.projection.signed


def choose_n_neighbors(n_points: int, n_clusters: int = 1) -> int:
    """Return enough neighbors to average out noise, but fewer than a cluster has points."""
    limit = min(math.isqrt(n_points) // 2, n_points // n_clusters - 1)
    return min(max(limit, _MIN_NEIGHBORS), _MAX_NEIGHBORS)


def make_local_coder(coder: Callable[..., coders.Coding], *names: str) -> Coder:
    """Wrap a coder over neighbors, passing those of the named parameters that the user set."""

    def encode(task: CodingTask) -> coders.Coding:
        n_neighbors = choose_n_neighbors(len(task.points), task.config.min_clusters)
        defaults = {"n_neighbors": n_neighbors, "signed": task.signed}
        return coder(task.points, **defaults | task.config.get_overrides(*names))

    return encode


encode_local_omp = make_local_coder(coders.local_omp)


def encode_graph(coder: Coder, task: CodingTask) -> tuple[coders.Coding, sp.csr_array]:
    """Return the codes of a task and their affinity.

    Edges are weighted by the fraction of a point that its code explains. Otherwise the noisiest
    points of all classes, such as faces in deep shadow, would form a cluster.
    """
    coding = coder(task)
    return coding, build_affinity(coding.codes, coding.explained)


def find_local_communities(affinity: sp.csr_array, min_clusters: int, factor: float = 1) -> NDArray:
    """Return small communities, somewhat more than `min_clusters`. `factor` makes them finer."""
    n_nodes = affinity.shape[0]
    min_count = max(min(min_clusters * 5 // 4 + 2, n_nodes // 4), min_clusters)
    return find_communities(affinity, factor * _RESOLUTION_FACTOR * n_nodes**0.5, min_count)


def build_graph(
    coder: Coder, task: CodingTask, projection: Projection, initial: sp.csr_array | None = None
) -> Graph:
    """Code the task's points, which `projection` gave. `initial` is the graph before adaptation."""
    coding, affinity = encode_graph(coder, task)
    if initial is None:
        initial = reference = affinity
    else:
        scale = (1 / _ADAPTED_WEIGHT - 1) * affinity.data.sum() / (initial.data.sum() or 1)
        reference = affinity + np.float32(scale) * initial
    n_resolved = min(len(task.points) // NODES_PER_CLUSTER, _MAX_RESOLVED_CLUSTERS)
    n_clusters = max(task.config.min_clusters, n_resolved)
    communities = find_local_communities(affinity, n_clusters, _LEAF_FACTOR)
    return Graph(projection, task.points, coding, affinity, initial, reference, communities)


def whiten_pilot(nodes: Nodes) -> tuple[Projection, NDArray]:
    """Return partially whitened PCA as a projection of coordinates, and the pilot's points."""
    scales = compute_whitening_scales(nodes.pca.eigenvalues)[:MAX_WIDTH]
    points = normalize_rows(nodes.coordinates[:, :MAX_WIDTH] * scales)
    return Projection("whitened PCA", np.diag(scales)), points


def build_adapted_graphs(coder: Coder, nodes: Nodes, config: FitConfig) -> list[Graph]:
    """Build the pilot's two graphs: from partially whitened PCA, and from centered PCA."""

    def build_whitened() -> Graph:
        projection, points = whiten_pilot(nodes)
        projection = projection._replace(signed=detect_signed(points))
        # Subspaces vary along their own signal, so adapting would only amplify noise.
        widths = (_INTERMEDIATE_WIDTH, _WIDTH) if projection.signed else ()
        return adapt_graph(projection, points, widths)

    def build_centered() -> Graph:
        width = min(_WIDTH, max(nodes.pilot_size // _NODES_PER_COMPONENT, _MAX_NEIGHBORS))
        projection = fit_centered_projection(nodes.coordinates, max(width, config.min_clusters))
        return adapt_graph(projection, projection.transform(nodes.coordinates), (_WIDTH,))

    def adapt_graph(projection: Projection, points: NDArray, widths: tuple[int, ...]) -> Graph:
        """Variation inside small communities is nuisance, so shrink it and code again."""
        task, initial = CodingTask(points, projection.signed, nodes, config), None
        for width in widths:
            affinity = encode_graph(encode_local_omp, task)[1]
            initial = affinity if initial is None else initial
            communities = find_local_communities(affinity, config.min_clusters)
            whitening = fit_within_cluster_whitening(
                task.points, communities, task.signed, max(width, config.min_clusters)
            )
            projection = projection.append_matrix(whitening)
            task = task._replace(points=normalize_rows(task.points @ whitening))
        return build_graph(coder, task, projection.prepend_pca(nodes.pca), initial)

    return parallel_map(lambda build: build(), [build_whitened, build_centered])
