"""The first half of a fit, which needs no encoder: from rows to labels and levels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.blocks import Matrix, iter_row_blocks
from ssc_keras._utils.labels import compact_labels, sum_by_label
from ssc_keras._utils.linalg import compute_row_norms
from ssc_keras._utils.stopwatch import Stopwatch
from ssc_keras._utils.threads import limit_blas_threads
from ssc_keras.cluster.decision import decide_clusters, get_pilot_size
from ssc_keras.cluster.graph import whiten_pilot
from ssc_keras.cluster.levels import Hierarchy, build_hierarchy, renumber_levels
from ssc_keras.cluster.subspaces import find_independent_subspaces
from ssc_keras.coders import Coding
from ssc_keras.config import FitConfig
from ssc_keras.incremental.constraints import Constraints
from ssc_keras.methods import Method, get_method
from ssc_keras.prepared_input import prepare_input
from ssc_keras.preprocessing.nodes import Nodes
from ssc_keras.preprocessing.preprocessor import Preprocessor
from ssc_keras.preprocessing.projections import detect_signed
from ssc_keras.preprocessing.sampling import RowSample
from ssc_keras.preprocessing.screening import screen_nodes
from ssc_keras.validation import convert_input

ALL_KNOWN = "the known labels"


class ClusteringResult(NamedTuple):
    """What `cluster_points` returns."""

    labels: NDArray
    """Shape (n,), from 0; -1 for a row without data."""
    levels: NDArray
    """Shape (at most 8, n): nested labellings, coarse to fine. One of them is `labels`."""
    clarity: float
    """From 0, for no clusters, to 1, for clusters that do not touch."""


class Clustering(NamedTuple):
    """The clusters of the nodes."""

    preprocessor: Preprocessor
    nodes: Nodes
    labels: NDArray
    """Each node's label, as the user will see it."""
    signed: bool
    choice: str
    hierarchy: Hierarchy | None = None
    """None, like the next two, if every label was known."""
    clarity: float | None = None
    coding: Coding | None = None

    def assign_levels(self, rows: Matrix, indices: NDArray, clusters: NDArray | None) -> NDArray:
        """Return the levels of `rows[indices]`, shape (n_levels, len(indices)).

        A row that no node represents joins the nearest leaf: of its cluster among `clusters`,
        which count from 0, or of any cluster if that is None.
        """
        if self.hierarchy is None:
            return np.asarray(clusters)[None]
        node_indices = self.nodes.node_indices[indices]
        leaves = self.hierarchy.node_leaves[node_indices]
        outside = np.flatnonzero(node_indices < 0)
        for block in iter_row_blocks(len(outside), self.nodes.points.shape[1] // 8, 4096):
            points = self.preprocessor.transform(rows, indices[outside[block]])
            block_clusters = None if clusters is None else clusters[outside[block]]
            leaves[outside[block]] = self.hierarchy.assign_leaves(points, block_clusters)
        return self.hierarchy.levels[:, leaves]


def cluster_points(
    X: Any,
    n_clusters: int | tuple[int, int] | None = None,
    random_state: Any = 0,
    *,
    method: str | Callable[[NDArray], Any] = "auto",
    **parameters: Any,
) -> ClusteringResult:
    """Cluster the rows of `X` as `SubspaceClustering.fit` does, but train no encoder.

    >>> result = cluster_points(points)
    >>> result.labels, result.levels

    Outliers, and rows beyond `max_samples`, join the nearest small group of the finest level.

    Args:
        X: Shape (n, n_features), in memory or in a mapped file, in any form that `fit` takes.
        n_clusters: A number, a (min, max) pair, or None for any number.
        random_state: The same seed gives the same labels, in any row order.
        method: The name of a method, or a coder function.
        **parameters: Other parameters of `SubspaceClustering`, such as `min_cluster_size`.
    """
    config = FitConfig.from_parameters(random_state, n_clusters=n_clusters, **parameters)
    with limit_blas_threads():
        data = prepare_input(convert_input(X), config, for_model=False)
        config = data.spec.adjust_config(config)
        sample = RowSample.draw(data.rows, data.is_usable, config, None, data.row_order)
        resolved_method = get_method(method, config)
        return cluster_unconstrained(data.rows, data.is_usable, sample, resolved_method, config)


def cluster_unconstrained(
    rows: Matrix, is_usable: NDArray, sample: RowSample, method: Method, config: FitConfig
) -> ClusteringResult:
    """Cluster validated `rows`, and label all the usable ones."""
    constraints = Constraints.create_empty(rows.shape[0])
    clustering = cluster_sample(
        rows, sample, constraints, method, config, Stopwatch(config.verbose)
    )
    usable = np.flatnonzero(is_usable)
    usable_levels = clustering.assign_levels(rows, sample.representatives[usable], None)
    levels = np.full((len(usable_levels), rows.shape[0]), -1)
    levels[:, usable] = usable_levels
    level_index = np.argmax(levels.max(axis=1) == clustering.labels.max())
    return ClusteringResult(levels[level_index].copy(), levels, clustering.clarity or 0.0)


def cluster_sample(
    rows: Matrix,
    sample: RowSample,
    constraints: Constraints,
    method: Method,
    config: FitConfig,
    stopwatch: Stopwatch,
) -> Clustering:
    """Cluster the sampled `rows`. `constraints` has an entry for every row."""
    known = constraints.known[sample.indices]
    is_supervised = bool((known >= 0).all())
    if not is_supervised:
        method.check_size(len(sample.indices))
    n_known = len(np.unique(known[known >= 0]))
    if config.min_clusters < n_known <= config.max_clusters:
        config = replace(config, n_clusters=(n_known, config.max_clusters))
    with stopwatch("preprocessing"):
        preprocessor = Preprocessor.fit(rows, sample.indices, config)
        nodes = _build_nodes(rows, preprocessor, sample, known, config)
        node_constraints = constraints.select_rows(nodes.row_indices)
    if is_supervised:
        signed = _infer_signed(nodes, compact_labels(node_constraints.known[: nodes.pilot_size]))
        return Clustering(preprocessor, nodes, node_constraints.known, signed, ALL_KNOWN)
    with stopwatch("clusters"):
        sizes = sample.weight * np.bincount(nodes.node_indices + 1, constraints.weights)[1:]
        decision = decide_clusters(method.search, method.coder, nodes, sizes, config)
        partition, graph = decision.partition, decision.partition.graph
        labels = node_constraints.assign_labels(partition, decision.graphs, sizes, config)
        is_constrained = labels is not partition.labels
        decision = decision._replace(partition=replace(partition, labels=compact_labels(labels)))
    with stopwatch("levels"):
        hierarchy = build_hierarchy(
            graph, decision.partition.labels, sizes, config.min_cluster_size or 1
        )
        levels = renumber_levels(hierarchy.levels, np.bincount(hierarchy.node_leaves, sizes))
        hierarchy = hierarchy._replace(levels=levels)
        if not is_constrained:
            leaf_labels = levels[np.argmax(levels.max(axis=1) == labels.max())]
            hierarchy = hierarchy._replace(leaf_labels=leaf_labels)
            labels = leaf_labels[hierarchy.node_leaves]
    return Clustering(
        preprocessor,
        decision.nodes,
        labels,
        graph.signed and not partition.is_exact,
        f"{method.name} on {graph.projection.name}",
        hierarchy,
        decision.clarity,
        graph.coding,
    )


def _build_nodes(
    rows: Matrix, preprocessor: Preprocessor, sample: RowSample, known: NDArray, config: FitConfig
) -> Nodes:
    """Return the sampled rows as nodes, without outliers and near-duplicates."""
    points = preprocessor.transform(rows, sample.indices)
    node_indices = np.full(rows.shape[0], -1)
    node_indices[sample.indices] = np.arange(len(sample.indices))
    sizes = config.n_components, get_pilot_size(config.min_clusters)
    nodes = Nodes.from_points(points, sample.indices, node_indices, *sizes)
    if nodes.pca.is_lossless() and len(nodes.pca.eigenvalues) < points.shape[1]:
        nodes = nodes.refit_pca()  # A small cluster outside the pilot may span other directions.
    min_nodes = max(config.min_clusters, 2)
    if config.spectral != "plain":
        representatives = screen_nodes(nodes, known)
        kept = np.unique(representatives[representatives >= 0])
        is_overscreened = len(kept) < min_nodes and (representatives < 0).any()
        # The points of a thinly sampled subspace look like outliers, and a line like duplicates.
        if (
            len(kept) < len(nodes)
            and not is_overscreened
            and find_independent_subspaces(nodes) is None
        ):
            positions = np.searchsorted(kept, representatives)
            node_indices[sample.indices] = np.where(representatives < 0, -1, positions)
            nodes = Nodes.from_points(points[kept], sample.indices[kept], node_indices, *sizes)
    if len(nodes) < min_nodes:
        raise ValueError(
            f"Cannot find {config.min_clusters if config.n_clusters else 'any'} clusters in "
            f"{len(nodes)} distinct points. Rows that are multiples of each other, or very "
            "nearly, count once, unless the subspaces are affine."
        )
    return nodes


def _infer_signed(nodes: Nodes, labels: NDArray) -> bool:
    """Return whether y and -y differ, given the pilot's `labels`.

    They do if most classes' means are longer than they would be with random signs.
    """
    points = whiten_pilot(nodes)[1]
    if detect_signed(points):
        return True
    signs = np.random.default_rng(0).choice(np.array([-1, 1], "f4"), (12, len(labels)))
    actual = compute_row_norms(sum_by_label(points, labels))
    null = [compute_row_norms(sum_by_label(points, labels, None, weights)) for weights in signs]
    return bool(np.mean(actual > np.mean(null, axis=0) + 4 * np.std(null, axis=0) + 1e-4) > 0.5)
