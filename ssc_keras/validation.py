"""Validate the input data of the estimator and of `cluster_points`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from serving import Dataset, Schema, embed
from serving.dataset import convert_table
from serving.model.empty_rows import EmptyRowCounter, find_empty_rows
from serving.preprocessing.annotated_data import convert_anndata
from serving.preprocessing.conversion import convert_to_array, convert_to_rows, get_column_names
from serving.preprocessing.count_data import check_count_scale
from serving.preprocessing.featurization import extract_items
from ssc_keras._utils.blocks import Matrix
from ssc_keras._utils.forks import check_not_forked
from ssc_keras._utils.tf_datasets import read_tf_dataset
from ssc_keras.config import FitConfig
from ssc_keras.preprocessing.preparation import Preparation
from ssc_keras.preprocessing.sampling import sample_indices

_FINGERPRINT_ROWS = 256
# Cell types descend from a few lineages, whose wide gaps would otherwise decide the count.
_CELL_COUNT_PREFERENCE = 0.25
_ESTIMATOR_NAME = "SubspaceClustering"


class InputSpec(NamedTuple):
    """How the fitted data was converted to rows, so that new data is converted identically."""

    schema: Schema
    n_features: int
    image_shape: tuple[int, ...] | None
    preparation: Preparation = Preparation()

    def check_rows(self, X: Any) -> Matrix:
        """Return new data as a 2-D array or CSR, with the same conversion as `Clusterer`."""
        check_not_forked()
        rows = convert_to_rows(read_tf_dataset(X), self.schema, self.n_features)
        if rows.shape[1] != self.n_features:
            message = (
                f"X has {rows.shape[1]} features, but {_ESTIMATOR_NAME} is expecting "
                f"{self.n_features} features as input."
            )
            if rows.shape[0] == self.n_features:
                message += f" It has {self.n_features} rows: should it be transposed?"
            raise ValueError(message)
        return _check_numeric(rows, min_size=1)

    def prepare_rows(self, rows: Matrix) -> tuple[Matrix, NDArray]:
        """Return what `Preparation.transform` does for the result of `check_rows`."""
        check_count_scale(rows, self.schema.count_scale)
        if self.preparation.changes_columns:  # It could turn an infinity into a missing entry.
            find_empty_rows(rows, True, columns=self.schema.columns, allow_nan=True)
        return self.preparation.transform(rows)

    @property
    def prepared_columns(self) -> tuple[str, ...] | None:
        """The names of the columns of prepared rows, if they have names."""
        return None if self.preparation.changes_columns else self.schema.columns

    def adjust_config(self, config: FitConfig) -> FitConfig:
        """Return the configuration for prepared rows. Those of texts are word counts."""
        if self.preparation.counts is not None:
            return replace(config, word_counts=False, count_preference=_CELL_COUNT_PREFERENCE)
        if self.preparation.table is not None:
            return replace(config, word_counts=False)
        is_text = self.schema.vocabulary and config.word_counts is None
        return replace(config, word_counts=True) if is_text else config


def convert_input(X: Any, metadata_columns: Sequence[str] = ()) -> Any:
    """Return an AnnData or a mixed table as a `Dataset`, and a `tf.data.Dataset` as an array."""
    check_not_forked()
    return convert_table(convert_anndata(read_tf_dataset(X)), metadata_columns)


def check_fit_input(X: Any) -> tuple[Matrix, InputSpec]:
    """Return the result of `convert_input` as a 2-D numeric array or CSR, and its spec.

    `X` is not copied if it is one already.
    """
    if not isinstance(X, Dataset):
        texts = extract_items(X, "text")
        if texts:
            X = embed(X if hasattr(X, "name") else texts)  # A Series names the text column.
    schema = None
    if isinstance(X, Dataset):
        schema = X.schema
        X = X.points
    column_names = get_column_names(X)
    rows = convert_to_array(X, column_names)
    image_shape = rows.shape[1:] if rows.ndim > 2 else None
    if schema is None:
        # A column of vectors expands to several features, which its name does not describe.
        has_names = column_names and rows.shape[1:] == (len(column_names),)
        columns = tuple(column_names or ()) if has_names else None
        schema = Schema(columns=columns, image_shape=image_shape)
    if image_shape is not None:
        rows = rows.reshape(len(rows), math.prod(image_shape))
    rows = _check_numeric(rows, min_size=2)
    return rows, InputSpec(schema, rows.shape[1], image_shape)


def is_dask(X: Any) -> bool:
    """Return whether `X` is a Dask array, without importing Dask."""
    return hasattr(X, "map_blocks") and hasattr(X, "rechunk")


def compute_fingerprint(rows: Matrix) -> NDArray:
    """Return the row count and checksums of a sample of `rows`, the same for dense and sparse."""
    sample = rows[np.sort(sample_indices(rows.shape[0], _FINGERPRINT_ROWS))]
    sums = np.nan_to_num(sample @ np.linspace(1, 2, rows.shape[1]))
    return np.r_[rows.shape[0], np.resize(sums, _FINGERPRINT_ROWS)]


def find_usable_rows(
    rows: Matrix, spec: InputSpec, affine: bool, warn: bool = True, allow_nan: bool = False
) -> NDArray:
    """Return a mask of the rows with data. A row of zeros lies in every linear subspace."""
    is_empty, is_missing = find_empty_rows(rows, affine, 0, spec.prepared_columns, allow_nan)
    if is_empty.all():
        raise ValueError(
            f"X must have a row with data; its {len(is_empty):,} rows are all zeros or all missing."
        )
    if warn:
        EmptyRowCounter().add(is_empty, is_missing).warn()
    return ~is_empty


def check_empty_rows(rows: Matrix, spec: InputSpec, affine: bool) -> None:
    """Warn about new rows without data, and raise a ValueError for one that is partly NaN."""
    EmptyRowCounter().add(*find_empty_rows(rows, affine, columns=spec.prepared_columns)).warn()


def _check_numeric(rows: Any, min_size: int) -> Matrix:
    """Return `rows` as a numeric array or CSR with at least `min_size` rows and columns."""
    return check_array(
        rows,
        accept_sparse="csr",
        ensure_all_finite=False,  # `find_empty_rows` names the row and the column.
        ensure_min_features=min_size,
        ensure_min_samples=min_size,
        estimator=_ESTIMATOR_NAME,
        input_name="X",
    )
