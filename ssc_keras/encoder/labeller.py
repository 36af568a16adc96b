"""The Keras model from raw rows to labels, which `predict` runs and ONNX export converts."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import scipy.sparse as sp
import tensorflow as tf
from numpy.typing import NDArray

from serving.model import file_format
from serving.model.empty_rows import fill_missing_outputs
from serving.model.label_map import LabelMap
from serving.preprocessing.column_selection import ColumnSelection
from ssc_keras._utils.blocks import Matrix, iter_row_blocks, to_dense, to_tensor_input
from ssc_keras._utils.configs import construct_from_config
from ssc_keras._utils.threads import parallel_map
from ssc_keras.encoder.calibration import Calibration
from ssc_keras.encoder.geometry import Geometry
from ssc_keras.encoder.network import SHNN, square_signed
from ssc_keras.encoder.pretrained import fit_pretrained
from ssc_keras.encoder.scoring import RawScores, ScoringWeights, compute_raw_scores
from ssc_keras.encoder.training_data import TrainingData


@keras.saving.register_keras_serializable("ssc_keras")
class Labeller(keras.Model):
    """Label rows: project each, encode it, and sum its code over each cluster's atoms.

    >>> labeller = Labeller.from_network(shnn, points, labels)

    A cluster's logit depends on that sum, its vote. It also depends on the row's residual to the
    cluster's subspace, if that lowered the loss on held-out rows. Use `from_network` or
    `SubspaceClustering.labeller_`: the constructor creates the weights but does not fit them.

    A call takes dense or sparse rows of shape (n, n_features), and returns a dict:

    | key | shape | meaning |
    |---|---|---|
    | nearest | (n,) | the most probable label; -1 for a row that is zero or not finite |
    | label | (n,) | the same, or -1 for an outlier by `outlier_threshold` or `outlier_rate` |
    | confidence | (n,) | the probability that `nearest` is correct |
    | outlier_score | (n,) | the smallest residual; NaN for a row that is not finite |
    | anomaly_score | (n,) | an uncalibrated score, higher for a less typical row |
    | novelty | (n,) | the fraction of in-distribution rows with a lower `anomaly_score` |
    | residuals | (n, n_clusters) | the fraction of the squared norm outside each subspace |
    | codes | (n, n_atoms) | the encoder's output |
    | embedding | (n, projection_width) | the projected unit row, if `has_prototypes` |
    | logit_features | (n, n_clusters, 2) | the logit features: log vote, and minus log residual |

    Args:
        encoder: The network that computes the codes.
        n_features: The number of input columns.
        projection_width: The number of columns after the projection.
        n_clusters: The number of subspaces. Merged clusters share a label.
        n_basis_vectors: The sum of the dimensions of the subspaces.
        affine: Whether to center and scale the rows, and append a constant feature.
        word_counts: Whether to apply TF-IDF weighting: log(1 + count) times each column's IDF.
        signed: Whether negative codes lower a vote, so that y and -y may get different labels.
        row_shape: If given, the encoder takes the raw rows in this shape, without the projection.
        calibration: The logit weights and the scale of the novelty. A model without a
            calibration has no `novelty` output.
        label_map: The label and name of each subspace; by default its index.
        outlier_rate: The fraction of in-distribution rows to label -1, or None.
        column_selection: The columns kept from very wide sparse rows. `compute_outputs` applies
            it; a direct call takes its output.
        **kwargs: The arguments of `keras.Model`, such as `name`.
    """

    def __init__(
        self,
        encoder: SHNN,
        n_features: int,
        projection_width: int,
        n_clusters: int,
        n_basis_vectors: int,
        affine: bool = False,
        word_counts: bool = False,
        signed: bool = False,
        row_shape: Sequence[int] | None = None,
        calibration: Calibration | None = None,
        label_map: LabelMap | None = None,
        outlier_rate: float | None = None,
        column_selection: ColumnSelection | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.encoder = encoder
        self.n_features = n_features
        self.affine = affine
        self.word_counts = word_counts
        self.signed = signed
        self.row_shape = row_shape
        self.calibration = calibration or Calibration()
        self.label_map = label_map or LabelMap.from_labels(range(n_clusters))
        self.outlier_rate = outlier_rate
        self.column_selection = column_selection

        def add_frozen_weight(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        # Stored models identify these weights by their order.
        if affine:
            self.center = add_frozen_weight("center", n_features)
            self.radius = add_frozen_weight("radius")
        if word_counts:
            self.idf = add_frozen_weight("idf", n_features)
        self.projection = add_frozen_weight("projection", n_features + affine, projection_width)
        self.norm_weights = add_frozen_weight("norm_weights", projection_width, 2)
        self.atom_clusters = add_frozen_weight("atom_clusters", encoder.n_atoms, n_clusters)
        self.bases = add_frozen_weight("bases", projection_width, n_basis_vectors)
        self.basis_clusters = add_frozen_weight("basis_clusters", n_basis_vectors, n_clusters)
        self.outlier_threshold = self.add_weight((), "ones", trainable=False, name="threshold")
        if not encoder.built:
            encoder.build((None, *(row_shape or [projection_width])))
        self.build((None, n_features))

    @classmethod
    def from_network(cls, network: SHNN, X: Any, labels: Any) -> Labeller:
        """Build a calibrated labeller, which `export.to_onnx` accepts, from a trained `SHNN`.

        If the network has one atom for each row of `X`, an atom votes for its row's cluster.
        Otherwise it votes for the cluster in whose codes its mean magnitude is largest.

        Args:
            network: The trained network, which is not modified. It will receive rows without
                any preprocessing.
            X: The training rows, shape (n, d); or (n, ...) in the input shape of the backbone.
            labels: Shape (n,): an integer or a name for each row. Rows with -1 or None are
                ignored.

        Returns:
            A labeller that takes the rows flattened.
        """
        fitted = fit_pretrained(network, X, labels)
        labeller = cls.from_geometry(fitted.data, fitted.geometry, network, fitted.atom_clusters)
        labeller.calibration = fitted.calibration
        labeller.label_map = fitted.label_map
        return labeller

    @classmethod
    def from_geometry(
        cls, data: TrainingData, geometry: Geometry, network: SHNN, atom_clusters: NDArray
    ) -> Labeller:
        """Build a labeller without a calibration from the parts that were fitted to `data`.

        Args:
            data: The training data, whose preprocessing the labeller repeats.
            geometry: The projection and the subspaces.
            network: The trained encoder.
            atom_clusters: Shape (n_atoms,): the cluster index of each atom, or -1.
        """
        homogenizer, idf, column_selection = data.preprocessor
        weights = geometry.compute_weights(atom_clusters)
        n_inputs, projection_width = weights.projection.shape
        takes_rows = data.pretrained.takes_rows if data.pretrained else network.backbone is not None
        labeller = cls(
            network,
            n_features=n_inputs if homogenizer is None else n_inputs - 1,
            projection_width=projection_width,
            n_clusters=len(geometry.bases),
            n_basis_vectors=weights.bases.shape[1],
            affine=homogenizer is not None,
            word_counts=idf is not None,
            signed=data.has_signed_votes,
            row_shape=data.row_shape if takes_rows else None,
            column_selection=column_selection,
            name="labeller",  # TensorFlow caches a kernel for every new variable name.
        )
        if homogenizer is not None:
            offset = 0 if homogenizer.offset is None else homogenizer.offset
            labeller.center.assign(homogenizer.center - offset)
            labeller.radius.assign(homogenizer.radius)
        if idf is not None:
            labeller.idf.assign(idf)
        for name, values in weights._asdict().items():
            getattr(labeller, name).assign(values)
        return labeller

    def build(self, input_shape: Any) -> None:
        self.built = True

    def call(self, points: tf.Tensor) -> dict[str, tf.Tensor]:
        """Return the outputs listed in the class docstring, for shape (n, n_features)."""
        scores = self._compute_raw_scores(points)
        calibration = self.calibration
        logits = calibration.vote_weight * scores.log_votes
        if calibration.residual_weight:  # Otherwise an exported label needs no subspaces.
            logits += calibration.residual_weight * scores.negative_log_residuals
        labels = tf.constant(self.label_map.labels, tf.int64)
        predicted = tf.gather(labels, tf.argmax(logits, axis=1))
        # The subspaces of a merged cluster share a label, so their probabilities add up.
        has_predicted_label = tf.cast(tf.equal(predicted[:, None], labels), tf.float32)
        confidence = tf.reduce_sum(tf.nn.softmax(logits) * has_predicted_label, axis=1)
        outlier_label = tf.constant(-1, tf.int64)
        outputs = {
            "nearest": tf.where(scores.is_valid, predicted, outlier_label),
            "confidence": tf.minimum(confidence, tf.cast(scores.is_valid, tf.float32)),
            "outlier_score": scores.outlier_score,
            "residuals": scores.residuals,
            "codes": scores.codes,
            "logit_features": scores.logit_features,
            "anomaly_score": scores.anomaly_score,
        }
        if self.has_prototypes:
            outputs["embedding"] = scores.embedding
        if calibration.knots:
            outputs["novelty"] = _interpolate_novelty(scores.anomaly_score, calibration)
        is_inlier = self.is_inlier(scores.outlier_score, outputs.get("novelty"))
        outputs["label"] = tf.where(is_inlier, outputs["nearest"], outlier_label)
        return outputs

    def compute_outputs(
        self,
        rows: Matrix,
        keys: Sequence[str],
        offset: NDArray | None = None,
        convert_block: Callable[..., Any] = np.asarray,
        concatenate_blocks: Callable[..., Any] = np.concatenate,
    ) -> list[Any]:
        """Compute some outputs for any number of rows, in parallel blocks.

        Args:
            rows: A dense or sparse matrix with n rows, before `column_selection`.
            keys: The names of the outputs.
            offset: A vector to subtract from each row in float64.
            convert_block: Applied to each output of each block, for example to make it sparse.
            concatenate_blocks: Joins the converted blocks of one output.

        Returns:
            For each key, an array with n rows.
        """
        stays_sparse = sp.issparse(rows) and not self.affine and self.row_shape is None
        input_width = rows.nnz // rows.shape[0] if stays_sparse else rows.shape[1]
        width = max(input_width, self.encoder.n_atoms, self.encoder.hidden_units)

        def run_block(block: slice) -> list[Any]:
            inputs = rows[block]
            if offset is not None:
                inputs = to_dense(inputs, np.float64) - offset
            if self.column_selection:
                inputs = self.column_selection.transform(inputs)
            outputs = self(to_tensor_input(inputs))
            # Validation has rejected partly NaN rows, so a NaN score marks a missing row.
            is_missing = np.isnan(outputs["outlier_score"])
            arrays = fill_missing_outputs({key: outputs[key].numpy() for key in keys}, is_missing)
            return [convert_block(arrays[key]) for key in keys]

        results = parallel_map(run_block, list(iter_row_blocks(rows.shape[0], width)))
        return [concatenate_blocks(blocks) for blocks in zip(*results, strict=True)]

    @property
    def has_prototypes(self) -> bool:
        """Whether the encoder's hidden units are prototypes in the space of `embedding`."""
        takes_embedding = self.row_shape is None and self.encoder.backbone is None
        return takes_embedding and self.encoder.hidden_activation is square_signed

    @property
    def has_outlier_rule(self) -> bool:
        """Whether a finite, nonzero row can get the label -1."""
        return bool(self.outlier_rate or self.outlier_threshold.numpy() < 1)

    def get_prototypes(self) -> NDArray | None:
        """Return the prototypes, shape (hidden_units, projection_width), or None."""
        return self.encoder.w1.numpy().T if self.has_prototypes else None

    def get_metadata(self) -> dict[str, str]:
        """Return the metadata entries that describe the clusters in an exported model."""
        entries = self.label_map.get_metadata()
        entries["n_clusters"] = str(len(self.label_map.cluster_labels))
        if not self.calibration.knots:
            del entries[file_format.NOVELTIES_KEY]
        if self.column_selection:
            entries[file_format.COLUMN_SELECTION_KEY] = self.column_selection.to_json()
        if self.outlier_rate:
            entries[file_format.OUTLIER_RATE_KEY] = str(self.outlier_rate)
        return entries

    def set_outlier_rules(self, threshold: float | None, rate: float | None) -> Labeller:
        """Set both rules by which a row gets the label -1, and return `self`.

        Args:
            threshold: The largest `outlier_score` of an inlier, or None for no limit.
            rate: One minus the largest `novelty` of an inlier, or None for no limit.
        """
        if rate:
            self.require_novelty()
        self.outlier_threshold.assign(1.0 if threshold is None else threshold)
        self.outlier_rate = None if rate is None else float(rate)
        return self

    def require_novelty(self) -> None:
        """Raise `ValueError` for a model without a calibration."""
        if not self.calibration.knots:
            raise ValueError(
                "A model without a calibration has no novelty, which outlier_rate also needs. "
                "Fit it again; previous= keeps its labels."
            )

    def is_inlier(self, outlier_score: Any, novelty: Any) -> tf.Tensor:
        """Return whether each row passes both outlier rules, for scores of shape (n,)."""
        is_within_threshold = outlier_score <= self.outlier_threshold.value
        if not self.outlier_rate:
            return is_within_threshold
        return is_within_threshold & (novelty <= 1 - self.outlier_rate)

    def get_config(self) -> dict[str, Any]:
        n_basis_vectors, n_clusters = self.basis_clusters.shape
        return super().get_config() | {
            "n_features": self.n_features,
            "view_width": self.projection.shape[1],
            "n_clusters": n_clusters,
            "n_basis_vectors": n_basis_vectors,
            "affine": self.affine,
            "word_counts": self.word_counts,
            "signed": self.signed,
            "encoder": keras.saving.serialize_keras_object(self.encoder),
            "row_shape": self.row_shape and list(self.row_shape),
            "calibration": self.calibration.get_config(),
            "roster": self.label_map.get_config(),
            "outlier_rate": self.outlier_rate,
            "narrowing": self.column_selection and self.column_selection.to_json(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Labeller:
        deserialize = keras.saving.deserialize_keras_object
        arguments = config | {
            "encoder": deserialize(config["encoder"]),
            "projection_width": config["view_width"],
            "column_selection": ColumnSelection.from_json(config.get("narrowing")),
        }
        if "calibration" in config:
            arguments["calibration"] = Calibration.from_config(deserialize(config["calibration"]))
        if "roster" in config:
            arguments["label_map"] = LabelMap.from_config(deserialize(config["roster"]))
        return construct_from_config(cls, arguments)

    def _compute_raw_scores(self, rows: tf.Tensor) -> RawScores:
        weights = ScoringWeights(*(getattr(self, name).value for name in ScoringWeights._fields))

        def encode_points(projected: tf.Tensor) -> tf.Tensor:
            if self.row_shape is None:
                return self.encoder(projected)
            return self.encoder(tf.reshape(to_dense(rows), [-1, *self.row_shape]))

        return compute_raw_scores(self._preprocess_rows(rows), weights, encode_points, self.signed)

    def _preprocess_rows(self, rows: tf.Tensor) -> tf.Tensor:
        """Apply the homogeneous coordinates and the TF-IDF weighting, if the model has them."""
        if self.affine:
            rows = to_dense(rows)
            ones = 0 * rows[:, :1] + 1
            rows = tf.concat([(rows - self.center) / self.radius, ones], axis=1)
        if self.word_counts:
            rows = _apply_signed_log(rows) * self.idf.value
        return rows


def _interpolate_novelty(anomaly_scores: tf.Tensor, calibration: Calibration) -> tf.Tensor:
    """Evaluate the calibration's distribution as a sum of ramps: ONNX has no `searchsorted`."""
    ramp_starts = np.array(calibration.knots[:-1], np.float32)
    slopes = np.float32(1 / np.maximum(np.diff(calibration.knots), 1e-7))
    heights = np.float32(np.diff(calibration.quantile_levels))
    ramps = tf.clip_by_value((anomaly_scores[:, None] - ramp_starts) * slopes, 0, 1)
    return tf.minimum(tf.reduce_sum(ramps * heights, axis=1), 1)


def _apply_signed_log(rows: tf.Tensor) -> tf.Tensor:
    """Return sign(z) log(1 + |z|) for each entry z of dense or sparse `rows`."""
    if isinstance(rows, tf.SparseTensor):
        return rows.with_values(_apply_signed_log(rows.values))
    return tf.sign(rows) * tf.math.log(1 + tf.abs(rows))
