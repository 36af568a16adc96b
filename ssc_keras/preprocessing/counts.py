"""Reduce deep counts, such as a cell's transcripts: normalize, log, select, and project.

Shallow counts, such as the words of a text, are weighted by `Preprocessor` instead.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ssc_keras._utils.blocks import Matrix
from ssc_keras.preprocessing.imputation import ROWS_PER_COMPONENT
from ssc_keras.preprocessing.pca import compute_principal_components

MIN_COUNT_COLUMNS = 100
_MIN_DEPTH = 500  # The median row total. Few texts have this many words, and few cells fewer reads.
_MIN_ZERO_FRACTION = 0.05
_MIN_COUNT_RANGE = 12  # The maximum over the median nonzero value. Gray levels stay below it.
_MAX_LOW_COUNT = 5  # A tenth of nonzero counts are at most this, unlike a sensor's readings.
_MIN_SCALED_RANGE = 200  # The range that fractional or scaled counts need. Embeddings stay below.
_MIN_CONCENTRATION = 0.5  # And their fraction in the top tenth of the columns.
_MAX_TOTAL_SPREAD = 0.02  # The relative spread of row totals that have been normalized.
_TARGET_DEPTH = 2000  # Near a shallow cell's depth, so that log(1 + x) does not amplify its noise.
_N_SELECTED = 2000
_N_MEAN_BINS = 20  # Dispersion depends on the mean, so it is compared among similar means.
_MIN_DETECTIONS = 3
N_COMPONENTS = 30


class CountReducer(NamedTuple):
    """The map from counts to centered principal components of the most variable columns."""

    log_base: NDArray
    """A scalar: the natural logarithm of the base if the input is log(1 + count), or else 0."""
    sources: NDArray
    """The ascending indices of the selected columns, shape (n_selected,)."""
    means: NDArray
    """Their mean logarithms, shape (n_selected,)."""
    projection: NDArray
    """Shape (n_selected, n_components)."""

    @classmethod
    def fit(cls, rows: Matrix, log_base: float) -> CountReducer:
        """Fit to `rows`, none of which is all zeros."""
        logs = _convert_to_counts(rows, log_base)
        logs.data *= np.repeat(_TARGET_DEPTH / logs.sum(axis=1), np.diff(logs.indptr))
        np.log1p(logs.data, out=logs.data)
        n_rows, n_features = logs.shape
        means = np.bincount(logs.indices, logs.data, n_features) / n_rows
        variances = np.bincount(logs.indices, logs.data**2, n_features) / n_rows - means**2
        is_detected = np.bincount(logs.indices, minlength=n_features) >= _MIN_DETECTIONS
        sources = _select_variable_columns(means, variances, is_detected & (variances > 1e-9))

        # Between no scaling, where a few columns dominate, and unit variance, where noise does.
        scales = (variances[sources] ** -0.25).astype(np.float32)
        scaled = logs[:, sources].toarray()
        scaled -= means[sources].astype(np.float32)
        scaled *= scales
        n_components = max(min(N_COMPONENTS, n_rows // ROWS_PER_COMPONENT), 2)
        components = compute_principal_components(scaled, n_components)[1]
        projection = (scales[:, None] * components).astype(np.float32)
        return cls(np.array(log_base), sources, means[sources], projection)

    def format_nodes(self, source: str, target: str) -> str:
        """Return ONNX nodes that reduce `source`. A missing entry takes its column's mean."""
        exponentiation = f"""
            exponents = Mul({source}, log_base)
            powers = Exp(exponents)
            counts = Sub(powers, one)
        """
        return f"""
            {exponentiation if self.log_base else f"counts = Identity({source})"}
            is_unknown = IsNaN(counts)
            known_counts = Where(is_unknown, zero, counts)
            depths = ReduceSum(known_counts, column_axis)
            target_depth = Constant<value_float = {_TARGET_DEPTH:.1f}>()
            factors = Div(target_depth, depths)
            selected = Gather<axis = 1>(counts, sources)
            normalized = Mul(selected, factors)
            shifted = Add(normalized, one)
            logs = Log(shifted)
            deviations = Sub(logs, means)
            is_blank = IsNaN(selected)
            filled = Where(is_blank, zero, deviations)
            {target} = MatMul(filled, projection)
        """


def detect_deep_counts(rows: Matrix) -> float | None:
    """Return the `log_base` of `rows` if they hold deep counts, and otherwise None.

    Logarithms are recognized by the equal row totals that depth normalization gave their counts.
    With few columns they have already been selected, and need no further step.
    """
    if rows.shape[1] < MIN_COUNT_COLUMNS or rows.min() < 0:
        return None
    counts = _convert_to_counts(rows, 0)
    values = counts.data
    # Neither a missing entry nor a masked band of a spectrum is a count of zero.
    n_used = rows.shape[0] * np.count_nonzero(np.bincount(counts.indices))
    n_zeros = n_used - (rows != 0).sum()
    if not len(values) or n_zeros <= _MIN_ZERO_FRACTION * n_used or values.min() < 0:
        return None
    if values.max() < np.log2(1e6) and rows.shape[1] > _N_SELECTED:
        for log_base in np.log([np.e, 2]):
            totals = _convert_to_counts(counts, log_base).sum(axis=1)
            is_normalized = totals.std() < _MAX_TOTAL_SPREAD * totals.mean()
            if is_normalized and totals.mean() > _MIN_DEPTH and (values % 1).any():
                return float(log_base)
    if np.median(counts.sum(axis=1)) < _MIN_DEPTH:
        return None
    low, median = np.quantile(values, [0.1, 0.5])
    if np.mean(values % 1 == 0) > 0.9 and low <= _MAX_LOW_COUNT:
        return 0.0 if values.max() > _MIN_COUNT_RANGE * median else None
    column_totals = np.sort(counts.sum(axis=0))
    concentration = column_totals[-len(column_totals) // 10 :].sum() / column_totals.sum()
    is_scaled = concentration > _MIN_CONCENTRATION and values.max() > _MIN_SCALED_RANGE * median
    return 0.0 if is_scaled else None


def _convert_to_counts(rows: Matrix, log_base: float) -> sp.csr_array:
    """Return a float32 CSR copy of `rows`, with 0 for NaN and any logarithm undone."""
    counts = sp.csr_array(rows, dtype=np.float32, copy=True)
    counts.sum_duplicates()
    np.nan_to_num(counts.data, copy=False)
    counts.eliminate_zeros()
    if log_base:
        np.expm1(counts.data * np.float32(log_base), out=counts.data)
    return counts


def _select_variable_columns(means: NDArray, variances: NDArray, is_eligible: NDArray) -> NDArray:
    """Return the ascending indices of the columns that vary most for their mean."""
    eligible = np.flatnonzero(is_eligible)
    if len(eligible) < 2:
        raise ValueError(f"Expected counts that vary in two or more columns; got {len(eligible)}.")
    if len(eligible) <= _N_SELECTED:
        return eligible
    eligible = eligible[np.argsort(means[eligible], kind="stable")]
    bins = np.array_split(variances[eligible] / means[eligible], _N_MEAN_BINS)
    scores = np.concatenate([(values - values.mean()) / (values.std() or 1) for values in bins])
    return np.sort(eligible[np.argsort(-scores, kind="stable")[:_N_SELECTED]])
