"""Orthogonal matching pursuit: the public function, which validates and selects a solver."""

from numbers import Integral
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from serving._utils.resources import get_memory_limit
from ssc_keras._utils.blocks import build_csr
from ssc_keras._utils.forks import check_not_forked
from ssc_keras._utils.linalg import compute_row_norms
from ssc_keras._utils.threads import limit_blas_threads
from ssc_keras.coders.solvers.omp_graph import solve_omp_graph
from ssc_keras.coders.solvers.omp_kernel import OmpConfig, solve_omp

_MAX_GRAM_BYTES = 2**31  # 23,000 atoms in float32.
_MIN_GRAM_BYTES = 2**24  # A smaller Gram matrix costs less than TensorFlow's overhead.


@tf.autograph.experimental.do_not_convert
def omp(
    points: Any,
    dictionary: Any = None,
    n_nonzero: int = 10,
    *,
    tol: float = 1e-6,
    candidates: Any = None,
    ridge: float = 0.0,
) -> tf.SparseTensor:
    """Express each point as a sparse combination of atoms, so that points ~ codes @ dictionary.

    >>> codes = omp(points, n_nonzero=10)                         # [n, n], zero diagonal
    >>> new_codes = omp(new, dictionary=points, n_nonzero=10)     # [len(new), n]

    Eager calls run a compiled kernel, and calls inside `tf.function` build TensorFlow operations.
    Both compute in float64 if `points` is float64, and in float32 otherwise. Rows need not have
    unit norm.

    Args:
        points: Shape (n, d); the paper's Y, transposed.
        dictionary: The atoms, shape (m, d). By default the points themselves, and then no
            point takes part in its own code.
        n_nonzero: The maximum number of atoms in a code. A point stops early when no independent
            atom can lower its residual.
        tol: A point stops once its residual is this fraction of its norm.
        candidates: Integers of shape (n, c): the atoms that each point may use.
        ridge: A penalty on the squared coefficients of the unit-norm atoms.

    Returns:
        The codes, shape (n, m), in canonical order.
    """
    check_not_forked()
    if not isinstance(n_nonzero, Integral) or n_nonzero < 1:
        raise ValueError(f"n_nonzero must be a positive integer; got {n_nonzero!r}.")
    if not tol >= 0:
        raise ValueError(f"tol must be at least 0; got {tol}.")
    if not ridge >= 0:
        raise ValueError(f"ridge must be at least 0; got {ridge}.")
    points = _check_matrix(points, None, "points")
    atoms = points if dictionary is None else _check_matrix(dictionary, points.dtype, "dictionary")
    n_atoms, n_features = atoms.shape
    if None not in (n_features, points.shape[1]) and n_features != points.shape[1]:
        raise ValueError(
            f"dictionary must have {points.shape[1]} features, like points; got {n_features}."
        )
    if dictionary is not None and n_atoms == 0:
        raise ValueError(f"dictionary must have at least one atom; got shape {atoms.shape}.")
    if candidates is not None and len(np.shape(candidates)) != 2:
        raise ValueError(f"candidates must have shape (n, c); got {np.shape(candidates)}.")
    n_candidates = None if candidates is None else np.shape(candidates)[1]
    max_rank = None if ridge else n_features
    max_atoms = min(size for size in (int(n_nonzero), n_atoms, n_candidates, max_rank) if size)
    exclude_self = dictionary is None and candidates is None
    config = OmpConfig(max_atoms, float(tol), float(ridge), exclude_self)
    if candidates is not None:
        candidates = _check_candidates(candidates, points, atoms, dictionary is None)
    if tf.executing_eagerly():
        norms = _check_norms(points, "points")
        atom_norms = norms if dictionary is None else _check_norms(atoms, "dictionary")
        if candidates is not None or _is_gram_affordable(len(points), atoms, config):
            with limit_blas_threads():
                return _run_kernel(points, norms, atoms, atom_norms, candidates, config)
    return _run_graph(points, atoms, candidates, config)


def _check_matrix(rows: Any, dtype: Any, name: str) -> Any:
    """Return float32 or float64 rows: a C-contiguous array when eager, and otherwise a tensor."""
    if not (tf.executing_eagerly() and isinstance(rows, np.ndarray)):
        rows = tf.convert_to_tensor(rows)
    if len(rows.shape) != 2:
        raise ValueError(f"{name} must have shape (n, n_features); got {rows.shape}.")
    if dtype is None:
        dtype = "float64" if rows.dtype.name == "float64" else "float32"
    if tf.executing_eagerly():
        return np.require(np.asarray(rows), dtype, ["C", "W"])
    return tf.cast(rows, dtype)


