"""Exact and near duplicates among rows.

Two rows are near duplicates if their distance is a small fraction of the distance to their other
neighbors. In data of intrinsic dimension m, a ratio below r occurs by chance with a probability
proportional to r ** m, so the threshold follows from the data.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from serving.embedders.word_counts import convert_to_texts, split_words
from serving.preprocessing.dataset import Dataset
from serving.preprocessing.featurization import extract_items
from ssc_keras._utils.blocks import Matrix, map_row_blocks, to_dense
from ssc_keras._utils.linalg import compute_row_norms, matmul, normalize_rows
from ssc_keras._utils.threads import limit_blas_threads
from ssc_keras.cluster.neighbors import MAX_EXACT_ROWS, find_neighbors
from ssc_keras.preprocessing.ordering import hash_rows
from ssc_keras.preprocessing.pca import compute_principal_components
from ssc_keras.preprocessing.preprocessor import detect_word_counts
from ssc_keras.validation import check_fit_input, convert_input

_N_CANDIDATES = 12
"""The neighbors that are found for each row, in a projection."""
_SCALE_RANK = 8
"""The distance to this neighbor is a row's local scale. The farthest candidates are inexact."""
_SAMPLE_SIZE = 1000
_SEARCH_WIDTH = 128
_LARGE_SEARCH_WIDTH = 32
"""The width of the projection above `MAX_EXACT_ROWS`, where the search dominates the time."""
_MAX_RATIO = 0.5
"""The ratio of a duplicate's distance to the local scale, in data of high dimension."""
_CHANCE_PAIR_COUNT = 0.05
"""The row count times r ** m: it sets the expected number of false pairs."""
_MAX_FALSE_FRACTION = 0.003
"""The estimated fraction of false pairs, where a gap in the ratios permits a larger threshold."""
_PREFILTER_RATIO = 0.75
"""Looser than `_MAX_RATIO`, since the projection distorts distances."""
_MIN_SCALE_FRACTION = 0.2
"""A lower bound on the local scale, relative to its median, for rows with many duplicates."""
_SPHERE_RADIUS = 8
"""Relative to the spread of the rows. A larger one distorts less, but loses float32 precision."""
_TINY = 1e-30


def find_duplicates(X: Any) -> NDArray:
    """Find the rows that are exact or near copies of another row.

    >>> first_indices = find_duplicates(X)
    >>> distinct_rows = X[first_indices == np.arange(len(X))]

    Args:
        X: Shape (n, n_features), dense or sparse; a dataset from `serving.read` or
            `serving.embed`; or a list of texts, which are compared by their words.

    Returns:
        Shape (n,): the index of the first row of each row's set of duplicates. That is the row's
        own index if it has no earlier duplicate, or if it is all zeros or all missing.
    """
    rows = _convert_to_rows(X)
    first_indices = np.arange(rows.shape[0])
    usable = np.flatnonzero(_find_nonempty_rows(rows))
    if len(usable) < 2:
        return first_indices
    # Sorting by hash removes the exact duplicates, and makes any prefix a random sample.
    _, distinct, groups = np.unique(hash_rows(rows)[usable], return_index=True, return_inverse=True)
    if len(distinct) > 2:
        with limit_blas_threads():
            groups = _group_near_duplicates(_scale_rows(rows, usable[distinct]))[groups]
    first_indices[usable] = usable[np.unique(groups, return_index=True)[1]][groups]
    return first_indices


def _convert_to_rows(X: Any) -> Matrix:
    """Validate `X`. Texts count all their words, since a fitted vocabulary omits the rare ones."""
    if isinstance(X, Dataset):
        texts = X.texts if X.schema.vocabulary else None
    else:
        texts = extract_items(X, "text") or None
    if texts is None:
        return check_fit_input(convert_input(X))[0]
    vectorizer = HashingVectorizer(analyzer=split_words, alternate_sign=False, norm=None)
    counts = vectorizer.transform(convert_to_texts(texts))
    return sp.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts))


def _find_nonempty_rows(rows: Matrix) -> NDArray:
    """Return a mask of the rows that have an entry other than zero and NaN."""
    if sp.issparse(rows):
        rows = sp.csr_array(rows)
        has_infinity = np.isinf(rows.data).any()
        is_nonempty = (abs(rows) > 0).sum(axis=1) > 0
    else:
        extremes = np.abs([np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)], dtype=float)
        has_infinity = np.isinf(extremes).any()
        is_nonempty = (extremes > 0).any(axis=0)
    if has_infinity:
        raise ValueError("X must hold finite numbers or NaN; got infinity.")
    return is_nonempty


def _scale_rows(rows: Matrix, indices: NDArray) -> Matrix:
    """Return `rows[indices]` as float32 points, whose Euclidean distances compare the rows."""
    sample = rows[indices[:_SAMPLE_SIZE]]
    if detect_word_counts(sample):
        counts = TfidfTransformer(sublinear_tf=True).fit_transform(sp.csr_array(rows[indices]))
        return normalize_rows(counts)
    if sp.issparse(rows):
        points = sp.csr_array(rows[indices], dtype=np.float64)
        points.data = np.nan_to_num(points.data)
        return (points / abs(points).max()).astype(np.float32)
    masked_sample = np.ma.masked_invalid(to_dense(sample, np.float64))
    center = masked_sample.mean(axis=0).filled(0)
    deviations = masked_sample.std(axis=0).filled(0)
    # A column in large units must not hide the others, and a nearly constant one is not amplified.
    varying = deviations[deviations > 0]
    min_scale = np.quantile(varying, 0.75, method="lower") if len(varying) else 1
    weights = 1 / np.maximum(deviations, min_scale)

    def scale_block(block: slice) -> NDArray:
        points = rows[indices[block]] - center
        points *= weights
        points[np.isnan(points)] = 0
        return points

    return map_row_blocks(scale_block, len(indices), rows.shape[1])


