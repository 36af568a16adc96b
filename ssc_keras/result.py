"""The result of a fit. Edits and serialization take one and return another."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from serving.model.label_map import LabelMap
from ssc_keras._utils.blocks import Matrix
from ssc_keras.encoder.labeller import Labeller
from ssc_keras.incremental.reservoir import Reservoir
from ssc_keras.validation import InputSpec, compute_fingerprint


@dataclass(frozen=True)
class RowResults:
    """The results for each fitted row. After a fit on Dask, the labels and scores are lazy."""

    labels: NDArray
    levels: NDArray
    confidence: NDArray
    outlier_scores: NDArray
    novelty: NDArray | None
    """None for a loaded model that has no novelty calibration."""
    codes: sp.csr_array
    sample_indices: NDArray
    fingerprint: NDArray | None
    """The `compute_fingerprint` of the rows, if they were in memory."""

    def select_level_rows(self, values: Any) -> NDArray:
        """Return `values` for the rows that `levels` covers: after a fit on Dask, its sample."""
        covers_all_rows = self.levels.shape[1] == len(values)
        return np.asarray(values if covers_all_rows else values[self.sample_indices])

    def select_rows(self, indices: NDArray, fingerprint: NDArray | None) -> RowResults:
        """Return the results of the rows at the ascending `indices`."""
        return RowResults(
            self.labels[indices],
            self.levels[:, indices],
            self.confidence[indices],
            self.outlier_scores[indices],
            None if self.novelty is None else self.novelty[indices],
            self.codes[indices][:, indices],
            np.flatnonzero(np.isin(indices, self.sample_indices)),
            fingerprint,
        )

    def match_rows(self, rows: Matrix) -> bool:
        """Return whether these are the results of `rows`."""
        stored = self.fingerprint
        if stored is None or stored[0] != rows.shape[0]:
            return False
        tolerance = 1e-5 * np.abs(stored[1:]).max()
        return np.allclose(stored[1:], compute_fingerprint(rows)[1:], rtol=0, atol=tolerance)


@dataclass(frozen=True)
class Diagnostics:
    """How the clusters were found. The estimator documents each field as a fitted attribute."""

    method_name: str
    choice: str
    clarity: float
    notes: list[str]
    convergence_gap: float
    n_iter: int


@dataclass(frozen=True)
class FitResult:
    """Everything that a fitted `SubspaceClustering` holds."""

    spec: InputSpec
    labeller: Labeller
    """Shared with the results of merges and renames. To label rows, use `bind_labeller`."""
    label_map: LabelMap
    offset: NDArray | None
    subspace_bases: list[NDArray]
    """The bases and the offsets are in the columns that `labeller` takes."""
    subspace_offsets: NDArray
    rows: RowResults
    reservoir: Reservoir | None
    """None for a model that was saved without one."""
    diagnostics: Diagnostics
    agreement: float | None
    changes: list[list[Any]] | None
    stage_seconds: dict[str, float]

    def bind_labeller(self) -> Labeller:
        """Assign `label_map` to `labeller`, which may hold another result's, and return it."""
        self.labeller.label_map = self.label_map
        return self.labeller

    def scale_confidence(self, factors: NDArray) -> FitResult:
        """Return a copy whose confidence is multiplied by each row's factor for missing entries."""
        return self.update_rows(confidence=self.rows.confidence * factors)

    def update_rows(self, **fields: Any) -> FitResult:
        """Return a copy with some `fields` of `rows` replaced."""
        return replace(self, rows=replace(self.rows, **fields))
