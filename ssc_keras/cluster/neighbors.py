"""Nearest neighbors of unit points, by inner product.

Unless `signed`, the absolute inner product is used, since y and -y lie in the same subspaces.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.blocks import iter_row_blocks
from ssc_keras._utils.labels import group_indices
from ssc_keras._utils.threads import parallel_map
from ssc_keras.cluster.kmeans import update_centroids
from ssc_keras.cluster.top_k import TopK, update_top_k

MAX_EXACT_ROWS = 15_000  # Above this, the inverted file is faster than the exact search.
_N_PROBE = 12  # Inverted lists that each point is entered in.
_ROWS_PER_CENTROID = 60  # Training rows for the coarse quantizer.
_TILE = 384  # A tile of scores stays in the second cache level.


def find_neighbors(points: NDArray, n_neighbors: int, signed: bool = False) -> NDArray:
    """Return each point's nearest other points, nearest first: (n, min(n_neighbors, n - 1)).

    The search is exact up to `MAX_EXACT_ROWS` points, and approximate above.
    """
    if n_neighbors < 1:
        raise ValueError(f"n_neighbors must be at least 1; got {n_neighbors}.")
    points = np.ascontiguousarray(points, np.float32)
    top = TopK.create_empty(len(points), min(n_neighbors, len(points) - 1))
    if len(points) > MAX_EXACT_ROWS:
        _search_inverted_file(points, top, signed)
    elif len(points) > 1:
        _search_all_pairs(points, top, signed)
    return top.indices


def search_nearest(queries: NDArray, points: NDArray, k: int, signed: bool = False) -> TopK:
    """Return each query's `k` largest inner products with `points`, and their indices."""
    top = TopK.create_empty(len(queries), k)
    query_ids = np.arange(len(queries), dtype=np.int32)
    point_ids = np.arange(len(points), dtype=np.int32)

    def search_block(rows: slice) -> None:
        for columns in _split_tiles(len(points)):
            scores = _compute_scores(queries[rows], points[columns], signed)
            update_top_k(scores, query_ids[rows], point_ids[columns], *top, False, False)

    parallel_map(search_block, _split_tiles(len(queries)))
    return top


def compute_local_grams(points: NDArray, atoms: NDArray, indices: NDArray) -> tuple[NDArray, ...]:
    """Return the Gram matrices (n, k, k) of `atoms[indices]`, and their correlations (n, k)."""
    n_points, k = indices.shape
    grams = np.empty((n_points, k, k), atoms.dtype)
    correlations = np.empty((n_points, k), atoms.dtype)
    for rows in iter_row_blocks(n_points, 16 * k * atoms.shape[1], 4):
        local_atoms = atoms.take(indices[rows], axis=0)
        np.matmul(local_atoms, local_atoms.swapaxes(1, 2), out=grams[rows])
        np.matmul(local_atoms, points[rows, :, None], out=correlations[rows, :, None])
    return grams, correlations


def _split_tiles(n_rows: int) -> list[slice]:
    return [slice(start, start + _TILE) for start in range(0, n_rows, _TILE)]


def _compute_scores(queries: NDArray, points: NDArray, signed: bool) -> NDArray:
    scores = np.matmul(queries, points.T, dtype=np.float32)
    return scores if signed else np.abs(scores, out=scores)


def _search_all_pairs(points: NDArray, top: TopK, signed: bool) -> None:
    """Score each pair of tiles once.

    Round r holds the pairs whose tile numbers sum to r, modulo the tile count. They are disjoint,
    so they run in parallel, and ties resolve alike on any number of threads.
    """
    ids = np.arange(len(points), dtype=np.int32)
    tiles = _split_tiles(len(points))

    def search_pair(pair: tuple[slice, slice]) -> None:
        rows, columns = pair
        scores = _compute_scores(points[rows], points[columns], signed)
        update_top_k(scores, ids[rows], ids[columns], *top, True, rows != columns)

    for round_index in range(len(tiles)):
        pairs = ((first, (round_index - first) % len(tiles)) for first in range(len(tiles)))
        parallel_map(search_pair, [(tiles[i], tiles[j]) for i, j in pairs if i <= j])


def _search_inverted_file(points: NDArray, top: TopK, signed: bool) -> None:
    """Compare the points assigned to each list with all points that probe that list."""
    n_lists = math.isqrt(len(points)) // 2
    rng = np.random.default_rng(0)
    sample = points[rng.permutation(len(points))[: _ROWS_PER_CENTROID * n_lists]]
    centroids = update_centroids(sample, sample[:n_lists], signed)
    probes = search_nearest(points, centroids, _N_PROBE, signed).indices

    def search_list(inverted_list: tuple[NDArray, NDArray]) -> None:
        members, other_probes = inverted_list
        # Members come first: they are nearest, so they raise the thresholds early.
        candidates = np.r_[members, other_probes // (_N_PROBE - 1)].astype(np.int32)
        if len(candidates) <= top.indices.shape[1]:
            candidates = np.arange(len(points), dtype=np.int32)
        queries = points[members]
        query_ids = members.astype(np.int32)
        for columns in _split_tiles(len(candidates) if len(members) else 0):
            candidate_points = points.take(candidates[columns], axis=0)
            for rows in _split_tiles(len(members)):
                scores = _compute_scores(queries[rows], candidate_points, signed)
                update_top_k(scores, query_ids[rows], candidates[columns], *top, True, False)

    assigned = group_indices(probes[:, 0], n_lists)
    probing = group_indices(probes[:, 1:].ravel(), n_lists)
    parallel_map(search_list, list(zip(assigned, probing, strict=True)))
