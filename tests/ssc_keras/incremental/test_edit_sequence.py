"""`apply_edits`, and the validation of `edits.json`."""

import copy
import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from ssc_keras import SubspaceClustering
from ssc_keras.metrics import accuracy
from tests.ssc_keras.incremental.helpers import get_points, predict_class_labels

MERGE = {"action": "merge", "clusters": [0, 1]}


def make_document(model, *edits):
    model_id = model.get_metadata()["model_id"]
    return {"format": "ssc-keras-edits", "version": 1, "model_id": model_id, "edits": list(edits)}


def test_apply_edits_equals_method_calls_and_rejects_second_application(model, tmp_path):
    new_points = get_points(1, range(4))
    expected = copy.deepcopy(model).merge([2, 1]).rename({2: "a, b"}).split(new_points, 2)
    document = make_document(
        model,
        {"action": "merge", "clusters": [2, 1]},
        {"action": "rename", "cluster": 2, "name": "a, b"},
        {"action": "split", "cluster": 2, "into": 2},
    )
    path = tmp_path / "edits.json"
    path.write_text(json.dumps(document))
    model.apply_edits(path, new_points)
    assert_array_equal(model.labels_, expected.labels_)
    assert model.cluster_names_.tolist() == ["0", "a, b", "3", "4"]
    assert sorted(predict_class_labels(model, range(4))) == [0, 2, 3, 4]
    with pytest.raises(ValueError, match="another revision"):
        model.apply_edits(path, new_points)


def test_apply_edits_requires_fitted_estimator():
    with pytest.raises(NotFittedError):
        SubspaceClustering().apply_edits({})


def test_apply_edits_translates_level_numbers_to_labels(model):
    level = model.merge([0, 1]).levels_[-1].copy()
    numbers = np.unique(level).tolist()
    document = make_document(
        model,
        {"action": "level", "n_clusters": len(numbers)},
        {"action": "merge", "clusters": [numbers[-1], 1]},
        {"action": "rename", "cluster": numbers[-1], "name": "merged"},
    )
    model.apply_edits(document)
    assert accuracy(np.where(level == 1, numbers[-1], level), model.labels_) == 1
    (merged_label,) = model.cluster_labels_[model.cluster_names_ == "merged"]
    assert_array_equal(model.labels_ == merged_label, np.isin(level, [1, numbers[-1]]))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": "other"}, "format"),
        ({"version": 2}, "version of edits must be 1; got 2"),
        ({"model_id": "0" * 32}, "another model"),
        ({"comment": ""}, "exactly the keys"),
        ({"edits": {}}, "must be a list"),
        ({"edits": [MERGE, {"action": ["merge"]}]}, "Edit 2 must have an action"),
        ({"edits": [MERGE | {"into": 2}]}, "exactly the keys action, clusters"),
        ({"edits": [MERGE | {"clusters": [0, True]}]}, "list of integers"),
        ({"edits": [MERGE, {"action": "level", "n_clusters": 2}]}, "Only the first"),
        ({"edits": [{"action": "level", "n_clusters": 1000}]}, "n_clusters must be one of"),
        ({"edits": [{"action": "rename", "cluster": "0", "name": "a"}]}, "must be an integer"),
        ({"edits": [MERGE, {"action": "rename", "cluster": 0, "name": 5}]}, "Edit 2.*line of text"),
        ({"edits": [MERGE, MERGE]}, "Edit 2.*no cluster 1"),
        ({"edits": [MERGE, {"action": "split", "cluster": 0, "into": 2}]}, "pass X"),
    ],
)
def test_apply_edits_rejects_invalid_document_without_change(initial_model, fields, message):
    document = make_document(initial_model)
    with pytest.raises(ValueError, match=message):
        initial_model.apply_edits(document | fields)
    assert make_document(initial_model) == document


@pytest.mark.parametrize("content", [b"", b"\xff\x00\xfe", b"[" * 100_000, b"[1]"], ids=range(4))
def test_apply_edits_rejects_malformed_file(initial_model, content, tmp_path):
    (tmp_path / "edits.json").write_bytes(content)
    with pytest.raises(ValueError, match="JSON"):
        initial_model.apply_edits(tmp_path / "edits.json")
