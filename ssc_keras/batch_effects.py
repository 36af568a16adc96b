"""Cluster across batches, and detect clusters that coincide with an unused column."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import adjusted_mutual_info_score, homogeneity_score

from serving._utils.formatting import format_list
from ssc_keras._utils.blocks import map_row_blocks
from ssc_keras._utils.stopwatch import Stopwatch
from ssc_keras.clustering import Clustering, cluster_sample
from ssc_keras.config import FitConfig
from ssc_keras.incremental.constraints import Constraints
from ssc_keras.methods import Method
from ssc_keras.prepared_input import PreparedInput
from ssc_keras.preprocessing.batches import correct_batches
from ssc_keras.preprocessing.counts import N_COMPONENTS
from ssc_keras.preprocessing.pca import PrincipalComponents
from ssc_keras.preprocessing.preprocessor import Preprocessor
from ssc_keras.preprocessing.sampling import PILOT_SIZE, RowSample, sample_indices

_MIN_ROWS_PER_BATCH = 5  # On average. With fewer, the column is an id or a measurement.
_MIN_EXPLAINED_ENTROPY = 0.6  # The fraction of a column's entropy that the clusters explain.
_MIN_ADJUSTED_INFORMATION = 0.15  # Many small clusters explain any column by chance.
_MAX_COMPARED_COLUMNS = 30


def resolve_batches(batch: Any, X: Any, n_rows: int) -> NDArray | None:
    """Return each row's batch index, or None for fewer than two batches.

    `batch` is the argument of `fit`, and `X` its converted input. Blanks form one batch.
    """
    if batch is None:
        return None
    if isinstance(batch, str):
        tables = [getattr(X, name, None) for name in ("metadata", "ignored_columns")]
        columns = {name: table[name] for table in tables if table is not None for name in table}
        if batch not in columns:
            raise ValueError(
                f"batch must name a column of X that is not a feature; got {batch!r}. "
                f"Such columns: {format_list(list(columns)) or 'none'}."
            )
        batch = columns[batch]
    values = np.asarray(batch, object)
    if values.shape != (n_rows,):
        raise ValueError(f"batch must have shape ({n_rows},), one value a row; got {values.shape}.")
    batches = pd.factorize(np.where(pd.isna(values), "", values).astype(str), sort=True)[0]
    if batches.max() + 1 > n_rows / _MIN_ROWS_PER_BATCH:
        raise ValueError(
            f"batch must have at least {_MIN_ROWS_PER_BATCH} rows for each value on average; got "
            f"{batches.max() + 1:,} values for {n_rows:,} rows."
        )
    return batches if batches.max() > 0 else None


def cluster_corrected(
    data: PreparedInput,
    batches: NDArray,
    constraints: Constraints,
    method: Method,
    config: FitConfig,
) -> tuple[Clustering, NDArray, NDArray]:
    """Cluster the rows after batch correction.

    Returns:
        The clustering; every row's label, shape (n,); and the levels, shape (n_levels, n).
    """
    order = data.row_order.indices
    coordinates = _compute_coordinates(data, config)
    corrected = np.zeros((len(batches), coordinates.shape[1]), np.float32)
    corrected[order] = correct_batches(coordinates, batches[order])
    config = replace(config, affine=False, word_counts=False)
    known = constraints.known
    sample = RowSample.draw(corrected, data.is_usable, config, known)
    stopwatch = Stopwatch(config.verbose)
    clustering = cluster_sample(corrected, sample, constraints, method, config, stopwatch)

    cluster_labels = np.unique(clustering.labels)
    usable_levels = clustering.assign_levels(corrected, sample.representatives[order], None)
    levels = np.full((len(usable_levels), len(batches)), -1)
    levels[:, order] = usable_levels
    labels = levels[np.argmax(levels.max(axis=1) + 1 == len(cluster_labels))]  # A view.
    labels[order] = np.where(known[order] >= 0, known[order], cluster_labels[labels[order]])
    return clustering, labels.copy(), levels


def generate_confounding_notes(labels: NDArray, columns: pd.DataFrame | None) -> Iterator[str]:
    """Yield a sentence if the clusters largely determine some of the unused `columns`."""
    if columns is None or len(columns) != len(labels):
        return
    indices = sample_indices(len(labels), PILOT_SIZE)
    names = []
    for name in list(columns)[:_MAX_COMPARED_COLUMNS]:
        pair = pd.factorize(columns[name].iloc[indices])[0], labels[indices]
        if (
            homogeneity_score(*pair) > _MIN_EXPLAINED_ENTROPY
            and adjusted_mutual_info_score(*pair) > _MIN_ADJUSTED_INFORMATION
        ):
            names.append(name)
    if names:
        yield (
            f"The clusters coincide with columns that were not used: {format_list(names)}. If one "
            "is a batch effect, pass its name as batch (--batch-column)."
        )


def _compute_coordinates(data: PreparedInput, config: FitConfig) -> NDArray:
    """Return centered principal coordinates of the usable rows, in their canonical order."""
    order = data.row_order.indices
    if data.spec.preparation.changes_columns:
        return data.rows[order]
    preprocessor = Preprocessor.fit(data.rows, order[: config.max_samples], config)
    pilot = preprocessor.transform(data.rows, order[:PILOT_SIZE])
    pca = PrincipalComponents.fit(pilot, N_COMPONENTS + 1)  # One is spent on the mean.
    coordinates = map_row_blocks(
        lambda block: pca.transform(preprocessor.transform(data.rows, order[block])),
        len(order),
        len(pca.eigenvalues),
    )
    return coordinates - coordinates.mean(axis=0)
