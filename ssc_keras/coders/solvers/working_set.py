"""Solve the elastic net over a large dictionary by the working-set method.

Each iteration checks a point's KKT conditions against every atom, adds the atoms that violate them
most to its working set, and runs FISTA on that set.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import tensorflow as tf
from numpy.typing import NDArray

from ssc_keras._utils.blocks import build_csr, to_dense
from ssc_keras._utils.threads import parallel_map
from ssc_keras.cluster.top_k import select_top_k
from ssc_keras.coders.coding import Coding
from ssc_keras.coders.solvers.fista import MAX_BATCH_SIZE, FistaBatch, run_fista

_MIN_WIDTH = 32
_FISTA_STEPS = 40
_EXCLUDING_PENALTY = 1e30


class ElasticNetProblem(NamedTuple):
    """Minimize |y - x D|^2 / 2 + l1 |x|_1 + l2 |x - prior|^2 / 2 for each point y."""

    points: NDArray
    """Shape (n, d)."""
    atoms: NDArray
    """The dictionary D, shape (m, d)."""
    l1: float
    l2: float = 0.0
    exclude_self: bool = True
    """Whether point i may not use atom i."""
    affine_mask: NDArray | None = None
    """Shape (m,): 1 for the atoms whose coefficients must sum to one, and 0 for the others."""
    prior: sp.csr_array | None = None
    """Shape (n, m); None means zero."""


class _SolverState(NamedTuple):
    working_sets: NDArray
    """Atom indices, shape (n, width)."""
    coefficients: NDArray
    """Shape (n, width)."""
    multipliers: NDArray
    """Shape (n,): the Lagrange multipliers of FISTA's rank-one term."""

    @classmethod
    def from_zeros(cls, n_points: int, width: int) -> _SolverState:
        return cls(
            np.zeros((n_points, width), np.int32),
            np.zeros((n_points, width), np.float32),
            np.ones(n_points, np.float32),
        )

    def pad_columns(self, width: int) -> _SolverState:
        """Return a state whose working sets have capacity for at least `width` atoms."""
        padding = [(0, 0), (0, max(width - self.working_sets.shape[1], 0))]
        return _SolverState(
            np.pad(self.working_sets, padding), np.pad(self.coefficients, padding), self.multipliers
        )


def solve_elastic_net(problem: ElasticNetProblem, max_iter: int, tol: float) -> Coding:
    """Update each point's code until its gap is at most `tol`, or `max_iter` times.

    A point's gap is its largest KKT violation, divided by `l1` unless that is zero. The result
    holds the mean gap.
    """
    if not (problem.l1 >= 0 and problem.l2 >= 0):
        raise ValueError(
            f"The l1 and l2 penalties must be at least 0; got {problem.l1} and {problem.l2}."
        )
    # TensorFlow's products need equal types.
    problem = problem._replace(points=np.asarray(problem.points, problem.atoms.dtype))
    n_points = len(problem.points)
    n_atoms = len(problem.atoms)
    max_width = n_atoms - 1 if problem.exclude_self else n_atoms
    atoms = tf.constant(problem.atoms)
    transposed_atoms = tf.transpose(atoms)
    state = _SolverState.from_zeros(n_points, min(_MIN_WIDTH, max_width))
    active_rows = np.arange(n_points)
    gaps = np.zeros(n_points)
    n_iter = 0

    def update_batch(batch: tuple[NDArray, int]) -> NDArray:
        """Update the rows that have not converged, and return them."""
        rows, width = batch
        gaps[rows], working_sets, coefficients = _check_optimality(
            problem, transposed_atoms, state, rows, width
        )
        is_active = (gaps[rows] > tol) & (n_iter < max_iter)
        if is_active.any():
            n_steps = _FISTA_STEPS * max(n_iter - 1, 1)  # Only hard points reach late iterations.
            start = _SolverState(
                working_sets[is_active], coefficients[is_active], state.multipliers[rows[is_active]]
            )
            _optimize_coefficients(problem, atoms, state, rows[is_active], start, n_steps)
        return rows[is_active]

    while len(active_rows):
        support_sizes = np.count_nonzero(state.coefficients[active_rows], axis=1)
        widths = np.minimum(_choose_widths(support_sizes), max_width)
        state = state.pad_columns(widths.max())
        batches = _split_batches(active_rows, widths)
        active_rows = np.concatenate(parallel_map(update_batch, batches))
        if len(active_rows):
            n_iter += 1
    codes = build_csr(state.working_sets, state.coefficients, n_atoms)
    return Coding(codes, float(gaps.mean()), n_iter)


