import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from ssc_keras import coders


@pytest.mark.parametrize("signed", [False, True])
def test_local_omp_matches_ridge_regression_on_selected_neighbors(points, signed):
    code = coders.local_omp(points, n_neighbors=9, n_nonzero=3, lam=2, signed=signed).codes[[0]]
    similarities = (points @ points[0]) if signed else abs(points @ points[0])
    neighbors = np.argsort(-similarities)[1:10]
    ridge = Ridge(2 * np.mean(1 - similarities[neighbors]), fit_intercept=False)
    assert code.nnz == 3
    assert set(code.indices) <= set(neighbors)
    assert_allclose(code.data, ridge.fit(points[code.indices].T, points[0]).coef_, atol=1e-3)


@pytest.mark.parametrize("signed", [False, True])
def test_local_omp_matches_naive_ridge_pursuit(signed):
    points = normalize(np.random.default_rng(0).standard_normal((60, 12)))
    coding = coders.local_omp(points, n_neighbors=9, n_nonzero=5, lam=0.3, signed=signed)
    for index, point in enumerate(points):
        cosines = np.where(np.arange(60) == index, 0, points @ point)
        neighbors = np.argsort(-(cosines if signed else abs(cosines)))[:9]
        ridge = Ridge(0.3 * (1 - abs(cosines[neighbors]).mean() + 1e-4), fit_intercept=False)
        support = []
        expected = np.zeros(60)
        for _ in range(5):
            correlations = points[neighbors] @ (point - expected @ points)
            scores = correlations if signed else abs(correlations)
            scores[np.isin(neighbors, support)] = 0
            if scores.max() > 0:
                support.append(neighbors[scores.argmax()])
                expected[support] = ridge.fit(points[support].T, point).coef_
        assert coding.explained[index] == pytest.approx(expected @ cosines, abs=1e-5)
        expected = expected.clip(0) if signed else expected
        assert_allclose(coding.codes[index].toarray(), expected, atol=1e-5)


def test_local_omp_rejects_zero_neighbors(points):
    with pytest.raises(ValueError, match="n_neighbors must be at least 1; got 0"):
        coders.local_omp(points, n_neighbors=0)
