"""The rows to describe, with the model's label and scores for each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from serving import Dataset
from serving._utils.matrices import find_label_indices
from serving.embedders.word_counts import convert_to_texts
from serving.model.empty_rows import find_empty_rows
from serving.preprocessing.featurization import extract_items
from ssc_keras._utils.blocks import Matrix
from ssc_keras._utils.labels import group_indices
from ssc_keras.config import FitConfig
from ssc_keras.preprocessing.preprocessor import Preprocessor
from ssc_keras.preprocessing.sampling import sample_indices

_PREPROCESSOR_SAMPLE_SIZE = 5000


class ScoredRows(NamedTuple):
    """A feature matrix of shape (n, d), with arrays of shape (n,) for its rows."""

    raw_points: Matrix
    """As the model takes them, with NaN for a missing entry."""
    points: Matrix
    """In the user's columns, with any missing entry filled."""
    prepared: Matrix
    """As the model compares them."""
    has_data: NDArray
    labels: NDArray
    confidence: NDArray
    outlier_scores: NDArray
    novelty: NDArray | None
    """None for a model of format version 1."""
    is_training_data: bool
    texts: list[str] | None
    column_names: NDArray | None
    preprocessor: Preprocessor

    @classmethod
    def from_model(cls, model: Any, X: Any, texts: Any = None, columns: Any = None) -> ScoredRows:
        """Score `X`. The training data keeps its `labels_`; other rows are predicted."""
        check_is_fitted(model)
        points = model.check_rows(X)
        if sp.issparse(points):
            points = sp.csr_array(points, copy=True)  # SciPy sorts and sums entries in place.
            points.sum_duplicates()
        texts = _resolve_texts(model, X, texts, points.shape[0])
        column_names = _resolve_column_names(model, X, columns, points.shape[1], texts is not None)
        prepared = model.prepare_rows(points)[0]
        is_affine = model.labeller_.affine
        has_data = ~find_empty_rows(prepared, is_affine)[0]
        if not has_data.any():
            raise ValueError(
                f"X must have a row that holds data; got {len(has_data):,} empty rows."
            )

        is_training_data = model.is_fitted_on(points)
        if is_training_data:
            scores = model.labels_, model.confidence_, model.outlier_scores_, model.novelty_
        else:
            scores = _predict_scores(model, points, has_data)
        labels, confidence, outlier_scores, novelty = scores

        config = FitConfig(affine=is_affine, word_counts=model.labeller_.word_counts)
        sample = subsample_indices(np.flatnonzero(has_data), _PREPROCESSOR_SAMPLE_SIZE)
        return cls(
            raw_points=points,
            points=fill_missing_entries(points) if model.preparation_.changes_columns else prepared,
            prepared=prepared,
            has_data=has_data,
            labels=np.asarray(labels),
            confidence=np.asarray(confidence),
            outlier_scores=np.asarray(outlier_scores),
            novelty=None if novelty is None else np.asarray(novelty),
            is_training_data=is_training_data,
            texts=texts,
            column_names=column_names,
            preprocessor=Preprocessor.fit(prepared, sample, config, select_columns=False),
        )

    def preprocess_rows(self, indices: NDArray) -> Matrix:
        """Return the rows at `indices`, weighted as in a fit and scaled to unit norm."""
        return drop_empty_columns(self.preprocessor.transform(self.prepared, indices))[0]


def check_length(parameter: str, values: Any, expected_length: int, axis_name: str = "row") -> None:
    """Raise a ValueError unless `values` has one entry for each row or column of X."""
    if len(values) != expected_length:
        raise ValueError(
            f"{parameter} must have one entry for each {axis_name} of X, {expected_length:,}; "
            f"got {len(values):,}."
        )


def group_by_cluster(labels: NDArray, cluster_labels: NDArray) -> list[NDArray]:
    """Return the row indices of each of `cluster_labels`. Rows labelled -1 are omitted."""
    cluster_indices = find_label_indices(labels, cluster_labels)
    return group_indices(cluster_indices + 1, len(cluster_labels) + 1)[1:]


def subsample_indices(indices: NDArray, max_size: int) -> NDArray:
    """Return at most `max_size` of `indices`, in their order. The sample is deterministic."""
    return indices[np.sort(sample_indices(len(indices), max_size))]


def drop_empty_columns(points: Matrix) -> tuple[Matrix, NDArray]:
    """Return sparse `points` without their empty columns, and the indices of the kept columns."""
    if not sp.issparse(points):
        return points, np.arange(points.shape[1])
    kept_columns, new_indices = np.unique(points.indices, return_inverse=True)
    shape = points.shape[0], len(kept_columns)
    return sp.csr_array((points.data, new_indices, points.indptr), shape), kept_columns


def fill_missing_entries(points: Matrix) -> Matrix:
    """Return `points` with each NaN replaced by its column's mean, or by 0 if they are sparse."""
    if sp.issparse(points):
        return sp.csr_array(
            (np.nan_to_num(points.data), points.indices, points.indptr), points.shape
        )
    is_missing = np.isnan(points)
    if not is_missing.any():
        return points
    means = np.nansum(points, axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
    return np.where(is_missing, means, points)


def _resolve_texts(model: Any, X: Any, texts: Any, n_rows: int) -> list[str] | None:
    """Return the given `texts`, or else those that `X` consists of or was embedded from."""
    if texts is None and isinstance(X, Dataset):
        texts = X.texts
    elif texts is None and model.schema_.input_modality == "text":
        texts = extract_items(X, "text", model.schema_.text_column)
    if texts is None:
        return None
    texts = convert_to_texts(texts)
    check_length("texts", texts, n_rows)
    return texts


def _resolve_column_names(
    model: Any, X: Any, columns: Sequence[str] | None, n_columns: int, has_texts: bool
) -> NDArray | None:
    """Return the given `columns`, or else the names that the model or `X` has."""
    if columns is not None:
        check_length("columns", columns, n_columns, "column")
    elif model.schema_.input_modality:
        columns = None if has_texts else model.schema_.vocabulary
    else:
        columns = getattr(model, "feature_names_in_", getattr(X, "columns", None))
    return None if columns is None else np.array([str(name) for name in columns], object)


def _predict_scores(
    model: Any, points: Matrix, has_data: NDArray
) -> tuple[NDArray, NDArray, NDArray, NDArray | None]:
    """Return the labels, confidence, outlier scores and novelty of new rows.

    Empty rows are not passed to the model, which would warn about them.
    """
    n_rows = len(has_data)
    nonempty_points = points if has_data.all() else points[has_data]
    labels = np.full(n_rows, -1)
    confidence = np.zeros(n_rows)
    outlier_scores = np.ones(n_rows)
    predictions = model.predict_scores(nonempty_points)
    for output, values in zip((labels, confidence, outlier_scores), predictions, strict=True):
        output[has_data] = values
    if model.novelty_ is None:
        return labels, confidence, outlier_scores, None
    novelty = np.ones(n_rows)
    novelty[has_data] = model.novelty(nonempty_points)
    return labels, confidence, outlier_scores, novelty
