"""Remove outliers and near-duplicates, which would distort the projections and form clusters.

Probes of the pilot decide whether there are enough of either to be worth a search of all nodes.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from ssc_keras._utils.blocks import build_csr, map_row_blocks
from ssc_keras._utils.linalg import compute_row_norms, normalize_rows
from ssc_keras._utils.threads import parallel_map
from ssc_keras.cluster.kmeans import compute_means
from ssc_keras.cluster.neighbors import find_neighbors, search_nearest
from ssc_keras.preprocessing.nodes import Nodes
from ssc_keras.preprocessing.projections import (
    MAX_WIDTH,
    WHITENING_RANK,
    Projection,
    compute_whitening_scales,
)

MIN_DUPLICATE_CLUSTER = 10  # This many isolated copies of one row are a cluster.
_N_PROBES = 300
_MIN_DUPLICATE_FRACTION = 0.05  # Fewer duplicates, or
_MIN_OUTLIER_FRACTION = 0.01  # fewer outliers, do not change the clusters.
_DUPLICATE_RADIUS = 0.15  # As a fraction of the typical spacing of the points.
_MIN_ISOLATION = 3  # Other points must be this many radii away, or the region is merely dense.
_MARGIN = 1.5  # The ratio of distances, or of cosines, that counts as a gap.
_ROUNDING = 1e-5  # The distance between equal unit points in float32.


def screen_nodes(nodes: Nodes, known: NDArray) -> NDArray:
    """Return the node that represents each node (often itself), or -1 for an outlier.

    A node with a `known` label, which is not -1, is never an outlier or merged into another label.
    """
    representatives = np.arange(len(nodes))
    if nodes.pilot_size < 2 or nodes.n_components == 1:
        return representatives

    def run_probe(
        probe: Callable[[NDArray], float | None], rank: int
    ) -> tuple[NDArray, float] | None:
        """Return all nodes with `rank` whitened components, and the result of the probe."""
        scales = compute_whitening_scales(nodes.pca.eigenvalues, rank)[:MAX_WIDTH]
        points = normalize_rows(nodes.coordinates[:, :MAX_WIDTH] * scales)
        if (threshold := probe(points)) is None:
            return None
        if nodes.pilot_size < len(nodes):
            matrix = nodes.pca.components[:, :MAX_WIDTH] * scales
            points = Projection("whitened PCA", matrix).transform(nodes.points)
        return points, threshold

    # Whitening would magnify the noise among many duplicates, which make a strong component.
    probes = (_probe_duplicates, 0), (_probe_outliers, WHITENING_RANK)
    duplicates, outliers = parallel_map(lambda arguments: run_probe(*arguments), probes)
    if duplicates is not None:
        representatives = _separate_known_labels(_find_duplicates(*duplicates), known)
    if outliers is not None:
        points, threshold = outliers
        cosines = np.abs(np.vecdot(points, points[find_neighbors(points, 1)[:, 0]]))
        # The largest of n random cosines grows as the square root of log n.
        threshold *= np.sqrt(np.log(len(nodes)) / np.log(nodes.pilot_size))
        is_outlier = (cosines < threshold) & (known[representatives] < 0)
        representatives = np.where(is_outlier, -1, representatives)
    return representatives


def _probe_outliers(points: NDArray) -> float | None:
    """Return the cosine that outliers reach by chance, if enough points stand out below it."""
    chance = np.sqrt(2 * np.log(len(points)) / points.shape[1])
    cosines = search_nearest(points[:_N_PROBES], points, 2).scores[:, 1]
    threshold = min(1.2 * chance, 0.5 * np.median(cosines))
    marginal_fraction = np.mean((cosines >= threshold) & (cosines < _MARGIN * threshold))
    has_outliers = np.mean(cosines < threshold) >= max(_MIN_OUTLIER_FRACTION, 2 * marginal_fraction)
    return float(threshold) if has_outliers else None


def _probe_duplicates(points: NDArray) -> float | None:
    """Return the typical spacing of the points, if enough of them have a near-duplicate.

    The spacing is the distance to the nearest of a few random points, which are seldom duplicates.
    """
    probes = np.arange(min(_N_PROBES, len(points)))
    n_references = np.clip(len(points) // 10, 2, _N_PROBES)
    references = np.arange(len(points) - n_references, len(points))
    distances = _compute_line_distances(points, probes, _find_nearest(points, probes, references))
    spacing = float(np.quantile(distances, 0.75))
    is_duplicate = _are_duplicates(points, probes, _find_nearest(points, probes), spacing)
    return spacing if is_duplicate.mean() >= _MIN_DUPLICATE_FRACTION else None


def _find_duplicates(points: NDArray, spacing: float) -> NDArray:
    """Return the representative of each point's near-duplicates."""
    indices = np.arange(len(points))
    # Ties can break many exact copies into cliques; sorting by a projection chains them all.
    order = np.argsort(np.abs(points @ np.random.default_rng(0).standard_normal(points.shape[1])))
    candidates = np.column_stack([find_neighbors(points, 8), np.roll(order, 1)[np.argsort(order)]])

    def link_block(rows: slice) -> NDArray:
        columns = candidates[rows].T
        return np.column_stack(
            [_are_duplicates(points, indices[rows], c, spacing) for c in columns]
        )

    links = map_row_blocks(link_block, len(points), candidates.shape[1], points.shape[1])
    groups = connected_components(build_csr(candidates, links, len(points)), directed=False)[1]
    sizes = np.bincount(groups)
    # The member nearest to its group's mean has the least noise.
    deviations = compute_row_norms(points - compute_means(points, groups, signed=True)[0][groups])
    representatives = np.lexsort((deviations, groups))[np.cumsum(sizes) - sizes]
    radii, gaps = np.zeros(len(sizes)), np.zeros(len(sizes))
    np.maximum.at(radii, groups, _compute_line_distances(points, indices, representatives[groups]))
    if len(sizes) > 1 and len(repeated := representatives[sizes > 1]):
        nearest = _find_nearest(points, repeated, representatives)
        gaps[sizes > 1] = _compute_line_distances(points, repeated, nearest)
    is_dense_region = _MIN_ISOLATION * radii > np.maximum(gaps, _MIN_ISOLATION * _ROUNDING)
    # Duplicates all point one way, and a one-dimensional subspace points both ways.
    is_line = np.bincount(groups, np.vecdot(points, points[representatives[groups]]) < 0) > 0
    is_large = (sizes >= MIN_DUPLICATE_CLUSTER) & (np.median(sizes) < MIN_DUPLICATE_CLUSTER)
    is_cluster = is_large & (is_line | (gaps > _MARGIN * max(spacing, _ROUNDING)))
    return np.where((is_dense_region | is_cluster)[groups], indices, representatives[groups])


