"""`fit(previous=...)`, and the `changes_` table."""

import numpy as np
import pytest
import tensorflow as tf

import export
from serving.model.label_map import LabelMap
from ssc_keras import SubspaceClustering
from ssc_keras.incremental.previous import PreviousPredictions
from tests.ssc_keras.incremental.helpers import (
    DIGITS,
    get_batch,
    get_points,
    make_known_labels,
    predict_class_labels,
)


@pytest.mark.parametrize("storage", ["estimator", "keras", "onnx"])
def test_refit_keeps_labels_and_names_and_never_reuses_a_label(model, storage, tmp_path):
    def fit_from_previous(points, previous):
        path = tmp_path / f"model.{storage}"
        if storage == "keras":
            previous.save(path)
        elif storage == "onnx":
            export.to_onnx(previous, path)
        previous = previous if storage == "estimator" else path
        return SubspaceClustering(random_state=1).fit(points, previous=previous)

    a, b, c, d = predict_class_labels(model, range(4))
    points = np.vstack([get_points(1, [0, 1, 2, 4]), get_points(2, [1]), get_points(3, [1])])
    second = fit_from_previous(points, model.rename({a: "billing"}))
    assert predict_class_labels(second, [0, 1, 2, 4]) == [a, b, c, 4]
    changes = second.changes_.set_index("label")
    expected = {a: "stayed", b: "grew", c: "stayed", d: "went", 4: "appeared"}
    assert changes["change"].to_dict() == expected
    assert changes["name"][a] == "billing"
    third = fit_from_previous(get_points(4, [0, 1, 2]), second)
    fourth = fit_from_previous(get_points(5, [0, 1, 5]), third)
    assert predict_class_labels(fourth, [0, 1, 5]) == [a, b, 5]


def test_refit_reads_shuffled_tf_dataset_once(initial_model):
    points = get_points(1, range(4))
    dataset = tf.data.Dataset.from_tensor_slices(points).shuffle(len(points), seed=0)
    refitted = SubspaceClustering(random_state=0).fit(dataset, previous=initial_model)
    assert refitted.changes_["kept"].tolist() == [1] * 4


def test_refit_splits_cluster_that_n_clusters_had_merged():
    previous = SubspaceClustering(3, random_state=0).fit(get_points(0, range(4)))
    changes = SubspaceClustering().fit(get_points(1, range(4)), previous=previous).changes_
    assert sorted(changes["change"]) == ["split", "split", "stayed", "stayed"]
    assert changes["parent"].notna().tolist() == [False, False, False, True]


@pytest.mark.parametrize(("n_clusters", "expected"), [(None, 3), (2, 2), (4, 4)])
def test_refit_keeps_user_merge_unless_n_clusters_differs(model, n_clusters, expected):
    previous = model.merge([0, 1])
    refitted = SubspaceClustering(n_clusters).fit(get_points(1, range(4)), previous=previous)
    assert refitted.n_clusters_ == expected


def test_refit_names_new_group_from_one_known_label(initial_model):
    points, classes = get_batch(1, range(5))
    known = make_known_labels(classes, {4: "new"}, rows_per_class=1)
    model = SubspaceClustering().fit(points, known=known, previous=initial_model)
    initial_labels = predict_class_labels(initial_model, range(4))
    assert predict_class_labels(model, range(5)) == [*initial_labels, 4]
    assert model.cluster_names_.tolist() == ["0", "1", "2", "3", "new"]


def test_refit_on_digits_matches_previous_predictions():
    previous = SubspaceClustering(random_state=0).fit(DIGITS[:800])
    model = SubspaceClustering(random_state=1).fit(DIGITS[400:1200], previous=previous)
    assert np.mean(model.labels_ == previous.predict(DIGITS[400:1200])) > 0.9


def test_is_anomalous_flags_cluster_of_novel_and_uncertain_rows():
    """No single row is anomalous here: only their joint distribution shows another class."""
    labels = np.repeat([0, 1, 2], 30)
    novelty = np.r_[np.linspace(0.05, 0.85, 30), np.full(60, 0.8)]
    confidence = np.repeat([0.7, 0.7, 0.99], 30)
    previous = PreviousPredictions(LabelMap.from_labels(range(3)), labels, confidence, novelty)
    assert np.array_equal(previous.is_anomalous, labels == 1)


def test_refit_creates_no_cluster_for_noisier_rows(initial_model):
    points = get_points(1, range(4))
    points = points + 0.03 * np.random.default_rng(0).standard_normal(points.shape)
    assert initial_model.novelty(points).mean() > 0.95
    changes = SubspaceClustering().fit(points, previous=initial_model).changes_
    assert set(changes["change"]) == {"stayed"}


@pytest.mark.parametrize("file_name", ["model.onnx", "estimator.keras"])
def test_refit_accepts_previous_model_without_novelty(root, file_name):
    directory = root / "tests/fixtures/version_1"
    points = np.load(directory / "expected.npz")["points"]
    previous_labels = SubspaceClustering.load(directory / "estimator.keras").predict(points)
    model = SubspaceClustering(random_state=0).fit(points, previous=directory / file_name)
    assert np.mean(model.labels_ == previous_labels) > 0.9
