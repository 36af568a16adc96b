"""Score each row's neighborhood in a batch by its evidence of being a new group.

The model's prototypes are centroids of its training rows. They reconstruct the mean of an
in-distribution neighborhood up to sampling noise, but not that of a new group, even if each of its
rows has an in-distribution novelty.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from serving.model.similarities import normalize_rows

BASE_SIZE = 22
"""The number of rows in the smallest neighborhood."""
CORE_SIZE = 16
"""The number of central rows that define a neighborhood of `BASE_SIZE`."""

_PROTOTYPE_COUNTS = (1, 3, 8)
_N_ROW_PURSUIT_STEPS = 12
_N_MEAN_PURSUIT_STEPS = 30
_PURSUIT_STEP_SIZE = 0.6
_RESIDUAL_SIMILARITY_WEIGHT = 2
_MIN_VARIANCE = 1e-4
_MIN_COHESION = 1e-3

# The weights come from a logistic regression on withheld classes; see benchmarks/drift.py.
_NOVELTY_WEIGHT = 8
_CONFIDENCE_WEIGHT = -2.1
_RESIDUAL_RATIO_WEIGHT = 5.9
_RESIDUAL_WEIGHT = 3.8
_COHESION_WEIGHT = 0.9
_THRESHOLD = -2.6
_NOVELTY_ONLY_THRESHOLD = 5  # Without prototypes.
_NOVELTY_ONLY_SCALE = 2  # Gives those scores the same range.
_ROW_NOVELTY_FRACTION = 0.6  # In a row's score; the remainder is its neighborhoods' novelty.
# The residual ratio is relative to this quantile of the batch. The two limits apply to a batch
# of which new groups are a large part.
_BASELINE_QUANTILE = 0.85
_MAX_BASELINE_SPREAD = 0.5
_MAX_BASELINE = 1.5


class ScanResult(NamedTuple):
    """The neighborhoods of one size: one for each of n rows."""

    neighborhoods: NDArray
    """Shape (n, size): row indices, the most central first."""
    scores: NDArray
    """Shape (n,): positive for a new group; typically about -8 for in-distribution rows."""
    row_scores: NDArray
    """Shape (n,): the mean score of the neighborhoods that contain each row."""


class NeighborhoodScan:
    """The neighborhoods of n rows, and their scores.

    Args:
        similarities: The similarities of the input rows, shape (n, n).
        novelty: Shape (n,).
        confidence: Shape (n,).
        embeddings: The model's unit embedding of each row, shape (n, width), or None.
        prototypes: The model's prototypes, shape (n_prototypes, width), or None.
        is_sign_invariant: Whether a row and its negation are the same point.

    Attributes:
        similarities: Those given, plus those of the embeddings and of their residuals.
        has_prototypes: Whether the scores use prototypes. Otherwise they use only the novelty.
    """

    def __init__(
        self,
        similarities: NDArray,
        novelty: NDArray,
        confidence: NDArray,
        embeddings: NDArray | None,
        prototypes: NDArray | None,
        is_sign_invariant: bool,
    ) -> None:
        self.similarities = similarities
        self._input_similarities = similarities
        self._novelty_scores = _NOVELTY_WEIGHT * novelty**3
        self._confidence_scores = _CONFIDENCE_WEIGHT * _compute_quantiles(confidence)
        self._is_sign_invariant = is_sign_invariant
        self.has_prototypes = embeddings is not None and prototypes is not None
        if embeddings is None or prototypes is None:
            return
        center = 0 if is_sign_invariant else embeddings.mean(axis=0)
        self._embeddings = normalize_rows(embeddings - center)
        self._prototypes = normalize_rows(normalize_rows(prototypes) - center)
        residuals = normalize_rows(self._compute_residuals(self._embeddings, _N_ROW_PURSUIT_STEPS))
        residuals = normalize_rows(residuals - residuals.mean(axis=0))
        self._cosines = self._embeddings @ self._embeddings.T
        self.similarities = (
            similarities
            + self._remove_sign(self._cosines)
            + _RESIDUAL_SIMILARITY_WEIGHT * self._remove_sign(residuals @ residuals.T)
        )

    def score_neighborhoods(self, size: int) -> ScanResult:
        """Find and score the neighborhoods of `size` rows, which is at least `BASE_SIZE`."""
        n_rows = len(self.similarities)
        # Each pass ranks the rows by their similarity to the whole core of the previous one.
        core_size = size * CORE_SIZE // BASE_SIZE
        neighborhoods = find_largest(self.similarities, core_size)
        for count in core_size, size:
            core_similarities = _encode_indices(neighborhoods, n_rows) @ self.similarities
            neighborhoods = find_largest(core_similarities, count)
        membership = _encode_indices(neighborhoods, n_rows)

        novelty_scores = membership @ self._novelty_scores
        if self.has_prototypes:
            scores = novelty_scores + membership @ self._confidence_scores - _THRESHOLD
            scores += self._score_cohesion(membership, size)
            scores += self._score_residuals(membership, size)
        else:
            scores = _NOVELTY_ONLY_SCALE * (novelty_scores - _NOVELTY_ONLY_THRESHOLD)

        np.fill_diagonal(membership, 1 / size)
        membership /= membership.sum(axis=0)
        row_scores = (scores - _ROW_NOVELTY_FRACTION * novelty_scores) @ membership
        row_scores += _ROW_NOVELTY_FRACTION * self._novelty_scores
        return ScanResult(neighborhoods, scores, row_scores)

    def _score_cohesion(self, membership: NDArray, size: int) -> NDArray:
        """Score the mean similarity within each neighborhood, relative to that of the others."""
        means = np.vecdot(membership @ self._input_similarities, membership)
        log_cohesion = np.log(np.maximum((means * size - 1) / (size - 1), _MIN_COHESION))
        return _COHESION_WEIGHT * (log_cohesion - np.median(log_cohesion))

    def _score_residuals(self, membership: NDArray, size: int) -> NDArray:
        """Score the part of each neighborhood's mean that the prototypes do not reconstruct."""
        weights = membership * np.sign(self._cosines) if self._is_sign_invariant else membership
        means = weights @ self._embeddings
        squared_norms = np.vecdot(means, means)
        variances = np.maximum((1 - squared_norms) * size / (size - 1), _MIN_VARIANCE)

        def rescale_noise(squared_residuals: NDArray) -> NDArray:
            """Give the residuals of every size the sampling noise of `CORE_SIZE` rows."""
            added_noise = variances * (1 / CORE_SIZE - 1 / size)
            return np.maximum(squared_residuals + added_noise, _MIN_VARIANCE / CORE_SIZE)

        local_residuals = rescale_noise(squared_norms - self._compute_explained_norms(means) ** 2)
        log_ratios = np.log(local_residuals / variances * CORE_SIZE)
        median, quantile = np.quantile(log_ratios, [0.5, _BASELINE_QUANTILE])
        baseline = min(quantile, median + _MAX_BASELINE_SPREAD, _MAX_BASELINE)
        residuals = self._compute_residuals(means, _N_MEAN_PURSUIT_STEPS)
        log_residuals = np.log(rescale_noise(np.vecdot(residuals, residuals)))
        return _RESIDUAL_RATIO_WEIGHT * (log_ratios - baseline) + _RESIDUAL_WEIGHT * log_residuals

    def _compute_explained_norms(self, vectors: NDArray) -> NDArray:
        """Return each vector's longest projection onto a mean of its nearest prototypes."""
        products = vectors @ self._prototypes.T
        nearest = find_largest(self._remove_sign(products), _PROTOTYPE_COUNTS[-1])
        signs = np.sign(products) if self._is_sign_invariant else 1
        norms = []
        for count in _PROTOTYPE_COUNTS:
            weights = signs * _encode_indices(nearest[:, :count], len(self._prototypes))
            norms.append(np.vecdot(normalize_rows(weights @ self._prototypes), vectors))
        return np.maximum(np.max(norms, axis=0), 0)

    def _compute_residuals(self, vectors: NDArray, n_steps: int) -> NDArray:
        """Return the residuals of `vectors` after damped matching pursuit over the prototypes."""
        gram = self._prototypes @ self._prototypes.T
        products = vectors @ self._prototypes.T
        codes = np.zeros_like(products)
        rows = np.arange(len(vectors))
        for _ in range(n_steps):
            atoms = self._remove_sign(products).argmax(axis=1)
            steps = _PURSUIT_STEP_SIZE * products[rows, atoms]
            if not self._is_sign_invariant:
                steps = np.maximum(steps, 0)
            codes[rows, atoms] += steps
            products -= steps[:, None] * gram[atoms]
        return vectors - codes @ self._prototypes

    def _remove_sign(self, products: NDArray) -> NDArray:
        return np.abs(products) if self._is_sign_invariant else products


def find_largest(values: NDArray, count: int) -> NDArray:
    """Return the column indices of the `count` largest values of each row, in descending order."""
    count = min(count, values.shape[1])
    indices = np.argpartition(-values, count - 1, axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(values, indices, axis=1), axis=1)
    return np.take_along_axis(indices, order, axis=1)


def _encode_indices(indices: NDArray, n_columns: int) -> NDArray:
    """Return a matrix whose rows each average the columns in a row of `indices`."""
    weights = np.zeros((len(indices), n_columns), np.float32)
    np.put_along_axis(weights, indices, 1 / indices.shape[1], axis=1)
    return weights


def _compute_quantiles(values: NDArray) -> NDArray:
    """Return the mid-rank of each value, scaled to the interval from 0 to 1."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values))[inverse]
