"""Decide from the values how the rows of a fit are to be prepared, and prepare them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from serving import Schema
from serving.preprocessing.count_data import are_logarithms
from serving.preprocessing.packed_bits import create_packed_bits_hint
from ssc_keras._utils.blocks import Matrix, to_dense
from ssc_keras.config import FitConfig
from ssc_keras.preprocessing.counts import MIN_COUNT_COLUMNS, CountReducer, detect_deep_counts
from ssc_keras.preprocessing.imputation import Imputer
from ssc_keras.preprocessing.ordering import RowOrder
from ssc_keras.preprocessing.preparation import Preparation, count_missing_entries
from ssc_keras.preprocessing.preprocessor import detect_word_counts
from ssc_keras.preprocessing.sampling import order_rows
from ssc_keras.preprocessing.tables import TableEncoder, TableProjection, detect_table
from ssc_keras.validation import InputSpec, check_fit_input, find_usable_rows

_DETECTION_ROWS = 300
_COMPLETE_IMPUTER_ROWS = 1000  # Every fit of dense rows pays for these.
_FITTED_ROWS = 10_000
_MAX_FITTED_VALUES = 2**25
_MAX_SPARSE_TABLE_COLUMNS = 5000  # Centering makes a sparse table dense.


class PreparedInput(NamedTuple):
    """The rows of a fit as the later stages take them."""

    rows: Matrix
    spec: InputSpec
    is_usable: NDArray
    row_order: RowOrder
    confidence_factors: NDArray
    """Shape (n,): below 1 for a row with missing entries."""
    notes: list[str]


def prepare_input(
    X: Any, config: FitConfig, warn: bool = True, for_model: bool = True
) -> PreparedInput:
    """Validate `X`, fit its preparation, and apply it.

    Args:
        X: The result of `convert_input`.
        config: The parameters of the fit.
        warn: Whether to warn about rows without data.
        for_model: Whether new rows will be served, so that complete rows need an imputer too.
    """
    raw_rows, spec = check_fit_input(X)
    n_missing = count_missing_entries(raw_rows)
    is_usable = find_usable_rows(raw_rows, spec, config.affine, False, allow_nan=True)
    row_order = order_rows(raw_rows, is_usable, config)
    is_incomplete = is_usable & (n_missing > 0)

    preparation = _fit_conversion(raw_rows, row_order, spec.schema, config)
    if not preparation.steps and (for_model or is_incomplete.any()):
        preparation = _fit_imputation(raw_rows, row_order, is_incomplete.any(), spec.schema, config)
    sample = raw_rows[row_order.indices[:_DETECTION_ROWS]]
    schema = _record_count_scale(spec.schema, preparation, sample)
    spec = spec._replace(schema=schema, preparation=preparation)

    notes = list(filter(None, [create_packed_bits_hint(sample)]))
    rows, factors = raw_rows, np.ones(len(is_usable), np.float32)
    if preparation.changes_columns or is_incomplete.any():
        rows, factors = preparation.transform(raw_rows)
    if rows is not raw_rows or is_incomplete.any() or not is_usable.all():
        is_usable = find_usable_rows(rows, spec, config.affine, warn)
    if rows is not raw_rows:
        row_order = order_rows(rows, is_usable, config)
    if n_imputed := n_missing[is_usable].sum():
        notes.append(
            f"Missing entries that were imputed: {n_imputed:,}, in "
            f"{np.count_nonzero(n_missing[is_usable]):,} rows."
        )
    return PreparedInput(rows, spec, is_usable, row_order, factors, notes)


def _fit_conversion(
    rows: Matrix, row_order: RowOrder, schema: Schema, config: FitConfig
) -> Preparation:
    """Return the steps for a table or for deep counts, or no steps for other rows."""
    if config.standardize or schema.categories:
        return _fit_table(rows, row_order, schema, config.standardize is not False)
    has_one_unit = schema.image_shape or schema.layout or schema.input_modality
    is_decided = config.standardize is False or config.word_counts or config.backbone is not None
    if has_one_unit or is_decided:
        return Preparation()
    sample = rows[row_order.indices[:_DETECTION_ROWS]]
    log_base = detect_deep_counts(sample) if config.word_counts is None else None
    if log_base is not None and not config.affine:
        fitted_rows = rows[row_order.indices[:_FITTED_ROWS]]
        return Preparation(counts=CountReducer.fit(fitted_rows, log_base))
    if sp.issparse(rows) or not detect_table(sample) or detect_word_counts(sample):
        return Preparation()
    return _fit_table(rows, row_order, schema, standardize=True)


def _fit_table(rows: Matrix, row_order: RowOrder, schema: Schema, standardize: bool) -> Preparation:
    """Fit the three steps for a table, each on the output of those before it."""
    if sp.issparse(rows) and rows.shape[1] > _MAX_SPARSE_TABLE_COLUMNS:
        raise ValueError(
            f"standardize=True makes sparse rows dense, so X may have at most "
            f"{_MAX_SPARSE_TABLE_COLUMNS:,} columns; got {rows.shape[1]:,}."
        )
    indices = _select_fitted_rows(row_order, _FITTED_ROWS, rows.shape[1])
    sample = to_dense(rows[indices], np.float64)
    n_distinct = len(np.unique(row_order.representatives[indices]))
    categorical = {
        index for index, name in enumerate(schema.columns or ()) if name in schema.categories
    }
    table = TableEncoder.fit(sample, categorical, standardize)
    imputer = Imputer.fit(Preparation(table).transform(sample)[0], n_distinct, affine=True)
    imputed = np.nan_to_num(Preparation(table, imputer=imputer).transform(sample)[0])
    return Preparation(table, None, imputer, TableProjection.fit(imputed, n_distinct // 3))


def _fit_imputation(
    rows: Matrix, row_order: RowOrder, is_incomplete: bool, schema: Schema, config: FitConfig
) -> Preparation:
    """Return an imputer for dense rows. An embedder or a vocabulary leaves no entry missing."""
    if sp.issparse(rows) or schema.input_modality:
        return Preparation()
    size = _FITTED_ROWS if is_incomplete else _COMPLETE_IMPUTER_ROWS
    indices = _select_fitted_rows(row_order, size, rows.shape[1])
    sample = rows[indices]
    if not is_incomplete and detect_word_counts(sample[:_DETECTION_ROWS]):
        return Preparation()
    n_distinct = len(np.unique(row_order.representatives[indices]))
    return Preparation(imputer=Imputer.fit(sample, n_distinct, config.affine))


def _select_fitted_rows(row_order: RowOrder, size: int, n_features: int) -> NDArray:
    """Return the indices of at most `size` rows, or fewer of very wide ones."""
    return row_order.indices[: min(size, max(_MAX_FITTED_VALUES // n_features, _DETECTION_ROWS))]


def _record_count_scale(schema: Schema, preparation: Preparation, sample: Matrix) -> Schema:
    """Return `schema` with the fields by which new counts are checked and aligned."""
    counts = preparation.counts
    if counts is not None:
        count_scale = "log" if counts.log_base else "raw"
        return replace(schema, count_scale=count_scale, imputed_columns=tuple(counts.sources))
    n_rows, n_features = sample.shape
    is_candidate = n_features >= MIN_COUNT_COLUMNS and not preparation.changes_columns
    if not is_candidate or schema.image_shape or schema.layout or schema.input_modality:
        return replace(schema, count_scale=None, imputed_columns=())
    is_logged = (sample != 0).sum() < 0.95 * n_rows * n_features and are_logarithms(sample)
    is_imputed = is_logged and schema.columns and preparation.imputer is not None
    return replace(
        schema,
        count_scale="log" if is_logged else None,
        imputed_columns=tuple(range(n_features)) if is_imputed else (),
    )
