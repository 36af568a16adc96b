import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import export
from serving import Clusterer
from serving.model import sparse_graph
from serving.model.drift import OUTPUTS
from ssc_keras import SubspaceClustering


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(400, 0.1), 3)
    return sp.csr_array(rng.poisson(40 * topics[np.arange(150) % 3]))


@pytest.fixture(scope="module")
def model_path(counts, tmp_path_factory):
    estimator = SubspaceClustering(3, random_state=0).fit(counts)
    return export.to_onnx(estimator, tmp_path_factory.mktemp("sparse") / "model.onnx")


def assert_outputs_match_dense(model, rows):
    actual = model.compute_outputs(rows, OUTPUTS)
    for name, expected in model.compute_outputs(rows.toarray(), OUTPUTS).items():
        assert_allclose(actual[name], expected, atol=1e-3, err_msg=name)


def test_sparse_rows_match_dense_rows_with_word_counts(model_path, counts):
    model = Clusterer(model_path)
    assert model._sparse_graph is not None
    empty_row = sp.csr_array((1, 400))
    duplicate_entries = sp.csr_array(([2.0, 3.0, -1.0], [7, 7, 2], [0, 3]), shape=(1, 400))
    assert_outputs_match_dense(model, sp.vstack([empty_row, counts, empty_row], format="csr"))
    assert_outputs_match_dense(model, empty_row)
    assert_outputs_match_dense(model, duplicate_entries)
    assert duplicate_entries.data.tolist() == [2, 3, -1]


def test_predict_of_many_sparse_rows_matches_dense_rows(model_path, counts):
    model = Clusterer(model_path, threads=2)
    rows = sp.vstack([counts] * 15 + [sp.csr_array((1, 400))], format="csr")
    with pytest.warns(UserWarning, match="row 2250 "):
        labels = model.predict(rows)
    assert labels.tolist() == [*model.predict(counts.toarray())] * 15 + [-1]


def test_sparse_rows_match_dense_rows_without_weights(noisy_subspaces, tmp_path):
    estimator = SubspaceClustering(4, random_state=0).fit(sp.csr_array(noisy_subspaces[0]))
    model = Clusterer(export.to_onnx(estimator, tmp_path / "model.onnx"))
    assert model._sparse_graph is not None
    assert_outputs_match_dense(model, sp.csr_array(noisy_subspaces[2]))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e99])
def test_sparse_rows_with_invalid_value_raise_error(model_path, counts, value):
    rows = counts.astype(float)
    rows.data[rows.indptr[5]] = value
    with pytest.raises(ValueError, match="in row 5,"):
        Clusterer(model_path).predict(rows)


def test_sparse_graph_that_differs_from_original_is_not_used(model_path, counts, monkeypatch):
    monkeypatch.setattr(sparse_graph, "_sum_rows", lambda _, indptr: np.ones(len(indptr) - 1, "f"))
    assert_outputs_match_dense(Clusterer(model_path), counts)