def _choose_widths(support_sizes: NDArray) -> NDArray:
    """Return working-set sizes with spare capacity: powers of two, since each size is compiled."""
    return np.maximum(2 ** np.ceil(np.log2(1.25 * support_sizes + 4)), _MIN_WIDTH).astype(int)


def _split_batches(rows: NDArray, widths: NDArray) -> list[tuple[NDArray, int]]:
    """Split `rows` into batches of equal working-set size; return each with that size."""
    batches = []
    for width in np.unique(widths):
        group = rows[widths == width]
        for start in range(0, len(group), MAX_BATCH_SIZE):
            batches.append((group[start : start + MAX_BATCH_SIZE], int(width)))
    return batches


def _check_optimality(
    problem: ElasticNetProblem,
    transposed_atoms: tf.Tensor,
    state: _SolverState,
    rows: NDArray,
    width: int,
) -> tuple[NDArray, NDArray, NDArray]:
    """Return each row's gap, its next working set, and its current coefficients on that set."""
    codes = build_csr(state.working_sets[rows], state.coefficients[rows], len(problem.atoms))
    points = problem.points[rows]
    residuals = points - codes @ problem.atoms
    # The negative gradient of the smooth terms, for an atom whose coefficient is zero.
    correlations = np.array(tf.matmul(residuals, transposed_atoms))
    if problem.affine_mask is not None:
        has_code = np.diff(codes.indptr) > 0
        affine_multipliers = state.multipliers[rows] - np.einsum("nd,nd->n", points, residuals)
        correlations += (affine_multipliers * has_code)[:, None] * problem.affine_mask
    if problem.prior is not None:
        correlations += problem.l2 * to_dense(problem.prior[rows])
    support = codes.nonzero()
    support_violations = (
        correlations[support] - problem.l2 * codes.data - problem.l1 * np.sign(codes.data)
    )
    correlations[support] = np.inf  # The support stays in the working set.
    if problem.exclude_self:
        correlations[np.arange(len(rows)), rows] = 0
    magnitudes, working_sets = select_top_k(correlations, width)
    violations = np.where(np.isinf(magnitudes), 0, magnitudes - problem.l1).max(axis=1, initial=0)
    np.maximum.at(violations, support[0], np.abs(support_violations))
    if problem.affine_mask is not None:
        violations = np.maximum(violations, np.abs(codes @ problem.affine_mask - 1))
    coefficients = codes[np.arange(len(rows))[:, None], working_sets].toarray()
    # Without l1, a relative gap would let the working sets grow to all atoms.
    gap_unit = max(problem.l1, 1e-3) if problem.l1 else 1
    return violations / gap_unit, working_sets, coefficients


def _optimize_coefficients(
    problem: ElasticNetProblem,
    atoms: tf.Tensor,
    state: _SolverState,
    rows: NDArray,
    start: _SolverState,
    n_steps: int,
) -> None:
    """Run FISTA from `start`, which describes only `rows`, and write the result to `state`."""
    working_sets = start.working_sets
    points = problem.points[rows]
    working_atoms = tf.gather(atoms, working_sets)
    correlations = tf.linalg.matvec(working_atoms, points)
    squared_norms = np.maximum(np.einsum("nd,nd->n", points, points), 1e-12)[:, None]
    if problem.affine_mask is None:
        rank_one_vectors = correlations / squared_norms
        inverse_weights = 1 / squared_norms
    else:
        rank_one_vectors = problem.affine_mask[working_sets]
        inverse_weights = np.zeros_like(squared_norms)
    if problem.prior is None:
        prior = np.zeros_like(start.coefficients)
    else:
        prior = problem.prior[rows[:, None], working_sets].toarray()
    is_allowed = working_sets != (rows[:, None] if problem.exclude_self else -1)
    batch = FistaBatch(
        gram=tf.matmul(working_atoms, working_atoms, transpose_b=True),
        correlations=correlations,
        squared_norms=squared_norms,
        rank_one_vectors=rank_one_vectors,
        inverse_weights=inverse_weights,
        l1=np.where(is_allowed, problem.l1, _EXCLUDING_PENALTY),
        prior_terms=problem.l2 * prior,
        coefficients=start.coefficients,
        multipliers=start.multipliers,
    )
    coefficients, multipliers = run_fista(batch, problem.l2, n_steps)
    width = working_sets.shape[1]
    state.working_sets[rows, :width] = working_sets
    state.coefficients[rows] = 0
    state.coefficients[rows, :width] = coefficients
    state.multipliers[rows] = multipliers