def _group_near_duplicates(points: Matrix) -> NDArray:
    """Return a group number for each of the distinct `points`, which are in random order."""
    n_points = points.shape[0]
    width = _SEARCH_WIDTH if n_points <= MAX_EXACT_ROWS else _LARGE_SEARCH_WIDTH
    components = compute_principal_components(points[:_SAMPLE_SIZE], width)[1]
    coordinates = matmul(points, components)
    neighbors = find_neighbors(_project_to_sphere(coordinates), _N_CANDIDATES, signed=True)
    rank = min(_SCALE_RANK, neighbors.shape[1])

    sample = np.arange(min(n_points, _SAMPLE_SIZE))
    sample_distances = np.sort(_compute_distances(points, sample, neighbors[sample]))[:, :rank]
    min_scale = _MIN_SCALE_FRACTION * np.median(sample_distances[:, -1])

    # Distances between all the columns are computed only where the coordinates suggest a duplicate.
    bounds = _compute_distances(coordinates, np.arange(n_points), neighbors[:, [0, rank - 1]])
    queries = np.flatnonzero(bounds[:, 0] < _PREFILTER_RATIO * np.maximum(bounds[:, 1], min_scale))
    distances = _compute_distances(points, queries, neighbors[queries])
    scales = np.full(n_points, np.inf)
    scales[queries] = np.maximum(np.sort(distances)[:, rank - 1], min_scale)
    pair_scales = np.minimum(scales[queries, None], scales[neighbors[queries]])
    ratios = distances / pair_scales.clip(_TINY)
    dimension = _estimate_dimension(sample_distances)
    max_ratio = _select_max_ratio(ratios.min(axis=1), dimension, n_points)
    query_indices, ranks = np.nonzero(ratios < max_ratio)
    pairs = queries[query_indices], neighbors[queries[query_indices], ranks]
    links = sp.csr_array((np.ones(len(ranks), bool), pairs), (n_points, n_points))
    return connected_components(links, directed=False)[1]


def _project_to_sphere(coordinates: NDArray) -> NDArray:
    """Apply the inverse stereographic projection, which preserves small neighborhoods."""
    centered = coordinates - np.median(coordinates[:_SAMPLE_SIZE], axis=0)
    norms = compute_row_norms(centered)
    radius = _SPHERE_RADIUS * np.quantile(norms, 0.9) or 1
    squares = np.square(norms / radius)[:, None]
    return np.hstack([2 * centered / radius, squares - 1]) / (squares + 1)


def _compute_distances(points: Matrix, queries: NDArray, neighbors: NDArray) -> NDArray:
    """Return the distances from each of `points[queries]` to its `neighbors`, shape (n, k)."""
    n_neighbors = neighbors.shape[1]

    def compute_block(block: slice) -> NDArray:
        if sp.issparse(points):
            repeated = np.repeat(queries[block], n_neighbors)
            differences = points[repeated] - points[neighbors[block].ravel()]
            return np.sqrt(differences.power(2).sum(axis=1)).reshape(-1, n_neighbors)
        differences = points[neighbors[block]]
        differences -= points[queries[block], None]
        return np.sqrt(np.vecdot(differences, differences))

    if not len(queries):
        return np.empty((0, n_neighbors), np.float32)
    row_size = points.size // points.shape[0]
    return map_row_blocks(compute_block, len(queries), n_neighbors, n_neighbors * row_size)


def _estimate_dimension(distances: NDArray) -> float:
    """Estimate the intrinsic dimension from the growth of sorted neighbor distances, shape (n, k).

    Only the farther half is used, since the nearest neighbors may be duplicates.
    """
    n_neighbors = distances.shape[1]
    rank = n_neighbors // 2
    log_distances = np.log(distances.clip(_TINY))
    log_growth = float(np.median(log_distances[:, -1] - log_distances[:, rank - 1]))
    return float(np.log(n_neighbors / rank) / max(log_growth, 0.01))


def _select_max_ratio(nearest_ratios: NDArray, dimension: float, n_points: int) -> float:
    """Return the largest distance ratio that few pairs reach by chance.

    Chance pairs below a ratio r are 2 ** m - 1 times rarer than those between r and 2 r. So a gap
    above r permits a larger threshold than the dimension alone does.
    """
    chance_ratio = (_CHANCE_PAIR_COUNT / n_points) ** (1 / dimension)
    candidates = np.geomspace(0.01, _PREFILTER_RATIO / 2, 30)
    counts, wider_counts = np.searchsorted(np.sort(nearest_ratios), [candidates, 2 * candidates])
    false_counts = (wider_counts - counts + 1) / (2**dimension - 1)
    accepted = candidates[false_counts <= _MAX_FALSE_FRACTION * counts]
    return min(_MAX_RATIO, float(accepted.max(initial=chance_ratio)))
