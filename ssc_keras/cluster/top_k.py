"""Select the largest entries of each row of a score matrix."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import ArrayLike, NDArray

from ssc_keras._utils.jit import compile_kernel

_CHUNK = 32  # Scores compared at once; one bit of a mask each.


class TopK(NamedTuple):
    """Each row's best scores so far, descending, and their column indices: (n, k) each."""

    scores: NDArray
    indices: NDArray

    @classmethod
    def create_empty(cls, n_rows: int, k: int) -> TopK:
        """Return lists that any finite score enters."""
        return cls(np.full((n_rows, k), -np.inf, np.float32), np.zeros((n_rows, k), np.int32))


def select_top_k(scores: ArrayLike, k: int) -> TopK:
    """Return the `k` largest magnitudes in each row of `scores`. Ties go to the lower index."""
    magnitudes = np.abs(np.asarray(scores), dtype=np.float32, order="C")
    n_rows, n_columns = magnitudes.shape
    top = TopK.create_empty(n_rows, k)
    row_ids = np.arange(n_rows, dtype=np.int32)
    update_top_k(magnitudes, row_ids, np.arange(n_columns, dtype=np.int32), *top, False, False)
    return top


@compile_kernel
def update_top_k(
    scores: NDArray,
    row_ids: NDArray,
    column_ids: NDArray,
    top_scores: NDArray,
    top_indices: NDArray,
    exclude_self: bool,
    is_symmetric: bool,
) -> None:
    """Merge a tile of `scores` into the top-k lists of its `row_ids`, in place.

    With `exclude_self`, a column whose id equals the row's is skipped. With `is_symmetric`, each
    score also enters its column's list, which halves the products of an all-pairs search.
    """
    last = top_scores.shape[1] - 1
    if last < 0:  # k is 0, as for a single point that may not code itself.
        return
    column_thresholds = np.empty(len(column_ids), np.float32)
    for column in range(len(column_ids)):
        column_thresholds[column] = top_scores[column_ids[column], last] if is_symmetric else np.inf
    for row in range(len(row_ids)):
        row_id = row_ids[row]
        threshold = top_scores[row_id, last]
        for start in range(0, len(column_ids), _CHUNK):
            values = scores[row, start : start + _CHUNK]
            thresholds = column_thresholds[start : start + _CHUNK]
            mask = np.uint32((1 << len(values)) - 1)
            if len(values) == _CHUNK:  # This loop vectorizes, and leaves 0 for most chunks.
                mask = np.uint32(0)
                for bit in range(_CHUNK):
                    is_hit = (values[bit] > threshold) | (values[bit] > thresholds[bit])
                    mask = np.uint32(mask | np.uint32(np.uint32(is_hit) << np.uint32(bit)))
            while mask:
                offset: int = trailing_zeros(mask)  # type: ignore[call-arg]
                mask = np.uint32(mask & (mask - 1))
                column_id = column_ids[start + offset]
                value = values[offset]
                if exclude_self and column_id == row_id:
                    continue
                if value > threshold:
                    threshold = _insert_sorted(top_scores, top_indices, row_id, value, column_id)
                if value > thresholds[offset]:
                    thresholds[offset] = _insert_sorted(
                        top_scores, top_indices, column_id, value, row_id
                    )


@compile_kernel
def _insert_sorted(
    top_scores: NDArray, top_indices: NDArray, row: int, score: float, index: int
) -> float:
    """Insert an entry into one descending list, and return the list's new minimum."""
    position = top_scores.shape[1] - 1
    while position > 0 and top_scores[row, position - 1] < score:
        top_scores[row, position] = top_scores[row, position - 1]
        top_indices[row, position] = top_indices[row, position - 1]
        position -= 1
    top_scores[row, position] = score
    top_indices[row, position] = index
    return top_scores[row, top_scores.shape[1] - 1]
