"""Infer what the axes of an array mean."""

import re
from collections.abc import Sequence
from typing import Any

from serving._utils.formatting import format_shape
from serving.io.plan import ReadPlan

_FEATURE_DIMENSION = re.compile(
    r"(n_?)?(band|wavelength|wavenumber|channel|feature|gene|frequency|spectral)s?|wv?l|lambda",
    re.IGNORECASE,
)
_SPATIAL_DIMENSION = re.compile(
    r"[xy]|r?lat(itude)?|r?lon(gitude)?|(row|col|column|line)s?|height|width|northing|easting"
    r"|downtrack|crosstrack",
    re.IGNORECASE,
)


def infer_layout(
    values: Any, label_shape: tuple[int, ...] | None, plan: ReadPlan
) -> tuple[str, list[str]]:
    """Return the layout of a 3-D array, and a note if only its shape supports that layout."""
    options = plan.options
    height, width, depth = values.shape
    if height == 3 and (values[2:] == 1).all():  # Homogeneous coordinates.
        return "trajectories", []
    if label_shape in ((height, width), (height * width,)) or depth == plan.n_features:
        return "cube", []
    if label_shape or plan.n_features:
        return "images", []
    if options.orientation or options.image_size or options.features == "scattering":
        return "images", []
    if width == depth and height != width:
        return "images", ["read as images because they are square (see --layout)"]
    raise ValueError(
        f"An array of {format_shape(values.shape)} may hold {height} images (--layout images), "
        f"{depth} images (--layout images --orientation columns) or a cube of {depth} bands "
        "(--layout cube); give one of these options."
    )


def infer_feature_axis(dimensions: Sequence[str], layout: str | None) -> int | None:
    """Return the feature axis of a matrix or a cube if its dimension names identify it."""
    if layout not in (None, "cube") or len(dimensions) not in (2, 3):
        return None
    axes = [axis for axis, name in enumerate(dimensions) if _FEATURE_DIMENSION.fullmatch(name)]
    if axes:
        return axes[0] if len(axes) == 1 else None
    axes = [axis for axis, name in enumerate(dimensions) if not _SPATIAL_DIMENSION.fullmatch(name)]
    if len(dimensions) == 3 and len(axes) == 1:
        return axes[0] if layout or dimensions[axes[0]].lower() == "time" else None
    return None


def infer_first_index(matrix: Any, plan: ReadPlan) -> int:
    """Return the index of the first feature of a libsvm `matrix` that was parsed as zero-based."""
    if plan.first_index is not None:
        return plan.first_index
    if not matrix.indices.all():
        return 0
    if matrix.shape[1] <= (plan.n_features or 0):
        raise ValueError("Features may count from 0 or from 1; give --first-index.")
    return 1
