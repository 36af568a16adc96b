"""`split` and `partial_fit`."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from serving.model.file_format import MODEL_ID_KEY
from ssc_keras import SubspaceClustering, serialization
from ssc_keras.incremental import batch_labels, reservoir
from ssc_keras.incremental.edit_file import EDITS_FORMAT
from ssc_keras.metrics import accuracy
from tests.ssc_keras.incremental.helpers import (
    DIGIT_LABELS,
    DIGITS,
    get_batch,
    get_points,
    predict_class_labels,
)


@pytest.mark.parametrize(
    ("batch_index", "batch_classes"),
    [(0, range(4)), (1, range(2))],
    ids=["fitted rows", "new rows"],
)
def test_split_reverts_merge_with_unused_label(model, batch_index, batch_classes):
    a, b, c, d = predict_class_labels(model, range(4))
    n_fitted_rows = len(model.labels_)
    points, classes = get_batch(batch_index, batch_classes)
    model.merge([a, b]).rename({a: "both"}).split(points, "both")
    class_labels = predict_class_labels(model, range(4))
    assert sorted(class_labels[:2]) == [a, 4]
    assert class_labels[2:] == [c, d]
    assert_array_equal(model.labels_, np.array(class_labels)[classes])
    assert "both" in model.cluster_names_
    assert model.cluster_sizes_.sum() == pytest.approx(n_fitted_rows, abs=2)


@pytest.mark.parametrize(("n_clusters", "convert"), [(None, np.asarray), (3, sp.csr_array)])
def test_partial_fit_adds_new_group_with_bounded_reservoir(
    n_clusters, convert, monkeypatch, tmp_path
):
    monkeypatch.setattr(reservoir, "_MAX_ROWS", 150)
    path = tmp_path / "model.keras"
    model = SubspaceClustering(n_clusters, random_state=0)
    model.partial_fit(convert(get_points(0, range(3))))
    initial_labels = predict_class_labels(model, range(3))
    n_rows = len(model.labels_)
    for index, batch_classes in enumerate([[0, 1, 2], [1, 4], [0]], start=1):
        points, classes = get_batch(index, batch_classes)
        model.partial_fit(convert(points)).save(path)
        model = SubspaceClustering.load(path)
        n_rows += len(classes)
        assert accuracy(classes, model.labels_) == 1
    result, _ = serialization.load_result(path)
    assert result.reservoir.rows.shape[0] < 155
    assert predict_class_labels(model, [0, 1, 2, 4]) == [*initial_labels, 3]
    assert model.partial_fit(points[:1]).cluster_sizes_.sum() == pytest.approx(n_rows + 1, abs=4)


def test_partial_fit_keeps_user_merge(model):
    a, b, c, d = predict_class_labels(model, range(4))
    points = np.vstack([get_points(1, range(4)), get_points(2, range(4))])
    model.merge([a, b]).partial_fit(points)
    assert predict_class_labels(model, range(4)) == [a, a, c, d]


def test_partial_fit_keeps_clusters_of_small_first_batch_and_advises_refit():
    model = SubspaceClustering(3, random_state=0).partial_fit(DIGITS[:200])
    initial_labels = model.labels_
    assert "refit" not in model.partial_fit(DIGITS[200:300]).summary()
    assert "fitted on 200 of its 900 rows" in model.partial_fit(DIGITS[300:900]).summary()
    assert model.cluster_labels_.tolist() == [0, 1, 2]
    assert np.mean(model.predict(DIGITS[:200]) == initial_labels) > 0.97


def test_partial_fit_gives_new_classes_new_labels():
    old_points = DIGITS[DIGIT_LABELS < 5][:200]
    new_indices = np.flatnonzero(DIGIT_LABELS >= 5)[:600]
    model = SubspaceClustering(random_state=0).fit(old_points)
    initial_labels = model.labels_
    model.partial_fit(DIGITS[new_indices])
    assert np.mean(model.predict(old_points) == initial_labels) > 0.98
    assert np.isin(model.labels_, initial_labels).mean() < 0.05
    assert accuracy(DIGIT_LABELS[new_indices], model.labels_) > 0.7
    changes = model.changes_.set_index("label")["change"]
    assert set(changes.drop(np.unique(initial_labels))) == {"appeared"}


def test_partial_fit_adds_class_that_is_a_twentieth_of_the_batch():
    others = np.random.default_rng(0).permutation(DIGITS[DIGIT_LABELS != 6])
    model = SubspaceClustering(9, random_state=0).fit(others[475:1200])
    model.partial_fit(np.vstack([DIGITS[DIGIT_LABELS == 6][:25], others[:475]]))
    assert model.n_clusters_ == 10
    assert np.mean(model.labels_[:25] == 9) > 0.9
    assert np.mean(model.labels_[25:] == 9) < 0.01


def test_partial_fit_creates_no_cluster_for_noisier_rows(model):
    points = get_points(1, range(4))
    points = points + 0.03 * np.random.default_rng(0).standard_normal(points.shape)
    assert model.novelty(points).mean() > 0.95
    assert set(model.partial_fit(points).changes_["change"]) == {"stayed"}


def test_partial_fit_keeps_fitted_preprocessing_after_set_params(model):
    model.set_params(affine=True).partial_fit(get_points(1, range(4)))
    assert not model.labeller_.affine


def test_partial_fit_adds_reported_group_that_the_graph_misses(model, monkeypatch):
    monkeypatch.setattr(batch_labels, "_MAX_P_VALUE", -1)
    points, classes = get_batch(1, range(5))
    assert_array_equal(model.partial_fit(points).labels_ == 4, classes == 4)


def test_one_cluster_model_gives_other_subspace_high_novelty_and_a_new_label():
    model = SubspaceClustering(random_state=0).fit(get_points(6, [0]))
    assert model.n_clusters_ == 1
    assert model.novelty(get_points(7, [0])).mean() == pytest.approx(0.5, abs=0.2)
    points, classes = get_batch(7, [0, 3])
    assert model.novelty(points[classes == 3]).min() > 0.95
    assert_array_equal(model.partial_fit(points).labels_, classes == 3)


@pytest.mark.parametrize("operation", ["partial_fit", "split", "apply_edits"])
def test_update_lowers_confidence_of_incomplete_rows_like_predict(model, operation):
    points = get_points(1, range(4))
    points[::2, :24] = np.nan
    if operation == "partial_fit":
        model.partial_fit(points)
    elif operation == "split":
        model.split(points, 0)
    else:
        edits = {
            "format": EDITS_FORMAT,
            "version": 1,
            "model_id": model.get_metadata()[MODEL_ID_KEY],
            "edits": [{"action": "split", "cluster": 0, "into": 2}],
        }
        model.apply_edits(edits, points)
    expected = np.median(model.predict_scores(points)[1][::2])
    assert expected < 0.9
    assert np.median(model.confidence_[::2]) == pytest.approx(expected, abs=0.03)
