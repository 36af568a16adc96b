"""Large inputs run in parallel blocks, and `predict` then computes no scores."""

import copy
import time
from unittest.mock import Mock, patch

import numpy as np
import onnx
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import export
from serving import Clusterer
from serving._utils.threads import map_in_threads
from serving.model import serial_graph
from serving.model.serial_graph import SerialGraph, prune_model
from ssc_keras import SubspaceClustering

N_ROWS = 3000


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    centers = rng.uniform(0, 3, (4, 120))
    return centers[np.arange(N_ROWS) % 4] + rng.standard_normal((N_ROWS, 120))


@pytest.fixture(scope="module")
def estimator(rows):
    return SubspaceClustering(4, random_state=0).fit(rows[:300])


@pytest.fixture(scope="module")
def model_bytes(estimator, tmp_path_factory):
    return export.to_onnx(estimator, tmp_path_factory.mktemp("serial") / "model.onnx").read_bytes()


@pytest.mark.parametrize("threads", [1, 3])
def test_large_input_gets_same_scores_as_its_parts(model_bytes, rows, threads):
    model = Clusterer(model_bytes, threads)
    parts = [model.predict_scores(part) for part in np.split(rows, 30)]
    for actual, expected in zip(model.predict_scores(rows), zip(*parts, strict=True), strict=True):
        assert_allclose(actual, np.concatenate(expected), atol=1e-5)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_predict_of_large_input_matches_keras_and_warns(model_bytes, estimator, rows, convert):
    rows = rows.copy()
    rows[1500, :10] = np.nan
    expected = estimator.predict(rows)
    rows[700] = 0
    rows[2900] = np.nan
    expected[[700, 2900]] = -1
    with pytest.warns(UserWarning, match="All-zero and mostly missing .* row 700.* 2900 "):
        assert_array_equal(Clusterer(model_bytes, 2).predict(convert(rows)), expected)


@pytest.mark.parametrize("value", [np.inf, 3e38])
def test_predict_of_large_input_names_first_invalid_row(model_bytes, rows, value):
    rows = rows.copy()
    rows[[1234, 2999], :2] = value
    with pytest.raises(ValueError, match=r"(?i)row 1234\b"):
        Clusterer(model_bytes, 2).predict(rows)


@pytest.mark.parametrize("rule", ["threshold", "rate"])
def test_predict_of_large_input_applies_outlier_rule(estimator, rows, rule, tmp_path):
    rules = {"threshold": np.median(estimator.outlier_scores_), "rate": 0.5}
    labeller = copy.deepcopy(estimator.labeller_)
    labeller.set_outlier_rules(**dict.fromkeys(rules) | {rule: rules[rule]})
    model = Clusterer(export.to_onnx(labeller, tmp_path / "model.onnx"))
    labels = model.predict(rows)
    assert 0.2 < np.mean(labels < 0) < 0.9
    assert_array_equal(labels, model.predict_scores(rows).label)


def test_serial_graph_creates_one_session_for_concurrent_first_calls():
    def create_session_slowly(model_bytes, threads):
        time.sleep(0.05)
        return Mock()

    graph = SerialGraph(b"")
    with patch.object(serial_graph, "create_session", side_effect=create_session_slowly) as create:
        map_in_threads(lambda _: graph.run(("confidence",), {}), range(8), n_threads=8)
    assert create.call_count == 1


def test_prune_model_removes_subspaces_and_scores_from_label(model_bytes):
    def get_values(content):
        return {name for node in onnx.load_from_string(content).graph.node for name in node.output}

    pruned_bytes = prune_model(model_bytes, ("label",))
    onnx.checker.check_model(pruned_bytes)
    assert {"confidence", "outlier_score", "novelty"} <= (
        get_values(model_bytes) - get_values(pruned_bytes)
    )
    operators = [node.op_type for node in onnx.load_from_string(pruned_bytes).graph.node]
    assert operators.count("MatMul") == 5  # The projection, its norm, W1, W2 and the votes.
