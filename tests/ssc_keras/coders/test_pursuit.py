import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge, orthogonal_mp
from sklearn.preprocessing import normalize

from ssc_keras import omp

SEEDS = st.integers(0, 2**16)


def make_unit_rows(n_rows, n_features, seed):
    return normalize(np.random.default_rng(seed).standard_normal((n_rows, n_features)))


def to_array(codes):
    return tf.sparse.to_dense(codes).numpy()  # This also checks the canonical order.


def compute_reference_codes(points, atoms, n_nonzero):
    return orthogonal_mp(atoms.T, points.T, n_nonzero_coefs=n_nonzero).T


@given(SEEDS, st.integers(1, 8))
def test_omp_matches_scikit_learn(seed, n_nonzero):
    points = 3 * make_unit_rows(15, 12, seed)
    atoms = make_unit_rows(200, 12, seed + 1)
    expected = compute_reference_codes(points, atoms, n_nonzero)
    assert_allclose(to_array(omp(points, atoms, n_nonzero)), expected, atol=1e-9)


@pytest.mark.parametrize("has_dictionary", [False, True])
def test_omp_with_tiled_gram_matrix_matches_scikit_learn(has_dictionary):
    atoms = make_unit_rows(1700, 30, seed=0).astype(np.float32)
    points = make_unit_rows(1601, 30, seed=1).astype(np.float32) if has_dictionary else atoms
    codes = to_array(omp(points, atoms if has_dictionary else None, 4))
    for row in (0, 1023, 1024, len(points) - 1):
        is_allowed = np.arange(1700) != (-1 if has_dictionary else row)
        expected = compute_reference_codes(points[row], atoms[is_allowed], 4)
        assert_allclose(codes[row, is_allowed], expected, atol=1e-4)
        assert not codes[row, ~is_allowed].any()


def test_omp_without_gram_matrix_matches_scikit_learn():
    points = make_unit_rows(5, 12, seed=0)
    atoms = make_unit_rows(3000, 12, seed=1)
    expected = compute_reference_codes(points, atoms, 4)
    assert_allclose(to_array(omp(points, atoms, 4)), expected, atol=1e-9)


@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_omp_without_dictionary_excludes_point_from_its_code(ridge):
    points = make_unit_rows(700, 8, seed=0)
    codes = to_array(omp(points, n_nonzero=4, ridge=ridge))
    assert not np.diag(codes).any()
    assert_array_equal(np.count_nonzero(codes, axis=1), 4)
    support = np.flatnonzero(codes[-1])
    reference = Ridge(ridge or 1e-12, fit_intercept=False).fit(points[support].T, points[-1])
    assert_allclose(codes[-1, support], reference.coef_, atol=1e-8)


def test_omp_uses_only_candidates_and_skips_duplicates_and_self():
    points = make_unit_rows(30, 10, seed=0)
    candidates = (np.arange(30)[:, None] + [0, 1, 1, 2, 3, 4, 5, 6]) % 30
    codes = to_array(omp(points, n_nonzero=3, candidates=candidates))
    assert_allclose(codes[0, 1:7], compute_reference_codes(points[0], points[1:7], 3), atol=1e-9)
    assert np.count_nonzero(codes[0]) == 3


def test_omp_stops_each_point_at_tolerance():
    points = make_unit_rows(20, 30, seed=0)
    atoms = make_unit_rows(200, 30, seed=1)
    expected = orthogonal_mp(atoms.T, points.T, tol=0.3**2).T
    assert len(np.unique(np.count_nonzero(expected, axis=1))) > 1
    assert_allclose(to_array(omp(points, atoms, 30, tol=0.3)), expected, atol=1e-9)


def test_omp_preserves_subspace_with_duplicate_and_zero_atoms(clean_subspaces):
    zero_atoms = np.zeros((2, 20), np.float32)
    atoms = np.vstack([clean_subspaces.points, clean_subspaces.points, zero_atoms])
    atom_labels = np.r_[clean_subspaces.labels, clean_subspaces.labels, -1, -1]
    points = np.vstack([clean_subspaces.bases[0].T, np.zeros(20)]).astype(np.float32)
    codes = to_array(omp(points, atoms, n_nonzero=500))
    assert_allclose(codes @ atoms, points, atol=1e-4)
    assert np.abs(codes[:, atom_labels != 0]).max() < 1e-4


@given(SEEDS)
def test_omp_codes_scale_with_norms_of_points_and_atoms(seed):
    points = make_unit_rows(5, 9, seed)
    atoms = make_unit_rows(40, 9, seed + 1)
    atom_norms = 10.0 ** np.random.default_rng(seed).uniform(-9, 9, (40, 1))
    scaled_codes = to_array(omp(points * 1e20, atoms * atom_norms, 3))
    assert_allclose(scaled_codes * atom_norms.T / 1e20, to_array(omp(points, atoms, 3)), atol=1e-9)


@pytest.mark.parametrize("ridge", [0.0, 0.3])
@pytest.mark.parametrize("candidates", [None, np.tile(np.arange(9) % 8, (600, 1))])
def test_omp_traces_with_unknown_batch_size(candidates, ridge, caplog):
    points = make_unit_rows(600, 7, seed=0)
    options = {"n_nonzero": 3, "candidates": candidates, "ridge": ridge}
    signature = [tf.TensorSpec([None, 7], tf.float64)]
    traced_omp = tf.function(lambda rows: omp(rows, **options), input_signature=signature)
    assert_allclose(to_array(traced_omp(points)), to_array(omp(points, **options)), atol=1e-9)
    assert "AutoGraph" not in caplog.text


@pytest.mark.parametrize("ridge", [0.0, 0.3])
@pytest.mark.parametrize("has_dictionary", [False, True])
def test_omp_kernel_matches_graph_form_in_float32(ridge, has_dictionary):
    points = 5 * make_unit_rows(300, 20, seed=0).astype(np.float32)
    atoms = 3 * make_unit_rows(90, 20, seed=1).astype(np.float32) if has_dictionary else None
    traced_omp = tf.function(lambda rows: omp(rows, atoms, 6, tol=0.4, ridge=ridge))
    codes = to_array(omp(points, atoms, 6, tol=0.4, ridge=ridge))
    assert_allclose(codes, to_array(traced_omp(points)), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1.0, np.nan]],), "points must be finite; got NaN or infinity in row 0"),
        ((np.ones(3),), "points must have shape"),
        ((np.ones((2, 3)), np.ones((2, 4))), "dictionary must have 3 features, like points; got 4"),
        ((np.ones((2, 3)), np.ones((0, 3))), "dictionary must have at least one atom"),
        ((np.ones((2, 3)), None, 0), "n_nonzero must"),
    ],
)
def test_omp_error_names_invalid_argument(arguments, message):
    with pytest.raises(ValueError, match=message):
        omp(*arguments)


@pytest.mark.parametrize("index", [-1, 4])
def test_omp_rejects_candidate_out_of_range(index):
    with pytest.raises(ValueError, match=f"from 0 to 3; got {index}"):
        omp(make_unit_rows(4, 3, seed=0), candidates=np.full((4, 2), index))


def test_omp_rejects_one_dimensional_candidates():
    with pytest.raises(ValueError, match=r"candidates must have shape \(n, c\); got \(4,\)"):
        omp(make_unit_rows(4, 3, seed=0), candidates=np.arange(4))
