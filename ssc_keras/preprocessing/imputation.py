"""Impute missing entries from a low-rank model: regularized iterative PCA (Josse, Husson 2012)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.linalg import matmul, normalize_rows
from ssc_keras.preprocessing.pca import compute_top_eigenpairs

_MAX_RANK = 56
ROWS_PER_COMPONENT = 4  # With fewer, the components would memorize, and so reveal, single rows.
_MAX_LEVERAGE = 0.5  # A component that one row dominates would reveal that row.
_MIN_ROWS_PER_COLUMN = 3
_N_ITERATIONS = 12  # Each multiplies the error by about the missing fraction.
_N_COMPLETE_ITERATIONS = 3  # Without missing entries, only the components have to converge.


class Imputer(NamedTuple):
    """A mean, and principal components that are shrunk by their fraction of noise."""

    mean: NDArray
    """Shape (n_features,)."""
    basis: NDArray
    """Shape (n_features, rank)."""

    @classmethod
    def fit(cls, rows: NDArray, n_distinct_rows: int, affine: bool) -> Imputer:
        """Fit the model to dense `rows`, in which NaN marks a missing entry.

        Unless `affine`, the mean is 0 and rows weigh equally, so that a row's scale has no effect.
        """
        n_rows, n_features = rows.shape
        is_missing = np.isnan(rows)
        is_complete = not is_missing.any()
        values = rows if is_complete else np.where(is_missing, 0, rows)
        # A column that few rows use would identify them, so it is imputed as 0.
        is_common = np.count_nonzero(values, axis=0) >= _MIN_ROWS_PER_COLUMN
        n_observed = np.maximum(n_rows - np.count_nonzero(is_missing, axis=0), 1)
        mean = affine * is_common * values.sum(axis=0, dtype=np.float64) / n_observed
        centered = (values - mean).astype(np.float32)
        centered[is_missing | ~is_common] = 0
        if affine:
            centered /= max(centered.max(), -centered.min()) or 1
        else:
            centered = normalize_rows(centered)
        rank = min(_MAX_RANK, n_distinct_rows // ROWS_PER_COMPONENT, n_features // 2)
        if rank == 0 or not centered.any():
            return cls(mean, np.zeros((n_features, 1), np.float32))

        components = np.random.default_rng(0).standard_normal((n_features, rank), np.float32)
        scores = matmul(centered, components)
        for _ in range(_N_COMPLETE_ITERATIONS if is_complete else _N_ITERATIONS):
            loadings = matmul(centered.T, _orthonormalize_columns(scores))
            components = _orthonormalize_columns(loadings)
            scores = matmul(centered, components)
            variances = np.square(scores, dtype=np.float64).sum(axis=0)
            residual = np.vecdot(centered, centered).sum(dtype=np.float64) - variances.sum()
            noise = max(residual, 0) / (min(n_rows, n_features) - len(variances))
            shrinkage = np.clip(1 - noise / variances, 0, 1).astype(np.float32)
            if not is_complete:
                np.copyto(centered, matmul(scores * shrinkage, components.T), where=is_missing)
        is_shared = np.square(scores).max(axis=0) < _MAX_LEVERAGE * variances
        return cls(mean, components * np.sqrt(shrinkage * is_shared))

    def format_nodes(self, source: str, target: str) -> str:
        """Return ONNX nodes that fill the NaN of `source`. Observed entries do not change."""
        iterations = "".join(
            f"""
            scores_{index} = MatMul(centered_{index}, basis)
            estimate_{index + 1} = Gemm<transB = 1>(scores_{index}, basis)
            centered_{index + 1} = Where(is_gap, estimate_{index + 1}, centered)"""
            for index in range(_N_ITERATIONS)
        )
        return f"""
            is_gap = IsNaN({source})
            centered = Sub({source}, mean)
            centered_0 = Where(is_gap, zero, centered)
            {iterations}
            estimate = Add(estimate_{_N_ITERATIONS}, mean)
            {target} = Where(is_gap, estimate, {source})
        """


def _orthonormalize_columns(columns: NDArray) -> NDArray:
    """Return the left singular vectors of `columns`."""
    columns = columns.astype(np.float64)
    eigenvalues, vectors = compute_top_eigenpairs(columns.T @ columns, columns.shape[1])
    return (columns @ (vectors / np.sqrt(eigenvalues))).astype(np.float32)
