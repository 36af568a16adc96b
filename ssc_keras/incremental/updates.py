"""The edits that train the encoder again, on the reservoir: update, split and select a level."""

from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from serving._utils.formatting import format_list
from ssc_keras._utils.blocks import Matrix
from ssc_keras._utils.threads import limit_blas_threads
from ssc_keras.cluster.levels import count_level_clusters, is_renumbered, renumber_levels
from ssc_keras.clustering import cluster_unconstrained
from ssc_keras.config import FitConfig
from ssc_keras.encoder.known_labels import KnownLabels
from ssc_keras.incremental.constraints import Constraints
from ssc_keras.incremental.edits import find_main_level, replace_level
from ssc_keras.incremental.previous import (
    PreviousPredictions,
    find_groups_with_labeller,
    predict_with_labeller,
)
from ssc_keras.incremental.reservoir import Reservoir
from ssc_keras.methods import METHODS, Method
from ssc_keras.pipeline import fit_rows
from ssc_keras.preprocessing.sampling import RowSample
from ssc_keras.result import FitResult
from ssc_keras.summary import generate_refit_notes
from ssc_keras.validation import compute_fingerprint


def add_rows(
    result: FitResult, rows: Matrix, known: KnownLabels, method: Method, config: FitConfig
) -> FitResult:
    """Fit `rows` together with the reservoir, whose rows keep their labels."""
    reservoir = _get_reservoir(result)
    labeller = result.bind_labeller()
    predictions = predict_with_labeller(labeller, rows, result.offset)
    n_old = len(reservoir.labels)
    new_groups = np.full(n_old + rows.shape[0], -1)
    for index, group in enumerate(find_groups_with_labeller(labeller, rows, result.offset)):
        new_groups[n_old + group.row_indices] = index
    predictions = PreviousPredictions(
        predictions.label_map,
        np.r_[reservoir.labels, predictions.labels],
        np.r_[np.ones(n_old), predictions.confidence],
        np.r_[np.zeros(n_old), predictions.novelty],
        new_groups,
    )
    weights = np.r_[reservoir.weights, np.ones(rows.shape[0])]
    is_usable = predictions.labels >= 0
    labels = np.r_[reservoir.labels, known.labels]
    constraints = Constraints(labels, known.label_map, predictions, weights, is_update=True)
    # The model's clusters are fixed, and `n_clusters` must not hide a new group.
    config = replace(config, n_clusters=None)
    updated = _refit_rows(
        result, reservoir.append_rows(rows), is_usable, constraints, method, config
    )
    batch = updated.rows.select_rows(np.arange(n_old, len(weights)), compute_fingerprint(rows))
    refit_notes = generate_refit_notes(reservoir.n_clustered, sum(updated.label_map.sizes))
    diagnostics = replace(updated.diagnostics, notes=[*updated.diagnostics.notes, *refit_notes])
    return replace(updated, rows=batch, diagnostics=diagnostics)