def _check_norms(rows: NDArray, name: str) -> NDArray:
    """Return each row's norm, or 1 for a zero row."""
    norms = compute_row_norms(rows)
    invalid_rows = np.flatnonzero(~np.isfinite(norms))
    if len(invalid_rows):
        raise ValueError(f"{name} must be finite; got NaN or infinity in row {invalid_rows[0]}.")
    return np.where(norms > np.finfo(rows.dtype).tiny, norms, 1)


def _check_candidates(candidates: Any, points: Any, atoms: Any, exclude_self: bool) -> tf.Tensor:
    """Return sorted candidates, with -1 for each repeat and, if `exclude_self`, for the point."""
    candidates = tf.cast(candidates, tf.int32)
    if tf.executing_eagerly():
        if len(candidates) != len(points):
            raise ValueError(f"candidates must have {len(points)} rows; got {len(candidates)}.")
        is_invalid = (candidates < 0) | (candidates >= len(atoms))
        if np.any(is_invalid):
            invalid_index = int(candidates[is_invalid][0])
            raise ValueError(f"candidates must be from 0 to {len(atoms) - 1}; got {invalid_index}.")
    candidates = tf.sort(candidates, axis=1)
    is_excluded = candidates == tf.pad(candidates[:, :-1], [[0, 0], [1, 0]], constant_values=-1)
    if exclude_self:
        is_excluded |= candidates == tf.range(tf.shape(candidates)[0])[:, None]
    return tf.where(is_excluded, -1, candidates)


def _is_gram_affordable(n_points: int, atoms: NDArray, config: OmpConfig) -> bool:
    """Return whether the atoms' Gram matrix fits in memory and saves more work than it costs."""
    n_bytes = len(atoms) ** 2 * atoms.itemsize
    if n_bytes <= _MIN_GRAM_BYTES:
        return True
    saves_work = 2 * n_points * config.max_atoms >= len(atoms)
    return saves_work and n_bytes <= min(_MAX_GRAM_BYTES, get_memory_limit() // 8)


def _run_kernel(
    points: NDArray,
    norms: NDArray,
    atoms: NDArray,
    atom_norms: NDArray,
    candidates: tf.Tensor | None,
    config: OmpConfig,
) -> tf.SparseTensor:
    """Solve with the Numba kernel, and rescale the codes to the original norms."""
    candidate_array = None if candidates is None else candidates.numpy()
    solution = solve_omp(points, norms, atoms / atom_norms[:, None], candidate_array, config)
    values = solution.coefficients * norms[:, None] / atom_norms[solution.support]
    codes = build_csr(solution.support, values, len(atoms)).tocoo(copy=False)
    return tf.SparseTensor(np.stack(codes.coords, 1, dtype=np.int64), codes.data, codes.shape)


def _run_graph(
    points: Any, atoms: Any, candidates: tf.Tensor | None, config: OmpConfig
) -> tf.SparseTensor:
    """Solve with TensorFlow operations, and rescale the codes to the original norms."""
    points, norms = _normalize_tensor(points)
    atoms, atom_norms = _normalize_tensor(atoms)
    support, values = solve_omp_graph(points, atoms, candidates, config)
    values *= norms[:, None] / tf.gather(atom_norms, support)
    order = tf.argsort(support, axis=1)
    support = tf.gather(support, order, batch_dims=1)
    values = tf.gather(values, order, batch_dims=1)
    nonzero = tf.where(values != 0)
    indices = tf.stack([nonzero[:, 0], tf.cast(tf.gather_nd(support, nonzero), tf.int64)], axis=1)
    shape = tf.cast([tf.shape(points)[0], tf.shape(atoms)[0]], tf.int64)
    return tf.SparseTensor(indices, tf.gather_nd(values, nonzero), shape)


def _normalize_tensor(rows: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the rows at unit norm, and the divisor of each."""
    # Divide by the l1 norm first: the squares of raw values might overflow or underflow.
    l1_norms = tf.reduce_sum(tf.abs(rows), axis=1)
    l1_norms = tf.where(l1_norms > 0, l1_norms, 1)
    norms = tf.sqrt(tf.reduce_sum(tf.square(rows / l1_norms[:, None]), axis=1))
    norms = tf.where(norms > 0, norms, 1) * l1_norms
    return rows / norms[:, None], norms
