"""Tables, counts and missing entries, from the fit to the exported graph."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_wine

import export
from serving import Clusterer
from ssc_keras import SubspaceClustering, cluster_points
from ssc_keras.config import FitConfig
from ssc_keras.datasets import make_subspaces
from ssc_keras.metrics import accuracy
from ssc_keras.prepared_input import prepare_input
from ssc_keras.validation import convert_input
from tests.helpers.paths import FIXTURES
from tests.helpers.raw_samples import make_cells, make_table


def export_clusterer(model, directory):
    return Clusterer(export.to_onnx(model, directory / "model.onnx"))


def remove_entries(points, fraction, seed=0):
    return np.where(np.random.default_rng(seed).random(points.shape) < fraction, np.nan, points)


def list_steps(X, **parameters):
    return list(prepare_input(convert_input(X), FitConfig(**parameters)).spec.preparation.steps)


@pytest.fixture(scope="module")
def table_models(tmp_path_factory):
    model = SubspaceClustering(3, random_state=0).fit(make_table()[0])
    path = export.to_onnx(model, tmp_path_factory.mktemp("table") / "model.onnx")
    return model, Clusterer(path), path


@pytest.fixture(scope="module")
def subspace_models(tmp_path_factory):
    points, labels, _ = make_subspaces([120] * 3, 3, 60, noise=0.05, seed=0)
    model = SubspaceClustering(3, random_state=0).fit(points[:270])
    clusterer = export_clusterer(model, tmp_path_factory.mktemp("subspaces"))
    return model, clusterer, points[270:], labels[270:]


def test_prepare_input_selects_steps_by_values():
    table_steps = ["table", "imputer", "projection"]
    rng = np.random.default_rng(0)
    gradual_scales = np.geomspace(1000, 1, 120)
    assert list_steps(load_wine().data) == table_steps
    assert list_steps(rng.integers(0, 4, (200, 20))) == table_steps
    assert list_steps(make_cells()[0]) == list_steps(make_cells()[0].toarray()) == ["counts"]
    assert list_steps(load_digits().data) == ["imputer"]
    assert list_steps(rng.random((200, 120)) * gradual_scales) == ["imputer"]  # Spectra
    assert list_steps(rng.standard_normal((200, 20)) * gradual_scales[::6]) == ["imputer"]  # PCA
    readings = np.pad(rng.lognormal(6, 1, (200, 180)).round(), ((0, 0), (0, 20)))
    assert list_steps(readings) == list_steps(remove_entries(readings, 0.3)) == ["imputer"]
    assert list_steps(sp.csr_array(rng.poisson(0.05, (200, 500)))) == []  # Words


def test_standardize_overrides_detection():
    assert list_steps(load_wine().data, standardize=False) == ["imputer"]
    assert list_steps(make_cells()[0], standardize=False) == []
    assert "table" in list_steps(load_digits().data, standardize=True)


def test_table_fit_ignores_units_and_ids(table_models):
    model, *_ = table_models
    table, classes = make_table()
    assert accuracy(classes, model.labels_) > 0.98
    assert "Columns standardized: 4; encoded as categories: 1." in model.summary()
    assert "Missing entries that were imputed: 28, in 27 rows." in model.summary()
    numbers = table.drop(columns="region")
    rescaled = numbers.assign(height_m=1000 * numbers["height_m"], id=numbers["id"][::-1].values)
    assert accuracy(cluster_points(numbers, 3).labels, cluster_points(rescaled, 3).labels) == 1


def test_table_fit_keeps_distances_along_one_ray():
    classes = np.arange(300) % 3
    points = 10 * (1 + classes[:, None]) + np.random.default_rng(0).standard_normal((300, 3))
    assert accuracy(classes, cluster_points(points * [1, 100, 10]).labels) == 1
    assert accuracy(classes, cluster_points(points, affine=True).labels) == 1


def test_table_model_serves_unseen_category_and_blanks(table_models, tmp_path):
    model, clusterer, _ = table_models
    table, classes = make_table(60, seed=1)
    table.loc[:9, "region"] = "east"
    model.save(tmp_path / "model.keras")
    expected = model.predict_scores(table)
    assert accuracy(classes, expected[0]) > 0.96
    for other in (clusterer, SubspaceClustering.load(tmp_path / "model.keras")):
        assert_allclose(other.predict_scores(table), expected, atol=1e-3)


def test_exported_graph_takes_raw_rows(table_models):
    model, _, path = table_models
    rows = model.check_rows(make_table(60, seed=1)[0]).astype(np.float32)
    (labels,) = onnxruntime.InferenceSession(path).run(["label"], {"points": rows})
    assert_array_equal(labels, model.predict(rows))


def test_table_far_from_origin_keeps_precision(tmp_path):
    classes = np.arange(120) % 2
    noise = np.random.default_rng(0).standard_normal((120, 3))
    points = (noise + 8 * classes[:, None]) * [1, 100, 1] + [1e10, 0, 1e10]
    model = SubspaceClustering(2, random_state=0).fit(points)
    served = export_clusterer(model, tmp_path).predict_scores(points)
    assert accuracy(classes, served.label) == 1
    assert_allclose(served, model.predict_scores(points), atol=1e-3)


def test_table_model_rejects_infinity(table_models):
    table = make_table(60, seed=1)[0]
    table.loc[3, "income"] = np.inf
    for model in table_models[:2]:
        with pytest.raises(ValueError, match="infinity in row 3, column 'income'"):
            model.predict(table)


def test_table_model_is_updated_and_described(table_models, tmp_path):
    table_models[0].save(tmp_path / "model.keras")
    model = SubspaceClustering.load(tmp_path / "model.keras")
    table, classes = make_table(90, seed=2)
    assert accuracy(classes, model.partial_fit(table).labels_) > 0.96
    markers = model.describe(table)["markers"]
    assert all(set(cluster) & {"height_m", "age", "weight_kg"} for cluster in markers)


def test_incomplete_fit_does_not_depend_on_row_order():
    points, labels, _ = make_subspaces([100] * 3, 3, 60, noise=0.05, seed=0)
    incomplete = remove_entries(points, 0.3)
    order = np.random.default_rng(0).permutation(300)
    found = cluster_points(incomplete).labels
    assert accuracy(labels, found) == 1
    assert_array_equal(cluster_points(incomplete[order]).labels, found[order])


def test_imputation_recovers_low_rank_rows_at_any_scale(subspace_models):
    model, _, points, _ = subspace_models
    incomplete = remove_entries(points, 0.3)
    is_missing = np.isnan(incomplete)
    for scale in (1, 1e4):
        filled = model.prepare_rows(scale * incomplete)[0] / scale
        assert_allclose(filled[~is_missing], points[~is_missing], atol=1e-6)
        assert (filled - points)[is_missing].std() < 0.25 * points.std()


def test_confidence_falls_with_missing_fraction(subspace_models):
    *models, points, labels = subspace_models
    for model in models:
        scores = [model.predict_scores(remove_entries(points, part)) for part in (0, 0.3, 0.5)]
        assert accuracy(labels, scores[1][0]) == 1
        assert (np.diff([confidence.mean() for _, confidence, _ in scores]) < -0.05).all()


def test_row_with_too_few_entries_is_labeled_minus_one(subspace_models):
    *models, points, _ = subspace_models
    rows = points[:3].copy()
    rows[1, 5:] = np.nan
    for model in models:
        with pytest.warns(UserWarning, match="get -1: row 1 "):
            labels, confidence, _ = model.predict_scores(rows)
        assert (labels >= 0).tolist() == [True, False, True]
        assert confidence[1] == 0


def test_version_2_model_rejects_missing_entries():
    clusterer = Clusterer(FIXTURES / "version_2" / "edited.onnx")
    row = np.r_[np.nan, np.ones(clusterer.n_features - 1)]
    for model in (clusterer, SubspaceClustering.load(FIXTURES / "version_2" / "edited.keras")):
        with pytest.raises(ValueError, match="Found NaN in row 0, column 0"):
            model.predict(row)


def test_logged_model_rejects_raw_counts():
    counts = make_cells(120, 200)[0].toarray()
    logged = pd.DataFrame(np.log1p(counts / counts.mean(axis=1, keepdims=True))).add_prefix("g")
    model = SubspaceClustering(3, epochs=0, random_state=0).fit(logged)
    with pytest.raises(ValueError, match="fitted on logged values, but the data holds raw counts"):
        model.predict(counts)
    with pytest.warns(UserWarning, match="180 of the model's 200 columns"):
        assert accuracy(model.labels_, model.predict(logged.iloc[:, 20:])) > 0.9