def split_cluster(
    result: FitResult,
    rows: Matrix,
    cluster: int | str,
    into: int,
    method: Method,
    config: FitConfig,
) -> FitResult:
    """Divide `cluster` by its `rows`. The largest part keeps the label and the name."""
    reservoir = _get_reservoir(result)
    label_map = result.label_map
    label = label_map.resolve_label(cluster)
    if not isinstance(into, Integral) or into < 2:
        raise ValueError(f"into must be an integer of at least 2; got {into!r}.")
    are_fitted_rows = result.rows.match_rows(rows)
    if are_fitted_rows:
        labels = result.rows.labels
    else:
        labels = predict_with_labeller(result.bind_labeller(), rows, result.offset).labels
    n_members = np.count_nonzero(labels == label)
    if n_members < into:
        raise ValueError(
            f"Cannot split cluster {label}: X must have at least into={into} of its rows; "
            f"got {n_members}."
        )
    # After `partial_fit`, the last batch is not all that the model has seen.
    needs_reservoir = not are_fitted_rows or sum(label_map.sizes) > len(labels)
    n_old = len(reservoir.labels) if needs_reservoir else 0
    all_rows = reservoir.append_rows(rows) if n_old else rows
    labels = np.r_[reservoir.labels[:n_old], labels]
    # The rows determine the parts but are not added: the weights preserve each cluster's size.
    cluster_indices = label_map.get_indices(labels)
    is_usable = labels >= 0
    counts = np.bincount(cluster_indices, is_usable, len(label_map.cluster_labels))
    weights = (label_map.cluster_sizes / np.maximum(counts, 1))[cluster_indices] * is_usable + 1e-9
    members = np.flatnonzero(labels == label)
    parts = _cluster_members(result, all_rows[members], int(into), method, config)
    labels[members] = np.where(parts == 0, label, label_map.next_label + parts - 1)
    levels = None
    if are_fitted_rows and (not n_old or reservoir.levels is not None):
        levels = result.rows.levels
        if n_old:
            levels = np.hstack([np.asarray(reservoir.levels), levels])
        levels = replace_level(levels, find_main_level(result), labels)
    constraints = Constraints(
        labels, label_map.with_edited_labels(labels[members]), weights=weights
    )
    split = _refit_rows(result, all_rows, is_usable, constraints, method, config, levels)
    row_results = split.rows.select_rows(np.arange(n_old, len(labels)), compute_fingerprint(rows))
    if are_fitted_rows:
        row_results = replace(row_results, labels=labels[n_old:], codes=result.rows.codes)
    return replace(split, rows=row_results, diagnostics=result.diagnostics, changes=result.changes)


def select_level(result: FitResult, n_clusters: int, config: FitConfig) -> FitResult:
    """Make the level whose count is nearest to `n_clusters`, by ratio, the model's clusters."""
    if not isinstance(n_clusters, Integral) or n_clusters < 1:
        raise ValueError(f"n_clusters must be an integer of at least 1; got {n_clusters!r}.")
    counts = np.array(count_level_clusters(_get_reservoir_levels(result)))
    return _select_level_index(result, int(np.abs(np.log(counts / n_clusters)).argmin()), config)


def select_exact_level(
    result: FitResult, n_clusters: int, config: FitConfig
) -> tuple[FitResult, dict[int, int]]:
    """Select the level that has exactly `n_clusters` clusters.

    Returns:
        The new result, and the label that it gives to each of the level's numbers.
    """
    levels = _get_reservoir_levels(result)
    row_counts = count_level_clusters(result.rows.levels)
    # `levels_` may lack a cluster: after an update, it covers only the batch.
    counts = row_counts if n_clusters in row_counts else count_level_clusters(levels)
    if n_clusters not in counts:
        raise ValueError(f"n_clusters must be one of {format_list(row_counts)}; got {n_clusters}.")
    index = counts.index(n_clusters)
    selected = _select_level_index(result, index, config)
    labels = _get_reservoir(selected).labels
    return selected, dict(zip(levels[index].tolist(), labels.tolist(), strict=True))


def _select_level_index(result: FitResult, index: int, config: FitConfig) -> FitResult:
    """Make level `index` the model's clusters."""
    if index == find_main_level(result):
        return result
    reservoir = _get_reservoir(result)
    reservoir_levels = _get_reservoir_levels(result).copy()
    labels = _inherit_labels(result, reservoir_levels, reservoir.weights, index)
    label_map = replace(result.label_map, edited_labels=()).with_edited_labels(np.unique(labels))
    constraints = Constraints(labels, label_map, weights=reservoir.weights)
    is_usable = np.ones(len(labels), bool)
    config = replace(config, n_clusters=None)
    trained = _refit_rows(result, reservoir.rows, is_usable, constraints, METHODS["auto"], config)

    lookup = np.full(reservoir_levels[index].max() + 2, -1)  # The last entry maps -1 to itself.
    lookup[reservoir_levels[index]] = labels
    row_labels = lookup[result.rows.levels[index]]
    row_levels = result.rows.levels.copy()
    row_levels[index] = row_labels
    reservoir_levels[index] = labels
    rows = replace(
        result.rows,
        labels=row_labels,
        levels=row_levels,
        confidence=_transfer_confidence(trained.rows.confidence, labels, row_labels),
        outlier_scores=result.rows.select_level_rows(result.rows.outlier_scores),
        novelty=result.rows.select_level_rows(result.rows.novelty),
    )
    reservoir = reservoir._replace(labels=labels, levels=reservoir_levels)
    return replace(
        trained,
        rows=rows,
        reservoir=reservoir,
        diagnostics=result.diagnostics,
        changes=result.changes,
    )


