"""Fit the subspaces and the calibration around a network that a user has trained."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from serving.model.empty_rows import find_empty_rows
from serving.model.label_map import LabelMap
from serving.preprocessing.conversion import convert_to_array
from ssc_keras._utils.blocks import to_dense
from ssc_keras._utils.labels import encode_one_hot
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras._utils.threads import limit_blas_threads, start_task
from ssc_keras.config import FitConfig
from ssc_keras.encoder.calibration import Calibration
from ssc_keras.encoder.cross_validation import calibrate_folds, score_fold, split_folds
from ssc_keras.encoder.geometry import Geometry
from ssc_keras.encoder.known_labels import KnownLabels
from ssc_keras.encoder.network import SHNN
from ssc_keras.encoder.sparse_codes import predict_sparse_codes
from ssc_keras.encoder.training_data import Pretrained, TrainingData
from ssc_keras.preprocessing.nodes import Nodes
from ssc_keras.preprocessing.preprocessor import Preprocessor


class PretrainedFit(NamedTuple):
    """What a `Labeller` needs in addition to the network."""

    data: TrainingData
    geometry: Geometry
    atom_clusters: NDArray
    calibration: Calibration
    label_map: LabelMap


def fit_pretrained(network: SHNN, X: Any, labels: Any) -> PretrainedFit:
    """Fit everything but `network` to the labeled rows of `X`; see `Labeller.from_network`."""
    rows, row_shape = _check_inputs(network, X)
    known = KnownLabels.from_values(labels, len(rows))
    is_used = (known.labels >= 0) & ~find_empty_rows(rows, affine=False)[0]
    if is_used.sum() < 2:
        raise ValueError(f"labels must label at least two nonzero rows; got {is_used.sum()}.")
    rows = rows[is_used]
    unique_labels, clusters, sizes = np.unique(
        known.labels[is_used], return_inverse=True, return_counts=True
    )
    label_map = LabelMap.from_labels(unique_labels).inherit_from(known.label_map)
    label_map = replace(label_map, sizes=tuple(sizes.tolist()))
    codes = predict_sparse_codes(network, rows.reshape(-1, *row_shape))
    atom_clusters = _assign_atoms(codes, clusters, is_used)

    config = FitConfig()
    order = np.random.default_rng(0).permutation(len(rows))  # Nodes must be in random order.
    with limit_blas_threads():
        nodes = Nodes.from_points(
            normalize_rows(rows[order]), order, np.argsort(order), config.n_components, len(rows)
        )
        data = TrainingData(
            Preprocessor(),
            rows,
            row_shape,
            nodes,
            clusters[order],
            signed=False,
            codes=codes[order],
            pretrained=Pretrained(network, atom_clusters, projection=None),
        )
        geometry = _fit_geometry(data)
        dimensions = [basis.shape[1] for basis in geometry.bases]
        folds = split_folds(data, order, is_holdout=False)
        tasks = [start_task(score_fold, data, fold, dimensions, config) for fold in folds]
        fold_scores = [task.result() for task in tasks]
        calibration, label_map, _ = calibrate_folds(data, folds, fold_scores, label_map)
    return PretrainedFit(data, geometry, atom_clusters, calibration, label_map)


def _check_inputs(network: SHNN, X: Any) -> tuple[NDArray, tuple[int, ...]]:
    """Return `X` as a dense matrix, and the shape in which `network` takes a row."""
    if not isinstance(network, SHNN) or not network.built:
        raise ValueError(f"network must be a trained SHNN; got {network!r}.")
    row_shape = tuple(network.get_build_config()["input_shape"][1:])
    rows = to_dense(convert_to_array(X))
    if rows.ndim and len(rows) < 2:
        raise ValueError(f"X must have at least two rows; got shape {rows.shape}.")
    if rows.ndim < 2 or rows[0].size != np.prod(row_shape):
        raise ValueError(
            f"The rows of X must have the network's input shape, {row_shape}; got {rows.shape[1:]}."
        )
    return rows.reshape(len(rows), -1), row_shape


def _assign_atoms(codes: sp.csr_array, clusters: NDArray, is_used: NDArray) -> NDArray:
    """Return the cluster that each atom votes for, or -1.

    `codes` and `clusters` describe the rows that the mask `is_used` selects.
    """
    n_atoms = codes.shape[1]
    if n_atoms == len(is_used):  # The atoms are the rows.
        atom_clusters = np.full(n_atoms, -1)
        atom_clusters[is_used] = clusters
        return atom_clusters
    membership = encode_one_hot(clusters)
    mean_magnitudes = (abs(codes).T @ membership).toarray() / membership.sum(axis=0)
    return mean_magnitudes.argmax(axis=1)


def _fit_geometry(data: TrainingData) -> Geometry:
    """Fit the projection and the subspaces to all nodes."""
    nodes = data.project_nodes(np.arange(len(data.nodes)), data.nodes.pca)
    _, bases = nodes.estimate_bases()
    return Geometry(nodes.projection, bases)
