"""Cosine similarities between the rows of a batch and a bounded set of reference rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from serving._utils import matrices

_MAX_TABLE_WIDTH = 32  # Narrower rows often mix units, so their columns are standardized.
_SELECTION_BIAS = 2.5
_TINY = 1e-12


class Similarities:
    """The cosine similarity of normalized rows, after subtracting their mean.

    If a row and its negation get the same label, as in a model of linear subspaces, the similarity
    is the absolute cosine.

    Args:
        points: A dense or CSR matrix, shape (n_rows, n_features). Sparse rows are TF-IDF weighted.
        reference_indices: The rows that others are compared with, shape (n_references,).
        labels: The nearest cluster of each row, shape (n_rows,).

    Attributes:
        matrix: The similarities among the references, shape (n_references, n_references).
        is_sign_invariant: Whether they are absolute cosines.
    """

    def __init__(self, points: Any, reference_indices: NDArray, labels: NDArray) -> None:
        self._rows = _convert_to_unit_rows(points)
        self._reference_indices = reference_indices
        self._references = self._rows[reference_indices]
        mean = np.ravel(self._references.mean(axis=0))
        self._mean_products = self._rows @ mean
        self._mean_squared_norm = mean @ mean
        squared_norms = 1 - 2 * self._mean_products + self._mean_squared_norm
        self._centered_norms = np.sqrt(np.maximum(squared_norms, 1e-6))

        self.is_sign_invariant = False
        self.matrix = self.compare_rows(reference_indices)
        labels = labels[reference_indices]
        agreement = np.mean(labels[self.matrix.argmin(axis=1)] == labels)
        chance_agreement = np.sum((np.unique_counts(labels).counts / len(labels)) ** 2)
        if agreement > (1 + chance_agreement) / 2:
            self.is_sign_invariant = True
            self.matrix = np.abs(self.matrix)

    def compare_rows(self, indices: NDArray) -> NDArray:
        """Return the similarities of the rows at `indices`, shape (n_indices, n_references)."""
        products = self._rows[indices] @ self._references.T
        if matrices.is_sparse(products):
            products = products.toarray()
        products -= self._mean_products[indices, None] - self._mean_squared_norm
        products -= self._mean_products[self._reference_indices]
        products /= self._centered_norms[indices, None]
        products /= self._centered_norms[self._reference_indices]
        return np.abs(products) if self.is_sign_invariant else products

    def compute_cohesion(self, is_member: NDArray[np.bool_]) -> float:
        """Return the mean similarity within a group of references, less that expected of noise.

        Args:
            is_member: Shape (n_references,), with at least two members.
        """
        # Not centered: the mean of a batch that is mostly one group is that group's mean.
        members = self._references[is_member]
        products = members @ members.T
        if matrices.is_sparse(products):
            products = products.toarray()
        products = products[np.triu_indices_from(products, 1)]
        n_members, width = members.shape
        # Members were selected for their similarity, which a small group of noise has by chance.
        selection_bias = _SELECTION_BIAS / np.sqrt(n_members * width)
        if self.is_sign_invariant:
            return float(np.abs(products).mean() - np.sqrt(2 / np.pi / width) - selection_bias)
        return float(products.mean() - selection_bias)


def _convert_to_unit_rows(points: Any) -> Any:
    """Return a weighted float32 copy of `points` whose rows have unit norm."""
    if matrices.is_sparse(points):
        from scipy.sparse import csr_array

        rows = csr_array(points, dtype=np.float32, copy=True)
        rows.sum_duplicates()
        idf = np.log((rows.shape[0] + 1) / np.bincount(rows.indices)[rows.indices])
        rows.data[:] = np.nan_to_num(np.copysign(np.log1p(np.abs(rows.data)), rows.data)) * idf
        norms = np.sqrt(rows.multiply(rows).sum(axis=1))
        rows.data /= np.repeat(np.maximum(norms, _TINY), np.diff(rows.indptr))
        return rows
    rows = np.array(points, np.float32)
    np.nan_to_num(rows, copy=False)
    rows /= max(rows.max(), -rows.min()) or 1  # Squares of the raw values might overflow.
    if rows.shape[1] <= _MAX_TABLE_WIDTH:
        rows -= np.median(rows, axis=0)
        rows /= np.maximum(rows.std(axis=0), _TINY)
    return normalize_rows(rows)


def normalize_rows(rows: NDArray) -> NDArray:
    """Scale dense rows to unit norm. A zero row stays zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _TINY)