def _inherit_labels(result: FitResult, levels: NDArray, weights: NDArray, index: int) -> NDArray:
    """Return labels for level `index`: each current label passes down to a part, or up to a union.

    Other clusters get unused labels.
    """
    # Until the model is edited in another way, a number has one meaning across its levels.
    has_retired_label = result.label_map.next_label not in count_level_clusters(levels)
    if result.changes is None and not has_retired_label and is_renumbered(levels):
        return levels[index]
    numbered = renumber_levels(levels, weights)
    main_index = find_main_level(result)
    first_number = result.label_map.next_label - (numbered[main_index].max() + 1)
    lookup = first_number + np.arange(numbered.max() + 1)
    lookup[numbered[main_index]] = levels[main_index]
    return lookup[numbered[index]]


def _transfer_confidence(confidence: NDArray, labels: NDArray, row_labels: NDArray) -> NDArray:
    """Return, for each of `row_labels`, the mean `confidence` of the reservoir in that cluster."""
    means = np.bincount(labels, confidence) / np.maximum(np.bincount(labels), 1)
    return np.where(row_labels < 0, 0, means[row_labels]).astype(np.float32)


def _cluster_members(
    result: FitResult, rows: Matrix, n_parts: int, method: Method, config: FitConfig
) -> NDArray:
    """Cluster `rows` on their own, and number the parts from the largest."""
    config = _match_preprocessing(config, result)
    config = replace(config, n_clusters=n_parts, min_cluster_size=None)
    is_usable = np.ones(rows.shape[0], bool)
    with limit_blas_threads():
        sample = RowSample.draw(rows, is_usable, config)
        parts = cluster_unconstrained(rows, is_usable, sample, method, config).labels
    return np.argsort(np.argsort(-np.bincount(parts), kind="stable"))[parts]


def _refit_rows(
    result: FitResult,
    rows: Matrix,
    is_usable: NDArray,
    constraints: Constraints,
    method: Method,
    config: FitConfig,
    levels: NDArray | None = None,
) -> FitResult:
    """Run the pipeline on `rows`, with the input spec and the preprocessing of `result`."""
    config = _match_preprocessing(config, result)
    with limit_blas_threads():
        sample = RowSample.draw(rows, is_usable, config, constraints.known)
    refitted = fit_rows(rows, result.spec, sample, constraints, method, config, levels)
    n_clustered = _get_reservoir(result).n_clustered
    return replace(refitted, reservoir=_get_reservoir(refitted)._replace(n_clustered=n_clustered))


def _match_preprocessing(config: FitConfig, result: FitResult) -> FitConfig:
    """Return `config` with the fitted preprocessing, whatever the parameters are now."""
    labeller = result.labeller
    return replace(config, affine=labeller.affine, word_counts=labeller.word_counts)


def _get_reservoir_levels(result: FitResult) -> NDArray:
    """Return the levels of the reservoir, or raise a ValueError if they were not saved."""
    levels = _get_reservoir(result).levels
    if levels is None:
        raise ValueError(
            "This estimator was saved without the levels of its reservoir sample. Fit again with "
            "previous= this estimator, to keep its labels, and then select a level."
        )
    return levels


def _get_reservoir(result: FitResult) -> Reservoir:
    """Return the reservoir of `result`, or raise a ValueError if it has none."""
    if result.reservoir is None:
        raise ValueError(
            "This estimator was saved without a reservoir sample of its rows, so it can only merge "
            "and rename. Fit again with previous= this estimator, to keep its labels."
        )
    return result.reservoir
