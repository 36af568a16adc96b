"""Parse MATLAB's `.mat`, v4 to v7. Fields and cells are named as in MATLAB: `obj.X`, `X{2}`."""

import math
import os
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.io.matlab import MatlabOpaque, loadmat, whosmat

from serving._utils.limits import check_size
from serving.io.parsed_data import Variable, Variables


def read_matlab(path: str) -> Variables:
    """Return the arrays of a v4 to v7 file."""
    with open(path, "rb") as file:
        # A lower bound: the format may store any class in one byte per value.
        declared_bytes = sum(
            8 * max(shape) if class_name in ("sparse", "logical") else math.prod(shape)
            for _, shape, class_name in whosmat(file)
        )
        check_size("The variables", declared_bytes, os.path.getsize(path))
        # pymatreader would make this call and then copy every array.
        return flatten_workspace(loadmat(file, squeeze_me=True, spmatrix=False))


def flatten_workspace(workspace: dict[str, Any]) -> Variables:
    """Return the arrays among MATLAB variables, at any depth of structs and cells."""
    return {
        name: variable
        for key, value in sorted(workspace.items())
        if not key.startswith(("__", "#"))
        for name, variable in _find_arrays(key, value)
    }


def _find_arrays(name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    """Yield the name and variable of each array nested in `value`."""
    if isinstance(value, MatlabOpaque):
        warnings.warn("MATLAB objects, such as strings and tables, are ignored.", stacklevel=1)
    elif isinstance(value, np.ndarray) and value.dtype.names:
        yield from _find_arrays(name, {field: value[field] for field in value.dtype.names})
    elif isinstance(value, np.ndarray) and value.dtype.hasobject:
        yield from _find_arrays(name, value.tolist())
    elif isinstance(value, dict):
        for key, field in sorted(value.items()):
            yield from _find_arrays(f"{name}.{key}", field)
    elif isinstance(value, list) and value and all(map(np.isscalar, value)):
        yield from _find_arrays(name, np.array(value))
    elif isinstance(value, list):
        for number, cell in enumerate(value, 1):
            yield from _find_arrays(f"{name}{{{number}}}", cell)
    elif getattr(value, "shape", ()):
        yield name, Variable(value.shape, value.dtype, lambda: value)
