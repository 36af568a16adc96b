import numpy as np
from numpy.testing import assert_allclose

from ssc_keras import coders


def test_lrr_of_noiseless_points_matches_shape_interaction_matrix(clean_subspaces):
    coding = coders.lrr(clean_subspaces.points, lam=0.1)
    expected = clean_subspaces.points @ np.linalg.pinv(clean_subspaces.points, rcond=1e-5)
    np.fill_diagonal(expected, 0)
    assert_allclose(coding.codes.toarray(), expected, atol=2e-3)
    assert coding.gap < 1e-4


def test_lrr_accepts_float64_points(points):
    expected = coders.lrr(points.astype(np.float32), max_iter=5).codes.toarray()
    actual = coders.lrr(points.astype(np.float64), max_iter=5).codes.toarray()
    assert_allclose(actual, expected, atol=1e-4)
