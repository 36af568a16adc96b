"""Reduction of very wide sparse rows to the columns that were nonzero in the training data."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serving._utils.matrices import FLOAT32_MAX, is_sparse

_MAX_EXPONENT = 80  # exp(80) is within the range of float32.


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """A selection of columns, followed by one remainder column that summarizes all the others.

    The remainder column preserves the norm of each row, so a row with many words that were not in
    the training data still gets a high anomaly score.

    Attributes:
        n_features: The number of input columns.
        column_indices: The indices of the selected columns in ascending order, shape (n_selected,).
        counts: Whether the model computes the norm of log(1 + |x|) rather than that of x.
    """

    n_features: int
    column_indices: NDArray
    counts: bool

    def transform(self, rows: Any) -> Any:
        """Select the columns, and append the remainder column.

        Args:
            rows: A dense or CSR matrix, shape (n_rows, n_features).

        Returns:
            A float64 matrix in the same format, shape (n_rows, n_selected + 1).
        """
        if is_sparse(rows):
            return self._select_sparse_columns(rows)
        magnitudes = self._compute_magnitudes(np.delete(rows, self.column_indices, axis=1))
        remainders = self._compute_remainders(np.linalg.norm(magnitudes, axis=1))
        return np.column_stack([rows[:, self.column_indices], remainders])

    def expand_columns(self, rows: NDArray) -> Any:
        """Restore the selected columns to their input indices, and drop the remainder column.

        Args:
            rows: A dense matrix, shape (n_rows, n_selected + 1).

        Returns:
            A CSR array, shape (n_rows, n_features).
        """
        from scipy.sparse import csr_array

        selected = csr_array(rows[:, :-1])
        return csr_array(
            (selected.data, self.column_indices[selected.indices], selected.indptr),
            shape=(len(rows), self.n_features),
        )

    def to_json(self) -> str:
        """Serialize the selection for a model file."""
        return json.dumps(
            {
                "n_features": self.n_features,
                "kept": self.column_indices.tolist(),
                "counts": self.counts,
            }
        )

    @classmethod
    def from_json(cls, text: str | None) -> ColumnSelection | None:
        """Parse the result of `to_json`; return None if `text` is None."""
        if text is None:
            return None
        fields = json.loads(text)
        return cls(fields["n_features"], np.array(fields["kept"], np.int64), fields["counts"])

    def _select_sparse_columns(self, rows: Any) -> Any:
        """Implement `transform` for a CSR matrix, in time linear in its nonzero entries."""
        n_rows = rows.shape[0]
        n_selected = len(self.column_indices)
        rows = rows.astype(np.float64)
        rows.sum_duplicates()
        output_columns = np.searchsorted(self.column_indices[:-1], rows.indices)
        is_selected = self.column_indices[output_columns] == rows.indices

        other_entries = np.flatnonzero(~is_selected)
        other_rows = np.searchsorted(rows.indptr, other_entries, "right") - 1
        magnitudes = self._compute_magnitudes(rows.data[other_entries])
        norms = np.sqrt(np.bincount(other_rows, magnitudes**2, minlength=n_rows))
        remainders = self._compute_remainders(norms)

        # Each row's remainder follows its selected entries, so the columns stay sorted.
        offsets = rows.indptr - np.searchsorted(other_entries, rows.indptr)
        values = np.insert(rows.data[is_selected], offsets[1:], remainders)
        columns = np.insert(output_columns[is_selected], offsets[1:], n_selected)
        indptr = offsets + np.arange(n_rows + 1)
        selected = type(rows)((values, columns, indptr), shape=(n_rows, n_selected + 1))
        selected.eliminate_zeros()
        return selected

    def _compute_magnitudes(self, values: NDArray) -> NDArray:
        """Return the absolute values as they enter the model's row norm."""
        magnitudes = np.abs(values, dtype=np.float64)
        # The graph reports NaN as invalid input; clipping would hide the overflow.
        magnitudes[magnitudes > FLOAT32_MAX] = np.nan
        return np.log1p(magnitudes) if self.counts else magnitudes

    def _compute_remainders(self, norms: NDArray) -> NDArray:
        """Return the values whose magnitudes are `norms`, clipped to the range of float32."""
        if self.counts:
            return np.expm1(norms.clip(max=_MAX_EXPONENT))
        return norms.clip(max=FLOAT32_MAX)