def _separate_known_labels(representatives: NDArray, known: NDArray) -> NDArray:
    """Divide each set of duplicates by label. Its unlabelled points follow a labelled one."""
    labelled = np.flatnonzero(known >= 0)
    pairs = np.column_stack([representatives[labelled], known[labelled]])
    _, first_indices, groups = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    replacements = np.arange(len(representatives))
    replacements[representatives[labelled]] = labelled[first_indices][groups]
    representatives = replacements[representatives]
    representatives[labelled] = labelled[first_indices][groups]
    return representatives


def _are_duplicates(points: NDArray, first: NDArray, second: NDArray, spacing: float) -> NDArray:
    # In centered data a nearly opposite point is another class, so only an exact one counts.
    is_near = compute_row_norms(points[first] - points[second]) < _DUPLICATE_RADIUS * spacing
    return is_near | (_compute_line_distances(points, first, second) < _ROUNDING)


def _find_nearest(points: NDArray, queries: NDArray, candidates: NDArray | None = None) -> NDArray:
    """Return, for each of the indices `queries`, the nearest other point among `candidates`."""
    searched = points if candidates is None else points[candidates]
    nearest = search_nearest(points[queries], searched, 2).indices.T
    nearest = nearest if candidates is None else candidates[nearest]
    return np.where(nearest[0] == queries, nearest[1], nearest[0])


def _compute_line_distances(points: NDArray, first: NDArray, second: NDArray) -> NDArray:
    """Return the distances between pairs of points, ignoring their signs."""
    left, right = points[first], points[second]
    return np.minimum(compute_row_norms(left - right), compute_row_norms(left + right))
