import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ssc_keras.cluster.top_k import TopK, select_top_k, update_top_k
from tests.ssc_keras.cluster.helpers import SEEDS, make_unit_points


@given(SEEDS, st.integers(5, 900), st.integers(1, 5))
def test_select_top_k_matches_sorting(seed, width, k):
    scores = make_unit_points(seed, 6, width)
    expected = np.argsort(-abs(scores), kind="stable")[:, :k]
    assert_array_equal(select_top_k(scores, k).indices, expected)


def test_select_top_k_handles_ties_and_infinities():
    scores = np.zeros((3, 2000), np.float32)
    scores[1, [5, 1999]] = np.inf, -3
    scores[2, 7] = 1
    magnitudes, indices = select_top_k(scores, 4)
    assert_array_equal(magnitudes, [[0, 0, 0, 0], [np.inf, 3, 0, 0], [1, 0, 0, 0]])
    assert_array_equal(indices, [[0, 1, 2, 3], [5, 1999, 0, 1], [7, 0, 1, 2]])


def test_update_top_k_stays_in_bounds_with_zero_k():
    ids = np.arange(2, dtype=np.int32)
    # Unlike the compiled kernel, its Python function raises IndexError out of bounds.
    update_top_k.py_func(np.ones((2, 2)), ids, ids, *TopK.create_empty(2, 0), False, False)
