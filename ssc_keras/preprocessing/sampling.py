"""Choose the rows that enter a fit, so that small clusters of a very large data set survive."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from serving.model.empty_rows import EmptyRowCounter
from ssc_keras._utils.blocks import Matrix, map_row_blocks, to_dense
from ssc_keras._utils.labels import compact_labels, rank_within_label
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras.config import FitConfig
from ssc_keras.preprocessing.ordering import RowOrder

PILOT_SIZE = 3000  # The rows that select the projection. More cost quadratic time for little gain.
_N_LANDMARKS = 256  # A uniform sample, from which remoteness is measured.
_REMOTE_FRACTION = 0.05  # Of a sample, the rows chosen for their distance from the landmarks.
_ROWS_PER_KNOWN_LABEL = 20  # Enough to fit a cluster that the sample would otherwise miss.


class DistributedSample(NamedTuple):
    """The rows that Dask's workers return from a data set that is spread over them."""

    indices: NDArray
    points: NDArray
    n_rows: int
    """The number of rows with data in the whole data set."""
    empty: EmptyRowCounter


class RowSample(NamedTuple):
    """The rows that enter a fit."""

    indices: NDArray
    """In canonical order."""
    is_uniform: NDArray
    """For each, whether it was drawn uniformly, and so resembles a new row."""
    representatives: NDArray
    """For every row of the input, the first identical row."""
    weight: float
    """The number of rows of the whole data set that each sampled row stands for."""
    input_weight: float = 1.0
    """The same for each row of the input."""

    @classmethod
    def draw(
        cls,
        rows: Matrix,
        is_usable: NDArray,
        config: FitConfig,
        known: NDArray | None = None,
        row_order: RowOrder | None = None,
    ) -> RowSample:
        """Draw at most `config.max_samples` usable rows, plus a few of each `known` label.

        `row_order` is the result of `order_rows`, if it is already computed.
        """
        order, representatives = row_order or order_rows(rows, is_usable, config)
        n_uniform = _count_uniform_rows(len(order), config.max_samples)
        is_sampled = np.arange(len(order)) < n_uniform
        if n_uniform < len(order):
            landmarks = rows[order[: min(_N_LANDMARKS, n_uniform)]]
            distances = map_row_blocks(
                lambda block: compute_remoteness(to_dense(rows[block]), landmarks)[:, None],
                rows.shape[0],
                1,
                max(_N_LANDMARKS, rows.shape[1]),
            )
            ranking = np.argsort(-distances[order, 0], kind="stable")
            is_sampled[ranking[: config.max_samples - n_uniform]] = True
            if known is not None and len(labelled := np.flatnonzero(known[order] >= 0)):
                ranks = rank_within_label(compact_labels(known[order[labelled]]))
                is_sampled[labelled[ranks < _ROWS_PER_KNOWN_LABEL]] = True
        positions = np.flatnonzero(is_sampled)
        # Shuffle again, or no prefix would hold a remote row.
        if len(positions) > n_uniform:
            positions = np.random.default_rng(config.seed).permutation(positions)
        weight = len(order) / len(positions)
        return cls(order[positions], positions < n_uniform, representatives, weight)

    @classmethod
    def from_distributed(
        cls, sample: DistributedSample, is_usable: NDArray, config: FitConfig
    ) -> RowSample:
        """Use all usable rows of a `sample` that `choose_rows` has drawn."""
        usable = np.flatnonzero(is_usable)
        order, representatives = RowOrder.from_rows(sample.points, usable, config.seed)
        n_rows = sample.n_rows + sample.empty.total
        uniform = _draw_uniform_rows(n_rows, config.max_samples, config.seed)
        weight = sample.n_rows / len(order)
        return cls(order, np.isin(sample.indices[order], uniform), representatives, weight, weight)


def order_rows(rows: Matrix, is_usable: NDArray, config: FitConfig) -> RowOrder:
    """Return the canonical order of the usable `rows`."""
    usable = np.flatnonzero(is_usable)
    # Where nothing is sampled, a seed could only change how near ties resolve.
    seed = config.seed if len(usable) > min(PILOT_SIZE, config.max_samples) else 0
    return RowOrder.from_rows(rows, usable, seed)


def sample_indices(n_rows: int, size: int, seed: int = 0) -> NDArray:
    """Return at most `size` distinct indices in random order. A stride could follow the classes."""
    return np.random.default_rng(seed).choice(n_rows, min(size, n_rows), replace=False)


def choose_rows(
    n_rows: int, size: int, seed: int, find_remote: Callable[[NDArray, int], NDArray]
) -> NDArray:
    """Return at most `size` ascending indices, for rows that are not in memory.

    Most are drawn uniformly by position. The rest are `find_remote(landmark_indices, count)`: the
    rows farthest from the landmarks, where a cluster too small to be drawn will lie.
    """
    if n_rows <= size:
        return np.arange(n_rows)
    uniform = _draw_uniform_rows(n_rows, size, seed)
    return np.union1d(uniform, find_remote(np.sort(uniform[:_N_LANDMARKS]), size - len(uniform)))


def compute_remoteness(rows: Matrix, landmarks: Matrix) -> Matrix:
    """Return one minus each row's largest absolute cosine with the landmarks; 0 for a zero row.

    It uses only array operators, so that on a Dask array the workers need only NumPy.
    """
    norms = np.sqrt(np.einsum("nd,nd->n", rows, rows, dtype=np.float64))
    largest = abs(rows @ to_dense(normalize_rows(landmarks)).T).max(axis=1)
    return (norms - largest) / (norms + 1e-300)


def _count_uniform_rows(n_rows: int, size: int) -> int:
    return n_rows if n_rows <= size else max(size - max(int(_REMOTE_FRACTION * size), 1), 1)


def _draw_uniform_rows(n_rows: int, size: int, seed: int) -> NDArray:
    return sample_indices(n_rows, _count_uniform_rows(n_rows, size), seed)
