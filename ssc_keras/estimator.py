"""The scikit-learn interface: each public method validates its arguments, and delegates."""

import copy
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from serving.model import file_format
from ssc_keras import explain, serialization, summary
from ssc_keras._utils.blocks import Matrix
from ssc_keras.attributes import FittedAttributesMixin
from ssc_keras.batch_column import record_batch_column, resolve_batch_argument
from ssc_keras.config import FitConfig
from ssc_keras.encoder.known_labels import KnownLabels
from ssc_keras.explain.annotation import annotate_anndata
from ssc_keras.incremental import edit_sequence, edits, settings, updates
from ssc_keras.incremental.edit_file import read_edits
from ssc_keras.incremental.model_id import compute_model_id
from ssc_keras.methods import get_method, get_method_name
from ssc_keras.pipeline import Previous, fit_data
from ssc_keras.result import FitResult
from ssc_keras.validation import check_empty_rows, is_dask


class SubspaceClustering(
    FittedAttributesMixin,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
    BaseEstimator,
):
    """Cluster points that lie near a union of subspaces, and train an encoder to label new ones.

    >>> model = SubspaceClustering(n_clusters=10, random_state=0).fit(points)
    >>> model.labels_, model.predict(new_points)

    Each row of `X` is a point, and its norm is ignored. `X` may be an array, a DataFrame, a sparse
    matrix or a stack of images; a list of texts, which are converted to word counts; the result of
    `serving.read` or `serving.embed`; or a Dask array. With a Dask array, the labels and scores
    are lazy, and the levels and matrices cover only the sampled rows.

    A parameter that is None takes the method's default, and a method ignores the parameters that
    it does not use; docs/reference/methods.md lists both. A fit or an edit that raises
    changes nothing.

    Args:
        n_clusters: The number of clusters, a (min, max) pair, or None to select it from the data.
        min_cluster_size: The points of a smaller cluster are assigned to their nearest clusters.
        method: "auto", "lomp", "omp", "knn-lp", "ista", "lista", "ensc", "lsr" or "lrr"; or
            a function from unit-norm points, shape (n, d), to their codes, shape (n, n).
        affine: Whether the subspaces are affine, as in motion segmentation. None is False,
            unless `previous` is affine.
        word_counts: Whether to weight the values as word counts; None infers it from the values.
        standardize: Whether to standardize the columns, as for a table in mixed units. None does
            so if the values call for it, and normalizes deep counts; False does neither.
        outlier_threshold: Rows whose outlier score is above this get the label -1.
        outlier_rate: The false positive rate of novelty detection: the most anomalous rows get
            the label -1, as do this fraction of in-distribution new rows. Both outlier parameters
            may be changed after a fit; they then apply to `predict` and to the next export.
        spectral: "search" selects among candidate partitions; "plain" runs normalized spectral
            clustering, as the papers do.
        n_nonzero: The maximum number of atoms in an OMP code.
        n_neighbors: The number of neighbors that a local coder may use.
        lam: The weight of the coder's penalty.
        p: The exponent in the penalty of "knn-lp", from 0 to 1.
        l1_ratio: The l1 fraction of the penalty of "ensc".
        sparse_error: The weight of the sparse error term of "ista", for corrupted features.
        hidden_units: The width of the encoder's hidden layer.
        theta: The threshold of the encoder's shrinkage.
        output_activation: For "lomp": "shrinkage", "relu" or "linear".
        ridge: The relative ridge penalty in the closed-form solution of the encoder's output layer.
        epochs: The number of training epochs of the encoder's hidden layer.
        backbone: A Keras layer to apply before the hidden layer. A copy is trained, on raw rows.
        n_components: The maximum number of principal components.
        max_samples: The maximum number of rows in the graph; the encoder labels the rest.
        random_state: The same seed gives the same labels, in any row order.
        verbose: Whether to print the duration of each stage to standard error.

    Attributes:
        labels_: Shape (n,); -1 for a row without data: all missing or, unless affine, all zeros.
        levels_: Shape (at most 8, n): nested partitions, coarse to fine; one is `labels_`.
        n_clusters_: The number of clusters.
        cluster_labels_: Shape (n_clusters,): the label of each subspace and `transform` column.
        cluster_names_: Shape (n_clusters,): each cluster's name, or else its label as a string.
        cluster_sizes_: Shape (n_clusters,): the number of rows, including earlier batches.
        confidence_: Shape (n,): the probability that the encoder's label is the row's cluster.
            This and the next two are held-out estimates, comparable with the scores of new rows.
        outlier_scores_: Shape (n,): the fraction of a row's squared norm outside its subspace.
        novelty_: Shape (n,): the fraction of in-distribution rows with a lower anomaly score.
        agreement_: The encoder's accuracy on held-out rows, with `labels_` as the truth.
        changes_: After a fit with `previous`, or `partial_fit`: a DataFrame of how each cluster
            changed. Otherwise None.
        subspace_dims_: Shape (n_clusters,).
        subspace_bases_: For each cluster, orthonormal columns of shape (n_features, dimension).
        subspace_offsets_: Shape (n_clusters, n_features): a point of each; zero unless affine.
            Both are sparse after a fit on very wide sparse rows whose columns are mostly empty.
        representation_matrix_: The sparse codes, shape (n, n).
        affinity_matrix_: The sparse graph, shape (n, n).
        sample_rows_: The indices of the sampled rows: those with data, up to `max_samples`.
        choice_: The method, and the projection whose graph was selected.
        clarity_: The separation of the clusters, from 0 (no clusters) to 1 (disconnected).
        notes_: The remarks on the data that end `summary`.
        offset_: None, or shape (n_features,): subtracted from affine rows that are far from the
            origin, before their conversion to float32.
        preparation_: The fitted encoding of a table, reduction of counts, or imputation. With one
            of the first two, the subspaces and `labeller_` are in the prepared columns.
        schema_: How the data was converted to rows; new data is converted identically.
        method_name_: The name of the fitted method, as files record it.
        convergence_gap_: The value of the coder's stopping criterion at its last iteration.
        n_iter_: The coder's number of iterations.
        stage_seconds_: The duration of each stage, by name.
        encoder_: The `SHNN`, which takes rows in the fitted projection.
        labeller_: The Keras model from raw rows to labels, which contains the encoder.
    """

    def __init__(
        self,
        n_clusters: int | tuple[int, int] | None = None,
        *,
        min_cluster_size: int | None = None,
        method: str | Callable[[NDArray], Any] = "auto",
        affine: bool | None = None,
        word_counts: bool | None = None,
        standardize: bool | None = None,
        outlier_threshold: float | None = None,
        outlier_rate: float | None = None,
        spectral: str = "search",
        n_nonzero: int | None = None,
        n_neighbors: int | None = None,
        lam: float | None = None,
        p: float | None = None,
        l1_ratio: float | None = None,
        sparse_error: float | None = None,
        hidden_units: int | None = None,
        theta: float | None = None,
        output_activation: str | None = None,
        ridge: float | None = None,
        epochs: int | None = None,
        backbone: Any = None,
        n_components: int = 500,
        max_samples: int = FitConfig.max_samples,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.method = method
        self.affine = affine
        self.word_counts = word_counts
        self.standardize = standardize
        self.outlier_threshold = outlier_threshold
        self.outlier_rate = outlier_rate
        self.spectral = spectral
        self.n_nonzero = n_nonzero
        self.n_neighbors = n_neighbors
        self.lam = lam
        self.p = p
        self.l1_ratio = l1_ratio
        self.sparse_error = sparse_error
        self.hidden_units = hidden_units
        self.theta = theta
        self.output_activation = output_activation
        self.ridge = ridge
        self.epochs = epochs
        self.backbone = backbone
        self.n_components = n_components
        self.max_samples = max_samples
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_previous(cls, previous: Any, **overrides: Any) -> Self:
        """Create an unfitted estimator with the parameters of an earlier model, for a refit.

        >>> SubspaceClustering.from_previous(path, outlier_rate=0.05).fit(points, previous=path)

        `n_clusters`, `random_state` and `verbose` do not carry over, nor do the parameters of a
        method that is overridden.

        Args:
            previous: A fitted estimator, a `.keras` or `.onnx` file, or None for the defaults.
            **overrides: Parameters of this class. One that is None is ignored, so a command can
                pass None for each option that was not given.

        Returns:
            The new estimator. Pass `previous` to its `fit` as well, to keep the labels.
        """
        overrides = {name: value for name, value in overrides.items() if value is not None}
        _, previous_settings = cls._open_previous(previous)
        return cls(**settings.inherit_settings(previous_settings, overrides), **overrides)

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        known: Any = None,
        previous: BaseEstimator | str | os.PathLike[str] | None = None,
        batch: Any = None,
        callbacks: Sequence[Any] | None = None,
    ) -> Self:
        """Cluster the rows of `X`, and train the encoder on the result.

        Args:
            X: Shape (n, n_features), or any other form that the class docstring lists.
            y: Ignored.
            known: Shape (n,): an integer or a name for each labeled row; -1 or None for the rest.
                Labeled rows keep their labels, and the others join them or form new clusters.
                If every row is labeled, only the encoder is trained.
            previous: A fitted estimator, or a `.keras` or `.onnx` file. Its clusters keep their
                labels and names, new ones get unused labels, and `changes_` lists the differences.
                Each parameter that is None, except `n_clusters` and `random_state`, is set to the
                previous model's value; `from_previous` also copies the others, such as `method`.
            batch: Shape (n,): each row's donor, protocol or site, whose effect is not to define
                clusters; or the name of such a column of `X` or `X.obs`. `predict` needs none.
                By default, the column that `previous` was fitted with, if `X` has it. With False,
                no effect is removed.
            callbacks: Keras callbacks for the encoder's `fit`.

        Returns:
            This estimator.
        """
        previous_model, previous_settings = self._open_previous(previous)
        inherited = settings.inherit_settings(previous_settings, self._get_base_parameters())
        # A copy is fitted, so that this estimator is unchanged if the fit fails.
        estimator = copy.copy(self).set_params(**inherited)
        batch, batch_column = resolve_batch_argument(batch, X, previous_model)
        result = estimator._compute_result(X, known, previous_model, batch, callbacks)
        result = record_batch_column(result, batch_column)
        return self.set_params(**inherited)._set_result(result)

    def partial_fit(self, X: Any, y: Any = None, *, known: Any = None) -> Self:
        """Update the model with a batch of rows. A new group in the batch becomes a cluster.

        The earlier rows keep their labels, and their clusters are never split or merged. They are
        not needed: the estimator keeps a reservoir sample. `notes_` advises a refit once the model
        has three times the rows of its first batch.

        Args:
            X: Shape (n, n_features), in memory or in a mapped file.
            y: Ignored.
            known: Shape (n,), as in `fit`.

        Returns:
            This estimator. `labels_` and the other per-row attributes then describe `X`.
        """
        if not hasattr(self, "_result"):
            return self.fit(X, known=known)
        rows, confidence_factors = self._prepare_new_rows(X)
        labels = KnownLabels.from_values(known, rows.shape[0], self._result.label_map)
        config = self._build_config()
        method = get_method(self.method, config)
        result = updates.add_rows(self._result, rows, labels, method, config)
        return self._set_result(result.scale_confidence(confidence_factors))

    def merge(self, clusters: Iterable[int | str]) -> Self:
        """Merge clusters into one, without training again.

        Args:
            clusters: Two or more labels or names. The merged cluster takes the first one's label.

        Returns:
            This estimator.
        """
        check_is_fitted(self)
        return self._set_result(edits.merge_clusters(self._result, clusters))

    def split(self, X: Any, cluster: int | str, into: int = 2) -> Self:
        """Split a cluster by clustering its rows in `X`. The largest part keeps its label.

        Args:
            X: Shape (n, n_features): the fitted rows, or new ones.
            cluster: The label or the name of the cluster.
            into: The number of parts.

        Returns:
            This estimator. `labels_` and the other per-row attributes then describe `X`.
        """
        rows, confidence_factors = self._prepare_new_rows(X)
        config = self._build_config()
        method = get_method(self.method, config)
        result = updates.split_cluster(self._result, rows, cluster, into, method, config)
        return self._set_result(result.scale_confidence(confidence_factors))

    def select_level(self, n_clusters: int) -> Self:
        """Make a row of `levels_` the model's clusters, without clustering again.

        That level becomes `labels_`, and the encoder is trained on it, from the reservoir sample.
        A cluster's largest part keeps its label and its name.

        Args:
            n_clusters: The level whose number of clusters is nearest to this, by ratio, is used.

        Returns:
            This estimator.
        """
        check_is_fitted(self)
        config = self._build_config()
        return self._set_result(updates.select_level(self._result, n_clusters, config))

    def rename(self, names: Mapping[int | str, str]) -> Self:
        """Rename clusters. Their labels do not change.

        Args:
            names: The new name for each label or current name. Names must be unique, and not
                numbers.

        Returns:
            This estimator.
        """
        check_is_fitted(self)
        return self._set_result(edits.rename_clusters(self._result, names))

    def apply_edits(self, edits: Mapping[str, Any] | str | os.PathLike[str], X: Any = None) -> Self:
        """Apply the edits that were made in a report: all of them, or none if one fails.

        Args:
            edits: The path of the report's `edits.json`, or its parsed content. It must have been
                made for this revision of this model.
            X: Shape (n, n_features), as in `split`. Required only if an edit splits a cluster.

        Returns:
            This estimator.
        """
        edit_list = read_edits(edits, self.get_metadata()[file_format.MODEL_ID_KEY])
        rows, confidence_factors = (None, None) if X is None else self._prepare_new_rows(X)
        config = self._build_config()
        result = edit_sequence.apply_edits(self._result, edit_list, rows, self.method, config)
        if confidence_factors is not None and edit_sequence.has_split(edit_list):
            result = result.scale_confidence(confidence_factors)
        return self._set_result(result)

    def predict(self, X: Any) -> NDArray:
        """Predict the cluster of each row with the encoder.

        Args:
            X: Shape (n, n_features), in any form that `fit` takes; or one row, shape (n_features,).

        Returns:
            The labels, shape (n,); -1 for an outlier or a row without data. Lazy if `X` is.
        """
        return self.predict_scores(X)[0]

    def predict_scores(self, X: Any) -> tuple[Any, ...]:
        """Predict each row's label and scores, as the exported model does.

        Args:
            X: Shape (n, n_features), as in `predict`.

        Returns:
            The labels, the confidences and the outlier scores, each of shape (n,).
        """
        return tuple(self._compute_outputs(X, file_format.SCORE_OUTPUTS))

    def novelty(self, X: Any) -> NDArray:
        """Compute, for each row, the fraction of in-distribution rows with a lower anomaly score.

        Args:
            X: Shape (n, n_features), as in `predict`.

        Returns:
            Shape (n,), from 0 to 1: about uniform for new rows from the fitted distribution.
        """
        self.labeller_.require_novelty()
        return self._compute_outputs(X, (file_format.NOVELTY,))[0]

    def transform(self, X: Any) -> NDArray:
        """Compute the fraction of each row's squared norm that lies outside each subspace.

        Args:
            X: Shape (n, n_features).

        Returns:
            Shape (n, n_clusters), from 0 to 1, with columns in the order of `cluster_labels_`.
        """
        rows = self._check_new_rows(X)
        labeller = self._result.bind_labeller()
        (residuals,) = labeller.compute_outputs(rows, ["residuals"], self.offset_)
        return labeller.label_map.compute_cluster_minima(residuals)

    def encode(self, X: Any) -> sp.csr_array:
        """Compute the encoder's sparse codes, after shrinkage.

        Args:
            X: Shape (n, n_features).

        Returns:
            Shape (n, encoder_.n_atoms).
        """
        rows = self._check_new_rows(X)
        (codes,) = self.labeller_.compute_outputs(
            rows, ["codes"], self.offset_, sp.csr_array, sp.vstack
        )
        return codes

    def describe(self, X: Any, texts: Sequence[str] | None = None, **options: Any) -> pd.DataFrame:
        """Describe each cluster: its size, exemplars, nearest cluster and distinguishing features.

        Args:
            X: Shape (n, n_features): the fitted rows, or new ones.
            texts: The text of each row, from which to take distinguishing words.
            **options: Passed to `ssc_keras.explain.describe`, such as `group_by`.

        Returns:
            A DataFrame with a row for each cluster.
        """
        return explain.describe(self, X, texts, **options)

    def suggest_names(
        self, X: Any, texts: Sequence[str] | None = None, **options: Any
    ) -> dict[int, str]:
        """Suggest a short, distinct name for each cluster, from its keywords or its markers.

        Args:
            X: Shape (n, n_features): the fitted rows, or new ones.
            texts: The text of each row, from which to take distinguishing words.
            **options: Passed to `ssc_keras.explain.suggest_names`.

        Returns:
            The name for each label, as `rename` takes them.
        """
        return explain.suggest_names(self, X, texts, **options)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any,
        texts: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        """Write the HTML report, in which the clusters can be inspected and edited.

        Args:
            path: The `.html` file to write.
            X: Shape (n, n_features): the fitted rows, or new ones.
            texts: The text of each row.
            **options: Passed to `ssc_keras.explain.write_report`, such as `group_by`.
        """
        explain.write_report(path, self, X, texts, **options)

    def annotate_anndata(self, adata: Any, key: str = "ssc") -> None:
        """Add labels and scores to `adata.obs`, and the clusters' markers to `adata.uns[key]`.

        Args:
            adata: An `AnnData`: the fitted cells, or new ones.
            key: The prefix of the new columns: label, confidence, outlier_score and novelty.
        """
        annotate_anndata(self, adata, key)

    def summary(self) -> str:
        """Return a few lines on the clusters, their separation and the encoder's accuracy."""
        check_is_fitted(self)
        return summary.format_summary(self._result, self.n_clusters)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to one file, atomically and without pickle.

        Args:
            path: The `.keras` file to write.
        """
        check_is_fitted(self)
        parameters = self.get_params(deep=False) | {"method": get_method_name(self.method)}
        serialization.save_result(self._result, parameters, self.get_metadata(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Load a saved estimator.

        Args:
            path: A `.keras` file that `save` wrote.

        Returns:
            The fitted estimator.
        """
        result, stored = serialization.load_result(path)
        defaults = cls().get_params()
        parameters = {name: stored.get(name, default) for name, default in defaults.items()}
        return cls(**parameters)._set_result(result)

    def get_metadata(self) -> dict[str, str]:
        """Return the metadata of stored files; docs/reference/model-files.md has the keys."""
        check_is_fitted(self)
        metadata = {file_format.SCHEMA_KEY: self.schema_.to_json(), "method": self.method_name_}
        metadata[file_format.PREPARATION_KEY] = json.dumps(list(self.preparation_.steps))
        if (offset := self.get_input_offset()) is not None:
            metadata[file_format.OFFSET_KEY] = json.dumps(offset.tolist())
        labeller = self.labeller_
        metadata |= labeller.get_metadata()
        parameters = self._get_base_parameters() | {"method": self.method_name_}
        return metadata | {
            file_format.MODEL_ID_KEY: compute_model_id(labeller, self.preparation_, metadata),
            file_format.SETTINGS_KEY: settings.serialize_settings(parameters),
        }

    def get_input_offset(self) -> NDArray | None:
        """Return what is subtracted from rows in float64 before they enter an exported graph."""
        if self.preparation_.changes_columns:
            return self.preparation_.compute_offset(self.n_features_in_)
        return self.offset_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _build_config(self, callbacks: Sequence[Any] | None = None) -> FitConfig:
        """Validate the parameters, and draw the seed."""
        parameters = self._get_base_parameters() | {"affine": bool(self.affine)}
        del parameters["method"]
        return FitConfig.from_parameters(callbacks=callbacks or (), **parameters)

    def _get_base_parameters(self) -> dict[str, Any]:
        """Return the parameters of this class, without those that a subclass adds."""
        return {name: getattr(self, name) for name in SubspaceClustering._get_param_names()}

    @staticmethod
    def _open_previous(previous: Any) -> tuple[Previous, dict[str, Any]]:
        """Return `previous` as a `FitResult`, an ONNX file's path or None, and its settings."""
        if previous is None:
            return None, {}
        if isinstance(previous, str | os.PathLike):
            if Path(previous).suffix.lower() != ".keras":
                names = SubspaceClustering._get_param_names()  # A later release may store others.
                stored = settings.read_onnx_settings(previous)
                return previous, {name: stored[name] for name in names if name in stored}
            previous = SubspaceClustering.load(previous)
        if not hasattr(previous, "_result"):
            raise ValueError(f"previous must be a fitted estimator or its file; got {previous!r}.")
        return previous._result, settings.select_settings(previous._get_base_parameters())

    def _compute_result(
        self, X: Any, known: Any, previous: Previous, batch: Any, callbacks: Any
    ) -> FitResult:
        """Fit `X`. A Dask array is fitted on a sample, and this estimator labels it lazily."""
        config = self._build_config(callbacks)
        method = get_method(self.method, config)
        if not is_dask(X):
            return fit_data(X, known, previous, method, config, batch)
        from ssc_keras import distributed

        for name, values in (("known", known), ("batch", batch)):
            if values is not None:
                raise ValueError(
                    f"{name} requires X in memory or in a mapped file; got a Dask array."
                )
        sample = distributed.gather_sample(X, config.max_samples, config.seed, config.affine)
        sample.empty.warn()
        result = fit_data(sample, None, previous, method, config)
        return distributed.label_all_rows(self._set_result(result), result, X, sample)

    def check_rows(self, X: Any) -> Matrix:
        """Convert `X` to a matrix with the fitted columns."""
        check_is_fitted(self)
        return self._result.spec.check_rows(X)

    def _check_new_rows(self, X: Any) -> Matrix:
        """Convert and prepare `X`, and warn about its rows without data."""
        return self._prepare_new_rows(X)[0]

    def _prepare_new_rows(self, X: Any) -> tuple[Matrix, NDArray]:
        """Return the result of `_check_new_rows`, and each row's factor on its confidence."""
        rows, confidence_factors = self.prepare_rows(self.check_rows(X))
        check_empty_rows(rows, self._result.spec, self._result.labeller.affine)
        return rows, confidence_factors

    def prepare_rows(self, rows: Matrix) -> tuple[Matrix, NDArray]:
        """Return the result of `check_rows` as `labeller_` takes it, and its confidence factors."""
        return self._result.spec.prepare_rows(rows)

    def is_fitted_on(self, rows: Matrix) -> bool:
        """Return whether `labels_` and the scores are those of `rows`."""
        return self._result.rows.match_rows(self.prepare_rows(rows)[0])

    def _compute_outputs(self, X: Any, output_names: tuple[str, ...]) -> Sequence[Any]:
        """Return the labeller's named outputs for `X`, as lazy arrays if `X` is a Dask array."""
        if is_dask(X):
            from ssc_keras import distributed

            return distributed.compute_outputs(self, X, output_names)
        rows, confidence_factors = self._prepare_new_rows(X)
        outputs = self.labeller_.compute_outputs(rows, output_names, self.offset_)
        if file_format.CONFIDENCE in output_names:
            outputs[output_names.index(file_format.CONFIDENCE)] *= confidence_factors
        return outputs
