"""From the user's rows to unit points: weight word counts, and homogenize affine data."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import null_space

from serving.preprocessing.column_selection import ColumnSelection
from ssc_keras._utils.blocks import Matrix, map_row_blocks, to_dense
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras.config import FitConfig

_MIN_EMPTY_COLUMNS = 2**16  # Fewer empty columns cost too little to be worth dropping.
_MAX_COUNT_DENSITY = 0.25  # Word counts are mostly 0,
_MIN_COUNT_ONES = 1 / 3  # and otherwise often 1, unlike gray levels.
_COUNT_SAMPLE_SIZE = 500
_MAX_OFFSET_RATIO = 1e4  # Float32 has seven digits, so three would remain for the spread.


class Homogenizer(NamedTuple):
    """Homogeneous coordinates, which make affine subspaces linear."""

    center: NDArray
    radius: float

    @classmethod
    def fit(cls, rows: Matrix) -> Homogenizer:
        """Fit the mean of `rows`, and their root mean square distance from it."""
        values = to_dense(rows, np.float64)
        return cls(values.mean(axis=0), float(np.sqrt(values.var(axis=0).sum())) or 1.0)

    @property
    def offset(self) -> NDArray | None:
        """The center, if it must be subtracted before rows are converted to float32."""
        is_far = np.linalg.norm(self.center) > _MAX_OFFSET_RATIO * self.radius
        return self.center if is_far else None

    def transform(self, rows: Matrix) -> NDArray:
        """Center and scale `rows`, and append a column of ones."""
        centered = (to_dense(rows, np.float64) - self.center) / self.radius
        return np.column_stack([centered, np.ones(len(centered))])


class Preprocessor(NamedTuple):
    """The fitted map from rows to unit points."""

    homogenizer: Homogenizer | None = None
    idf: NDArray | None = None
    """For word counts, each column's inverse document frequency."""
    column_selection: ColumnSelection | None = None
    """Applied first, so the points have the columns that it returns."""

    @classmethod
    def fit(
        cls, rows: Matrix, indices: NDArray, config: FitConfig, select_columns: bool = True
    ) -> Preprocessor:
        """Fit to `rows[indices]`, in random order. `select_columns` allows dropping columns."""
        if config.affine:
            return cls(Homogenizer.fit(rows[indices]))
        is_counts = config.word_counts
        if is_counts is None:
            is_counts = detect_word_counts(rows[indices[:_COUNT_SAMPLE_SIZE]])
        if not (is_counts or sp.issparse(rows)):
            return cls()
        rows, column_selection = rows[indices], None
        if select_columns and sp.issparse(rows) and config.backbone is None:
            used = np.unique(rows.nonzero()[1])
            if rows.shape[1] - len(used) > max(len(used), _MIN_EMPTY_COLUMNS):
                column_selection = ColumnSelection(rows.shape[1], used, bool(is_counts))
                rows = column_selection.transform(rows)
        if not is_counts:
            return cls(column_selection=column_selection)
        frequencies = np.ravel((rows != 0).sum(axis=0))
        idf = 1 + np.log((1 + rows.shape[0]) / (1 + frequencies), dtype=np.float32)
        return cls(None, idf, column_selection)

    @property
    def offset(self) -> NDArray | None:
        """What the model subtracts from rows in float64, if anything."""
        return self.homogenizer and self.homogenizer.offset

    def transform(self, rows: Matrix, indices: NDArray) -> Matrix:
        """Return `rows[indices]` as float32 unit points."""
        if self.homogenizer is not None:
            return normalize_rows(self.homogenizer.transform(rows[indices]))
        if self.idf is None and self.column_selection is None and not sp.issparse(rows):
            return map_row_blocks(
                lambda block: normalize_rows(rows[indices[block]]), len(indices), rows.shape[1]
            )
        rows = (
            rows[indices]
            if self.column_selection is None
            else self.column_selection.transform(rows[indices])
        )
        if self.idf is not None:
            rows = sp.csr_array(rows.astype(np.float32))
            rows.sum_duplicates()
            rows.data = np.sign(rows.data) * np.log1p(np.abs(rows.data)) * self.idf[rows.indices]
        return normalize_rows(rows)

    def invert_bases(self, bases: list[NDArray]) -> tuple[list[NDArray], NDArray]:
        """Convert bases of subspaces of points to directions and one offset each, among rows."""
        if self.homogenizer is None:
            return bases, np.zeros((len(bases), len(bases[0])), np.float32)
        directions = [basis[:-1] @ null_space(basis[-1:]) for basis in bases]
        nearest = np.array([basis[:-1] @ np.linalg.pinv(basis[-1:])[:, 0] for basis in bases])
        return directions, self.homogenizer.center + self.homogenizer.radius * nearest


def detect_word_counts(rows: Matrix) -> bool:
    """Return whether `rows` hold non-negative integers that are mostly 0, and often 1."""
    values = sp.csr_array(rows).data if sp.issparse(rows) else rows
    if np.count_nonzero(values) > _MAX_COUNT_DENSITY * np.prod(rows.shape):
        return False
    values = values[values != 0].astype(np.float32)
    is_integer = np.all((values > 0) & (values == np.round(values)))
    return bool(is_integer and np.mean(values == 1) >= _MIN_COUNT_ONES)
