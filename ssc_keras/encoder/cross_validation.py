"""Score held-out rows, and fit the calibration to those scores.

A training row influences the principal components, the projection, its prototype and its subspace,
so its scores are optimistically biased. Fold models refit all of those, without Keras models.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import tensorflow as tf
from numpy.typing import NDArray

from serving.model.label_map import LabelMap
from ssc_keras._utils.blocks import iter_row_blocks, to_tensor_input
from ssc_keras.config import FitConfig
from ssc_keras.encoder.backbones import compute_backbone_features, fit_backbone_projection
from ssc_keras.encoder.calibration import Calibration
from ssc_keras.encoder.geometry import Geometry, fit_bases
from ssc_keras.encoder.layers.shrinkage import soft_threshold
from ssc_keras.encoder.network import square_signed
from ssc_keras.encoder.prototypes import find_prototypes
from ssc_keras.encoder.ridge import solve_output_weights
from ssc_keras.encoder.scoring import compute_raw_scores
from ssc_keras.encoder.training_data import TrainingData, get_theta
from ssc_keras.preprocessing.projections import Projection

_N_FOLDS = 5
_MIN_HELD_OUT = 500  # Estimates a rate of 5 % to within one percentage point.
_MAX_HELD_OUT = 4000


class HeldOutScores(NamedTuple):
    """The out-of-fold scores of some rows."""

    rows: NDArray
    """The indices of those rows."""
    confidence: NDArray
    outlier_score: NDArray
    anomaly_score: NDArray
    agreement: float
    """The held-out accuracy: the fraction of the rows whose cluster is predicted correctly."""

    def compute_clarity(self, sizes: NDArray) -> float:
        """Return `agreement`, rescaled so that always predicting the largest cluster scores 0."""
        baseline = sizes.max() / sizes.sum()
        return float(max(self.agreement - baseline, 0) / (1 - baseline or 1))

    def rescale_scores(self, name: str, training_scores: NDArray, rows: NDArray) -> None:
        """Map the score `name` of the training `rows` to the out-of-fold scale, in place.

        A held-out row gets its out-of-fold score, and any other row keeps its quantile.
        """
        held_out_scores = getattr(self, name)
        training_quantiles = np.r_[np.sort(training_scores[self.rows]), 1]
        held_out_quantiles = np.r_[np.sort(held_out_scores), 1]
        training_scores[rows] = np.interp(
            training_scores[rows], training_quantiles, held_out_quantiles
        )
        training_scores[self.rows] = held_out_scores


def split_folds(data: TrainingData, rows: NDArray, is_holdout: bool) -> list[NDArray]:
    """Return disjoint folds of `rows`, stratified by cluster, until enough rows are held out.

    With `is_holdout`, return one fold: the last tenth, which overlaps the pilot sample least.
    """
    if is_holdout:
        n_held_out = np.clip(len(rows) // (2 * _N_FOLDS), 1, _MAX_HELD_OUT)
        return [rows[-n_held_out:]]
    rows = rows[np.argsort(_get_row_labels(data, rows), kind="stable")]
    stride = min(max(_N_FOLDS, len(rows) // _MAX_HELD_OUT), len(rows))
    n_folds = min(stride, -(-_MIN_HELD_OUT * stride // len(rows)))
    return [rows[start::stride] for start in range(n_folds)]


def score_fold(
    data: TrainingData, rows: NDArray, dimensions: Sequence[int], config: FitConfig
) -> list[NDArray]:
    """Fit a model without `rows`; return their logit features, outlier scores and anomaly scores.

    The subspaces keep the final model's `dimensions`, or the scale of the residuals would change.
    """
    training_nodes = data.exclude_rows(rows)
    nodes = data.project_nodes(training_nodes, None if data.pretrained is None else data.nodes.pca)
    encode_points, atom_clusters = _fit_fold_network(data, training_nodes, nodes.projected, config)
    geometry = Geometry(nodes.projection, fit_bases(nodes.projected, nodes.labels, dimensions))
    weights = geometry.compute_weights(atom_clusters)

    def score_block(block_rows: NDArray) -> tuple[NDArray, ...]:
        inputs = to_tensor_input(data.preprocessor.transform(data.rows, block_rows))
        scores = compute_raw_scores(
            inputs, weights, lambda points: encode_points(points, block_rows), data.has_signed_votes
        )
        outputs = scores.logit_features, scores.outlier_score, scores.anomaly_score
        return tuple(output.numpy() for output in outputs)

    results = [score_block(rows[block]) for block in iter_row_blocks(len(rows), len(atom_clusters))]
    return [np.concatenate(blocks) for blocks in zip(*results, strict=True)]


def calibrate_folds(
    data: TrainingData,
    folds: Sequence[NDArray],
    fold_scores: Sequence[Sequence[NDArray]],
    label_map: LabelMap,
    weights: NDArray | None = None,
) -> tuple[Calibration, LabelMap, HeldOutScores]:
    """Fit a calibration to the out-of-fold scores.

    Args:
        data: The nodes and their clusters.
        folds: The row indices of each fold.
        fold_scores: For each fold, the arrays that `score_fold` returns.
        label_map: The label and name of each cluster.
        weights: The sample weight of each input row, or None.

    Returns:
        The calibration; `label_map` with each cluster's held-out count and mean novelty, which
        are the baseline of drift detection; and the calibrated scores.
    """
    logit_features, outlier_scores, anomaly_scores = map(
        np.concatenate, zip(*fold_scores, strict=True)
    )
    rows = np.concatenate(folds)
    labels = _get_row_labels(data, rows)
    calibration = Calibration.fit(logit_features, labels, anomaly_scores, data.has_signed_votes)
    probabilities = np.exp(calibration.predict_log_proba(logit_features))
    predicted = probabilities.argmax(axis=1)
    n_clusters = len(label_map.labels)

    # Each cluster gets one pseudo-row of median novelty, in case it has few held-out rows.
    novelty_sums = (
        np.bincount(predicted, calibration.compute_novelty(anomaly_scores), n_clusters) + 0.5
    )
    mean_novelties = novelty_sums / (np.bincount(predicted, minlength=n_clusters) + 1)
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    # The counts sum to Kish's effective sample size.
    counts = np.bincount(predicted, weights, n_clusters) * weights.sum() / (weights @ weights)
    label_map = replace(
        label_map,
        held_out_counts=tuple(counts.round(1).tolist()),
        novelties=tuple(mean_novelties.round(4).tolist()),
    )
    agreement = float(np.sum(predicted == labels) / np.sum(labels >= 0).clip(1))
    confidence = probabilities.max(axis=1)
    held_out = HeldOutScores(rows, confidence, outlier_scores, anomaly_scores, agreement)
    return calibration, label_map, held_out


def _fit_fold_network(
    data: TrainingData, training_nodes: NDArray, projected: NDArray, config: FitConfig
) -> tuple[Callable[[Any, NDArray], tf.Tensor], NDArray]:
    """Return a function from (projected points, row indices) to codes, and each atom's cluster.

    W2 is solved once. W1 is not trained: it is the prototypes, or the pretrained network's W1.
    """
    labels = data.labels[training_nodes]
    training_rows = data.nodes.row_indices[training_nodes]
    pretrained = data.pretrained
    if pretrained is not None:
        targets = sp.csr_array(data.codes)[training_nodes]
        atom_clusters = pretrained.atom_clusters
        apply_activation = pretrained.network.output_activation

        def compute_hidden(points: Any, rows: NDArray) -> tf.Tensor:
            inputs = data.get_network_inputs(rows) if pretrained.takes_rows else points
            return pretrained.network.compute_hidden(inputs)
    else:
        points = projected
        if config.backbone is not None:
            inputs = data.get_network_inputs(training_rows)
            backbone_projection, points = fit_backbone_projection(
                config.backbone, inputs, labels, data.signed, config
            )
        centroids, atom_clusters, targets = find_prototypes(
            points, labels, data.signed, data.get_codes(training_nodes), config.hidden_units
        )

        def apply_activation(values: tf.Tensor) -> tf.Tensor:
            return soft_threshold(values, get_theta(config))

        def compute_hidden(points: Any, rows: NDArray) -> tf.Tensor:
            if config.backbone is not None:
                features = compute_backbone_features(config.backbone, data.get_network_inputs(rows))
                points = Projection("backbone", backbone_projection).transform(features)
            return square_signed(tf.matmul(points, centroids, transpose_b=True))

    blocks = iter_row_blocks(len(training_nodes), max(len(atom_clusters), projected.shape[1]))
    batches = (
        (compute_hidden(projected[block], training_rows[block]), targets[block]) for block in blocks
    )
    w2, _ = solve_output_weights(batches, **config.get_overrides("ridge"))

    def encode_points(points: Any, rows: NDArray) -> tf.Tensor:
        return apply_activation(compute_hidden(points, rows) @ w2)

    return encode_points, atom_clusters


def _get_row_labels(data: TrainingData, rows: NDArray) -> NDArray:
    """Return the cluster of each of `rows`, or -1 for an outlier."""
    nodes = data.nodes.node_indices[rows]
    return np.where(nodes < 0, -1, data.labels[nodes])
