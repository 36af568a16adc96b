"""`merge` and `rename`, and the atomicity of every edit."""

import copy
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import export
from serving import Clusterer
from ssc_keras import SubspaceClustering, pipeline
from tests.ssc_keras.incremental.helpers import get_points, predict_class_labels


def test_merge_and_rename_persist_and_leave_other_clusters(model, initial_model, tmp_path):
    a, b, c, d = predict_class_labels(model, range(4))
    model.rename({a: "billing", c: "=café"}).merge([b, "billing"]).save(tmp_path / "model.keras")
    loaded = SubspaceClustering.load(tmp_path / "model.keras")
    clusterer = Clusterer(export.to_onnx(loaded, tmp_path / "model.onnx"))
    for predictor in (model, loaded, clusterer):
        assert predict_class_labels(predictor, range(4)) == [b, b, c, d]
    assert clusterer.names_of(np.array([b, c, d])).tolist() == ["billing", "=café", str(d)]
    initial_labels = initial_model.labels_
    assert_array_equal(loaded.labels_, np.where(initial_labels == a, b, initial_labels))

    new_points = get_points(7, range(4))
    merged_index = loaded.cluster_labels_.tolist().index(b)
    expected_residuals = initial_model.transform(new_points)[:, [a, b]].min(axis=1)
    assert_allclose(loaded.transform(new_points)[:, merged_index], expected_residuals)
    assert_array_equal(loaded.subspace_dims_, np.where(loaded.cluster_labels_ == b, 6, 3))
    assert loaded.cluster_sizes_[merged_index] == initial_model.cluster_sizes_[[a, b]].sum()
    for coarse, fine in pairwise(loaded.levels_):
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine)) > len(set(coarse))


def test_edit_of_shallow_copy_leaves_original_unchanged(model, initial_model, tmp_path):
    points = get_points(7, range(4))
    edited = copy.copy(model).merge([0, 1]).rename({2: "billing"})
    assert model.cluster_names_.tolist() == ["0", "1", "2", "3"]
    assert set(edited.predict(points)) == {0, 2, 3}
    assert model.transform(points).shape[1] == 4
    assert edited.transform(points).shape[1] == 3
    assert_array_equal(model.predict(points), initial_model.predict(points))
    edited.predict(points)
    model.save(tmp_path / "model.keras")
    assert SubspaceClustering.load(tmp_path / "model.keras").n_clusters_ == 4


def test_failed_or_interrupted_edit_leaves_estimator_unchanged(model, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    points = get_points(0, range(4))
    attributes = dict(vars(model))
    label_map = model.labeller_.label_map
    monkeypatch.setattr(pipeline, "compute_fingerprint", raise_interrupt)
    for error_type, apply_edit in [
        (ValueError, lambda: model.merge([0, 17])),
        (ValueError, lambda: model.merge([1, 1])),
        (ValueError, lambda: model.rename({0: "same", 1: "same"})),
        (ValueError, lambda: model.rename({0: "2"})),
        (ValueError, lambda: model.split(points, 0, into=1)),
        (KeyboardInterrupt, lambda: model.split(points, 0)),
        (KeyboardInterrupt, lambda: model.partial_fit(points)),
    ]:
        with pytest.raises(error_type):
            apply_edit()
        assert all(value is attributes[name] for name, value in vars(model).items())
        assert model.labeller_.label_map is label_map


def test_model_without_reservoir_supports_only_merge_and_rename(root, tmp_path):
    directory = root / "tests/fixtures/version_1"
    points = np.load(directory / "expected.npz")["points"]
    model = SubspaceClustering.load(directory / "estimator.keras")
    initial_labels = model.predict(points)
    model.merge([0, 1]).rename({0: "merged"}).save(tmp_path / "model.keras")
    model = SubspaceClustering.load(tmp_path / "model.keras")
    clusterer = Clusterer(export.to_onnx(model, tmp_path / "model.onnx"))
    assert_array_equal(clusterer.predict(points), np.where(initial_labels == 1, 0, initial_labels))
    assert clusterer.cluster_names[0] == "merged"
    with pytest.raises(ValueError, match="without a reservoir"):
        model.partial_fit(points)
    with pytest.raises(ValueError, match="without a reservoir"):
        model.split(points, 0)
    with pytest.raises(ValueError, match="novelty"):
        model.novelty(points)
