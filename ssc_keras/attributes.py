"""The fitted attributes of the estimator. No other module assigns them."""

from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ssc_keras._utils.blocks import Matrix
from ssc_keras.cluster.affinity import build_affinity
from ssc_keras.config import FitConfig
from ssc_keras.encoder import SHNN, Labeller
from ssc_keras.incremental import changes
from ssc_keras.result import FitResult


class FittedAttributesMixin:
    """Expose a `FitResult` as the attributes that `SubspaceClustering` documents."""

    outlier_threshold: float | None
    outlier_rate: float | None

    @property
    def labeller_(self) -> Labeller:
        check_is_fitted(self)
        # The outlier parameters may have changed since the fit. `FitConfig` validates them.
        rules = FitConfig(outlier_threshold=self.outlier_threshold, outlier_rate=self.outlier_rate)
        labeller = self._result.bind_labeller()
        return labeller.set_outlier_rules(rules.outlier_threshold, rules.outlier_rate)

    @property
    def encoder_(self) -> SHNN:
        return self._result.labeller.encoder

    @property
    def n_clusters_(self) -> int:
        return len(self.cluster_labels_)

    @property
    def cluster_labels_(self) -> NDArray:
        return self._result.label_map.cluster_labels

    @property
    def cluster_names_(self) -> NDArray:
        return self._result.label_map.cluster_names

    @property
    def cluster_sizes_(self) -> NDArray:
        return self._result.label_map.cluster_sizes

    @property
    def subspace_dims_(self) -> NDArray:
        return np.array([basis.shape[1] for basis in self.encoder_bases_])

    @property
    def subspace_bases_(self) -> list[Matrix]:
        column_selection = self._result.labeller.column_selection
        if column_selection:
            return [column_selection.expand_columns(basis.T).T for basis in self.encoder_bases_]
        return self.encoder_bases_

    @property
    def subspace_offsets_(self) -> Matrix:
        column_selection = self._result.labeller.column_selection
        return (
            column_selection.expand_columns(self.encoder_offsets_)
            if column_selection
            else self.encoder_offsets_
        )

    @property
    def changes_(self) -> pd.DataFrame | None:
        records = self._result.changes
        return None if records is None else changes.build_changes_table(records)

    @property
    def affinity_matrix_(self) -> sp.csr_array:
        return build_affinity(self.representation_matrix_)

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def _set_result(self, result: FitResult) -> Self:
        """Assign the fitted attributes from a finished fit or edit. No other method does."""
        self._result = result
        result.bind_labeller()
        self.schema_ = result.spec.schema
        self.n_features_in_ = result.spec.n_features
        self.image_shape_ = result.spec.image_shape
        self.__dict__.pop("feature_names_in_", None)
        if self.schema_.columns:
            self.feature_names_in_ = np.array(self.schema_.columns, object)
        self.preparation_ = result.spec.preparation
        self.offset_ = result.offset
        self.encoder_bases_ = result.subspace_bases
        self.encoder_offsets_ = result.subspace_offsets
        self.labels_ = result.rows.labels
        self.levels_ = result.rows.levels
        self.confidence_ = result.rows.confidence
        self.outlier_scores_ = result.rows.outlier_scores
        self.novelty_ = result.rows.novelty
        self.representation_matrix_ = result.rows.codes
        self.sample_rows_ = result.rows.sample_indices
        self.method_name_ = result.diagnostics.method_name
        self.choice_ = result.diagnostics.choice
        self.clarity_ = result.diagnostics.clarity
        self.notes_ = result.diagnostics.notes
        self.convergence_gap_ = result.diagnostics.convergence_gap
        self.n_iter_ = result.diagnostics.n_iter
        self.agreement_ = result.agreement
        self.stage_seconds_ = result.stage_seconds
        return self
