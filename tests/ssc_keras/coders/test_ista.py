import numpy as np
import pytest
from scipy.optimize import minimize

from ssc_keras import coders


def test_ista_with_sum_to_one_matches_constrained_solver(points):
    point = points[:1]
    atoms = points[1:41]
    code = coders.ista(point, dictionary=atoms, sum_to_one=True, tol=0.005).codes.toarray()[0]

    def compute_objective(split_code):
        """`split_code` holds the positive parts of the coefficients, then the negative parts."""
        coefficients = split_code[:40] - split_code[40:]
        residual = point - coefficients @ atoms.astype(float)
        return np.sum(residual**2) / 2 + 0.05 * split_code.sum()

    constraint = {"type": "eq", "fun": lambda x: x[:40].sum() - x[40:].sum() - 1}
    reference = minimize(
        compute_objective, np.zeros(80), bounds=[(0, None)] * 80, constraints=constraint
    )
    assert code.sum() == pytest.approx(1, abs=1e-3)
    objective = compute_objective(np.r_[code.clip(0), (-code).clip(0)])
    assert objective == pytest.approx(reference.fun, rel=3e-3)


def test_ista_sparse_error_absorbs_corrupted_feature(clean_subspaces):
    clean = clean_subspaces.points[:20]
    atoms = clean_subspaces.points[20:]
    corrupted = clean.copy()
    corrupted[:, 3] += 1

    def compute_reconstruction_error(sparse_error):
        coding = coders.ista(corrupted, dictionary=atoms, lam=0.01, sparse_error=sparse_error)
        return np.linalg.norm(coding.codes @ atoms - clean)

    assert compute_reconstruction_error(0.01) < compute_reconstruction_error(None) / 5


def test_ista_with_sparse_error_accepts_float64_points(points):
    coding = coders.ista(points.astype(np.float64), sparse_error=1.0, max_iter=0)
    assert coding.codes.shape == (len(points), len(points))
