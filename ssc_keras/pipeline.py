"""The stages of a fit, in order: prepare, sample, cluster, train, calibrate, label."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from serving import Dataset
from serving.model.label_map import LabelMap
from ssc_keras._utils.blocks import Matrix
from ssc_keras._utils.labels import compact_labels
from ssc_keras._utils.stopwatch import Stopwatch
from ssc_keras._utils.tf_datasets import read_tf_dataset
from ssc_keras._utils.threads import limit_blas_threads
from ssc_keras.batch_effects import cluster_corrected, generate_confounding_notes, resolve_batches
from ssc_keras.clustering import Clustering, cluster_sample
from ssc_keras.config import FitConfig
from ssc_keras.encoder.fitting import FittedLabeller, fit_labeller
from ssc_keras.encoder.known_labels import KnownLabels
from ssc_keras.encoder.training_data import Pretrained, TrainingData
from ssc_keras.incremental.changes import compute_changes
from ssc_keras.incremental.constraints import Constraints
from ssc_keras.incremental.previous import (
    PreviousPredictions,
    predict_with_labeller,
    predict_with_onnx,
)
from ssc_keras.incremental.reservoir import Reservoir
from ssc_keras.methods import Method
from ssc_keras.prepared_input import PreparedInput, prepare_input
from ssc_keras.preprocessing.sampling import DistributedSample, RowSample
from ssc_keras.result import Diagnostics, FitResult, RowResults
from ssc_keras.summary import generate_notes
from ssc_keras.validation import InputSpec, compute_fingerprint, convert_input

type Previous = FitResult | str | os.PathLike[str] | None

_SCORE_NAMES = ("confidence", "outlier_score", "anomaly_score")


def fit_data(
    X: Any, known: Any, previous: Previous, method: Method, config: FitConfig, batch: Any = None
) -> FitResult:
    """Validate the arguments of `SubspaceClustering.fit`, and fit.

    `X` may also be a `DistributedSample`, or a `Dataset` whose points are one.
    """
    points = X.points if isinstance(X, Dataset) else X
    gathered = points if isinstance(points, DistributedSample) else None
    if gathered is not None:
        X = replace(X, points=gathered.points) if isinstance(X, Dataset) else gathered.points
    X = read_tf_dataset(X)  # Once for `previous` too: each pass may shuffle the rows again.
    converted = convert_input(X, [batch] if isinstance(batch, str) else [])
    with limit_blas_threads():
        data = prepare_input(converted, config, warn=gathered is None)
    rows, is_usable, config = data.rows, data.is_usable, data.spec.adjust_config(config)
    batches = resolve_batches(batch, converted, rows.shape[0])
    predictions = _predict_with_previous(previous, X)
    labels, label_map = KnownLabels.from_values(
        known, rows.shape[0], predictions.label_map if predictions else None
    )
    n_classes = len(np.unique(labels[is_usable & (labels >= 0)]))
    if n_classes > config.max_clusters:
        raise ValueError(
            f"n_clusters must allow for the {n_classes} classes in known; got {config.n_clusters}."
        )
    constraints = Constraints(labels, label_map, predictions)
    with limit_blas_threads():
        if gathered is None:
            sample = RowSample.draw(rows, is_usable, config, labels, data.row_order)
        else:
            sample = RowSample.from_distributed(gathered._replace(points=rows), is_usable, config)
    if batches is None or (labels[is_usable] >= 0).all():
        result = fit_rows(rows, data.spec, sample, constraints, method, config)
    else:
        result = _fit_across_batches(data, batches, sample, constraints, method, config)

    notes = [*data.notes, *result.diagnostics.notes]
    if isinstance(converted, Dataset) and gathered is None and batch is None:
        notes += generate_confounding_notes(result.rows.labels, converted.ignored_columns)
    result = replace(result, diagnostics=replace(result.diagnostics, notes=notes))
    return result.scale_confidence(data.confidence_factors)


def _fit_across_batches(
    data: PreparedInput,
    batches: NDArray,
    sample: RowSample,
    constraints: Constraints,
    method: Method,
    config: FitConfig,
) -> FitResult:
    """Cluster the corrected rows, and train the encoder on the uncorrected ones."""
    with limit_blas_threads():
        clustering, labels, levels = cluster_corrected(data, batches, constraints, method, config)
    supervision = constraints._replace(known=labels)
    result = fit_rows(data.rows, data.spec, sample, supervision, method, config, levels)
    diagnostics = replace(
        result.diagnostics,
        choice=f"{clustering.choice}, after batch correction",
        clarity=clustering.clarity or 0.0,
        notes=[f"The offsets of {batches.max() + 1:,} batches were removed before clustering."],
    )
    is_inlier = result.labeller.is_inlier(result.rows.outlier_scores, result.rows.novelty)
    is_inlier = np.asarray(is_inlier) | (constraints.known >= 0)
    return replace(result, diagnostics=diagnostics).update_rows(
        labels=np.where(is_inlier, labels, -1),
        levels=np.where(is_inlier, levels, -1),
        codes=_expand_codes(clustering),
    )


def fit_rows(
    rows: Matrix,
    spec: InputSpec,
    sample: RowSample,
    constraints: Constraints,
    method: Method,
    config: FitConfig,
    levels: NDArray | None = None,
) -> FitResult:
    """Run every stage on validated `rows`. `constraints` has an entry for each of them.

    `levels`, shape (n_levels, n), is a hierarchy to keep instead of the one that is found.
    """
    stopwatch = Stopwatch(config.verbose)
    row_weights = np.ones(rows.shape[0]) if constraints.weights is None else constraints.weights
    with limit_blas_threads():
        clustering = cluster_sample(rows, sample, constraints, method, config, stopwatch)
        label_map = LabelMap.from_labels(np.unique(clustering.labels))
        label_map = label_map.inherit_from(constraints.label_map)
        data = _build_training_data(rows, spec, clustering, config)
        uniform_rows = sample.indices[sample.is_uniform]
        fitted = fit_labeller(data, label_map, uniform_rows, constraints.weights, config, stopwatch)
        with stopwatch("labels"):
            results, is_inlier = _label_rows(
                rows, sample, clustering, fitted, constraints.known, config
            )
    if levels is not None:
        results = replace(results, levels=levels)
    labels = results.labels
    levels = results.levels
    cluster_indices = np.where(labels < 0, -1, label_map.get_indices(labels))
    weight_totals = np.bincount(cluster_indices + 1, row_weights, len(label_map.labels) + 1)[1:]
    sizes = sample.input_weight * weight_totals
    label_map = replace(fitted.labeller.label_map, sizes=tuple(sizes.round().astype(int).tolist()))
    bases, offsets = clustering.preprocessor.invert_bases(fitted.bases)
    clarity = clustering.clarity
    if clarity is None:
        clarity = fitted.held_out.compute_clarity(sizes)
    coding = clustering.coding
    diagnostics = Diagnostics(
        method_name=method.name,
        choice=clustering.choice,
        clarity=clarity,
        notes=list(generate_notes(clustering, len(sample.indices), spec)),
        convergence_gap=coding.gap if coding else 0.0,
        n_iter=coding.n_iter if coding else 0,
    )
    reservoir = Reservoir.from_rows(
        rows, sample.indices, labels, levels, sample.weight * row_weights, config.seed
    )
    changes = None
    if constraints.previous is not None:
        changes = compute_changes(constraints.previous, labels, label_map, constraints.is_update)
    if not is_inlier.all():
        results = replace(
            results, labels=np.where(is_inlier, labels, -1), levels=np.where(is_inlier, levels, -1)
        )
    return FitResult(
        spec=spec,
        labeller=fitted.labeller,
        label_map=label_map,
        offset=clustering.preprocessor.offset,
        subspace_bases=bases,
        subspace_offsets=offsets,
        rows=results,
        reservoir=reservoir,
        diagnostics=diagnostics,
        agreement=fitted.held_out.agreement,
        changes=changes,
        stage_seconds=stopwatch.seconds,
    )


def _predict_with_previous(previous: Previous, X: Any) -> PreviousPredictions | None:
    """Return the predictions for `X` of a previous fit or ONNX file, if there is one."""
    if previous is None:
        return None
    if isinstance(previous, FitResult):
        rows = previous.spec.prepare_rows(previous.spec.check_rows(X))[0]
        return predict_with_labeller(previous.bind_labeller(), rows, previous.offset)
    return predict_with_onnx(previous, X)


def _build_training_data(
    rows: Matrix, spec: InputSpec, clustering: Clustering, config: FitConfig
) -> TrainingData:
    """Collect the encoder's training data, with the coder's network if it trained one."""
    nodes = clustering.nodes
    coding = clustering.coding
    labels = compact_labels(clustering.labels)
    pretrained = None
    if coding is not None and coding.network is not None and config.backbone is None:
        nodes = nodes.grow_pilot(len(nodes))  # The coordinates that the coder's network took.
        pretrained = Pretrained(coding.network, labels, nodes.pca.components)
    return TrainingData(
        clustering.preprocessor,
        rows,
        rows.shape[1:] if spec.preparation.changes_columns else spec.image_shape or rows.shape[1:],
        nodes,
        labels,
        clustering.signed,
        coding and coding.codes,
        pretrained,
    )


def _label_rows(
    rows: Matrix,
    sample: RowSample,
    clustering: Clustering,
    fitted: FittedLabeller,
    known: NDArray,
    config: FitConfig,
) -> tuple[RowResults, NDArray]:
    """Return every row's results before any outlier rule, and a mask of the inliers.

    A row takes its known label, or else its node's, or else the encoder's.
    """
    labeller = fitted.labeller.set_outlier_rules(config.outlier_threshold, config.outlier_rate)
    predicted, *scores = labeller.compute_outputs(
        rows, ["nearest", *_SCORE_NAMES], clustering.preprocessor.offset
    )
    for name, values in zip(_SCORE_NAMES, scores, strict=True):
        fitted.held_out.rescale_scores(name, values, sample.indices)
    # Identical rows get identical results, or those would depend on the order of the rows.
    sources = np.where(
        known == known[sample.representatives], sample.representatives, np.arange(len(known))
    )
    confidence, outlier_scores, anomaly_scores = (values[sources] for values in scores)
    node_indices = clustering.nodes.node_indices[sources]
    labels = np.where(node_indices >= 0, clustering.labels[node_indices], predicted[sources])
    labels = np.where(predicted < 0, -1, np.where(known >= 0, known, labels))
    novelty = np.where(
        labels < 0, np.float32(1), labeller.calibration.compute_novelty(anomaly_scores)
    )

    usable_indices = np.flatnonzero(labels >= 0)
    usable_levels = clustering.assign_levels(
        rows, sources[usable_indices], labeller.label_map.get_indices(labels[usable_indices])
    )
    levels = np.full((len(usable_levels), len(labels)), -1)
    levels[:, usable_indices] = usable_levels
    is_main_level = usable_levels.max(axis=1) + 1 == len(labeller.label_map.labels)
    levels[is_main_level] = labels
    results = RowResults(
        labels,
        levels,
        confidence,
        outlier_scores,
        novelty,
        _expand_codes(clustering),
        np.sort(sample.indices),
        compute_fingerprint(rows),
    )
    return results, np.asarray(labeller.is_inlier(outlier_scores, novelty)) | (known >= 0)


def _expand_codes(clustering: Clustering) -> sp.csr_array:
    """Return the nodes' codes by row, shape (n, n). Duplicates share a code."""
    nodes = clustering.nodes
    shape = 2 * nodes.node_indices.shape
    if clustering.coding is None:
        return sp.csr_array(shape, dtype=np.float32)
    has_node = nodes.node_indices >= 0
    selected = clustering.coding.codes[nodes.node_indices[has_node]]
    lengths = np.zeros(shape[0], int)
    lengths[has_node] = np.diff(selected.indptr)
    indptr = np.cumulative_sum(lengths, include_initial=True)
    expanded = sp.csr_array((selected.data, nodes.row_indices[selected.indices], indptr), shape)
    expanded.sort_indices()
    return expanded
