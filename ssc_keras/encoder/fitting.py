"""Train and calibrate a `Labeller` on clustered nodes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from serving.model.label_map import LabelMap
from ssc_keras._utils.labels import rank_within_label
from ssc_keras._utils.stopwatch import Stopwatch
from ssc_keras._utils.threads import start_task
from ssc_keras.config import FitConfig
from ssc_keras.encoder.backbones import append_projection, clone_layer, fit_backbone_projection
from ssc_keras.encoder.cross_validation import (
    HeldOutScores,
    calibrate_folds,
    score_fold,
    split_folds,
)
from ssc_keras.encoder.geometry import Geometry
from ssc_keras.encoder.labeller import Labeller
from ssc_keras.encoder.network import SHNN
from ssc_keras.encoder.prototypes import find_prototypes
from ssc_keras.encoder.training import train_network
from ssc_keras.encoder.training_data import TrainingData, get_theta

_MAX_TRAINING_NODES = 10_000  # 40 for each prototype. More do not improve the encoder.
_MIN_NODES_PER_CLUSTER = 40
_MIN_HOLDOUT_NODES = 5000  # From this size, one holdout set replaces cross-validation.
_MAX_OPPOSITE_FRACTION = 0.1  # Of a signed cluster's points: those opposite to its mean.
_CALIBRATION_INPUTS = ("logit_features", "outlier_score", "anomaly_score")


class FittedLabeller(NamedTuple):
    """The result of `fit_labeller`."""

    labeller: Labeller
    bases: list[NDArray]
    """The basis of each cluster in the space of the unit points, before the projection."""
    held_out: HeldOutScores


def fit_labeller(
    data: TrainingData,
    label_map: LabelMap,
    uniform_rows: NDArray,
    weights: NDArray | None,
    config: FitConfig,
    stopwatch: Stopwatch,
) -> FittedLabeller:
    """Train a labeller, and calibrate it on a holdout set or by cross-validation.

    Args:
        data: The nodes and their clusters.
        label_map: The label and name of each cluster.
        uniform_rows: The indices of rows that are distributed like new rows, in random order.
        weights: The sample weight of each input row, or None.
        config: The parameters of the fit.
        stopwatch: Times the stages "encoder" and "calibration".
    """
    if _is_single_symmetric_cluster(data):
        data = data._replace(signed=False)
    with stopwatch("encoder"):
        is_holdout = len(data.nodes) >= _MIN_HOLDOUT_NODES and data.pretrained is None
        folds = split_folds(data, uniform_rows, is_holdout)
        holdout_rows = folds[0] if is_holdout else None
        training_nodes = _select_training_nodes(data, holdout_rows, len(label_map.labels))
        nodes = data.project_nodes(training_nodes, data.nodes.pca)
        # Keras mostly holds the GIL and one core, so the linear algebra runs concurrently.
        bases_task = start_task(nodes.estimate_bases)

        def score_rows(rows: NDArray, fold_config: FitConfig) -> list[NDArray]:
            _, projected_bases = bases_task.result()
            dimensions = [basis.shape[1] for basis in projected_bases]
            return score_fold(data, rows, dimensions, fold_config)

        fold_tasks = []
        if not is_holdout and config.backbone is None:
            fold_tasks = [start_task(score_rows, fold, config) for fold in folds]
        if data.pretrained is None:
            network, atom_clusters = _fit_network(data, training_nodes, nodes.projected, config)
        else:
            network = data.pretrained.network
            atom_clusters = data.pretrained.atom_clusters
        bases, projected_bases = bases_task.result()
        geometry = Geometry(nodes.projection, projected_bases)
        labeller = Labeller.from_geometry(data, geometry, network, atom_clusters)
    with stopwatch("calibration"):
        if is_holdout:
            rows = data.rows[holdout_rows]
            fold_scores = [
                labeller.compute_outputs(rows, _CALIBRATION_INPUTS, data.preprocessor.offset)
            ]
        elif config.backbone is not None and network.backbone is not None:
            trained_config = replace(config, backbone=network.backbone.layers[0])
            fold_scores = [score_rows(fold, trained_config) for fold in folds]
        else:
            fold_scores = [task.result() for task in fold_tasks]
        labeller.calibration, labeller.label_map, held_out = calibrate_folds(
            data, folds, fold_scores, label_map, weights
        )
    return FittedLabeller(labeller, bases, held_out)


def _is_single_symmetric_cluster(data: TrainingData) -> bool:
    """Return whether there is one cluster, and it extends to both sides of the origin.

    A signed encoder is an odd function, so it would give half of that cluster no vote.
    """
    if data.labels.any():
        return False
    points = data.nodes.coordinates
    return bool(np.mean(points @ points.mean(axis=0) < 0) > _MAX_OPPOSITE_FRACTION)


def _select_training_nodes(
    data: TrainingData, holdout_rows: NDArray | None, n_clusters: int
) -> NDArray:
    """Return the nodes outside the holdout set, up to a limit for each cluster."""
    nodes = np.arange(len(data.nodes)) if holdout_rows is None else data.exclude_rows(holdout_rows)
    if data.pretrained is not None:
        return nodes
    max_per_cluster = max(_MAX_TRAINING_NODES // n_clusters, _MIN_NODES_PER_CLUSTER)
    return nodes[rank_within_label(data.labels[nodes]) < max_per_cluster]


def _fit_network(
    data: TrainingData, training_nodes: NDArray, points: NDArray, config: FitConfig
) -> tuple[SHNN, NDArray]:
    """Train a network whose atoms are prototypes; return it and each atom's cluster.

    W1 is initialized with the prototypes, and the signed square makes each hidden unit respond
    mainly to points near its prototype.
    """
    labels = data.labels[training_nodes]
    inputs = points
    backbone = None
    if config.backbone is not None:
        layer = clone_layer(config.backbone, data.row_shape)
        inputs = data.get_network_inputs(data.nodes.row_indices[training_nodes])
        projection, points = fit_backbone_projection(layer, inputs, labels, data.signed, config)
        backbone = append_projection(layer, data.row_shape, projection)
    prototypes = find_prototypes(
        points, labels, data.signed, data.get_codes(training_nodes), config.hidden_units
    )
    n_atoms = len(prototypes.centroids)
    network = SHNN(
        n_atoms,
        hidden_units=n_atoms,
        theta=get_theta(config),
        hidden_activation="square",
        backbone=backbone,
        seed=config.seed,
        name="encoder",
    )
    network.build((None, *inputs.shape[1:]))
    network.w1.assign(prototypes.centroids.T)
    options = config.get_overrides("epochs", "ridge", "seed", "callbacks")
    train_network(network, inputs, prototypes.targets, **options)
    return network, prototypes.clusters
