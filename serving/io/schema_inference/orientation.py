"""Infer whether the rows of a table are features, and which column then names them."""

import re

import numpy as np
from numpy.typing import NDArray

from serving.io.schema_inference.column_profile import ColumnProfile
from serving.io.schema_inference.sample_rows import MIN_MONOTONIC_LENGTH, is_monotonic

_BARCODE = re.compile(r"[ACGT]{8}")
_FEATURE_AXIS_NAME = re.compile(
    r"genes?([ _.]?(id|name|symbol)s?)?|(wave[ _]?(length|number)|raman[ _]?shift|m/z).*",
    re.IGNORECASE,
)


def check_points_are_rows(columns: ColumnProfile) -> None:
    """Raise ValueError if the header names points, or the first column names features."""
    names = columns.names
    if 2 * sum(map(bool, map(_BARCODE.search, names))) > len(names):
        cause = f"The header holds cell barcodes, such as {names[-1]}"
    elif _FEATURE_AXIS_NAME.fullmatch(names[0]) and _has_row_names(columns):
        cause = f"Each row is one value of {names[0]}"
    else:
        return
    raise ValueError(
        f"{cause}. Give --orientation columns to cluster the columns, "
        "or --orientation rows to cluster the rows."
    )


def has_feature_axis(values: NDArray, first_name: str, has_ids: bool) -> bool:
    """Return whether the first column of a transposed table is an axis, such as wavelengths.

    Args:
        values: The numeric columns, shape (n_features, n_columns).
        first_name: The name of the first of them.
        has_ids: Whether another column names the rows.
    """
    if _FEATURE_AXIS_NAME.fullmatch(first_name):
        return values.shape[1] > 1
    if has_ids or len(values) < MIN_MONOTONIC_LENGTH or values.shape[1] < 2:
        return False
    return is_monotonic(values[:, 0]).item() and not is_monotonic(values[:, 1:]).any()


def _has_row_names(columns: ColumnProfile) -> bool:
    """Return whether the first column holds names, or sorted numbers."""
    if columns[0].dtype.kind not in "iuf":
        return columns.is_non_numeric(0) and columns[0].nunique() > 0.9 * len(columns[0])
    return bool(is_monotonic(columns[0].to_numpy(float, na_value=np.nan)))
