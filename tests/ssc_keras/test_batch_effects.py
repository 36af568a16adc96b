"""Raw counts with batches: in memory, as an AnnData, and through the commands."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import export
from serving import Clusterer
from ssc_keras import SubspaceClustering
from ssc_keras.batch_effects import resolve_batches
from ssc_keras.metrics import accuracy
from ssc_keras.preprocessing.batches import correct_batches
from tests.helpers.commands import run_ssc  # noqa: F401
from tests.helpers.raw_samples import make_cells


def make_anndata():
    counts, types, batches = make_cells()
    obs = pd.DataFrame({"donor": pd.Categorical(batches)}, [f"cell{n}" for n in range(len(types))])
    var = pd.DataFrame(index=[f"gene{index}" for index in range(counts.shape[1])])
    return anndata.AnnData(counts, obs, var), types


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    model = SubspaceClustering(random_state=0).fit(make_anndata()[0], batch="donor")
    path = export.to_onnx(model, tmp_path_factory.mktemp("cells") / "model.onnx")
    return model, Clusterer(path)


def test_batch_fit_finds_types_and_serves_without_batch(models):
    adata, types = make_anndata()
    assert accuracy(types, models[0].labels_) == 1
    assert "normalized for depth" in models[0].summary()
    assert "2 batches" in models[0].summary()
    for model in models:
        assert_array_equal(model.predict(adata), models[0].labels_)
    assert_allclose(models[1].predict_scores(adata.X), models[0].predict_scores(adata), atol=1e-3)


def test_summary_names_confounded_column():
    adata, types = make_anndata()
    adata.obs["parity"] = np.random.default_rng(0).choice(["even", "odd"], len(types))
    model = SubspaceClustering(epochs=0, random_state=0).fit(adata)
    assert accuracy(types, model.labels_) < 0.6
    (note,) = [note for note in model.notes_ if "--batch-column" in note]
    assert "donor" in note
    assert "parity" not in note


def test_batch_fit_keeps_type_of_one_batch():
    counts, types, batches = make_cells(600)
    is_kept = (types < 2) | (batches == "a")
    model = SubspaceClustering(epochs=0, random_state=0)
    model.fit(counts[is_kept], batch=batches[is_kept])
    assert accuracy(types[is_kept], model.labels_) > 0.99


def test_correct_batches_keeps_types_of_different_batches_apart():
    rng = np.random.default_rng(0)
    types = rng.integers(3, size=600)
    batches = np.where(types == 2, rng.integers(2, size=600), types)
    centers = 10 * np.array([[1, 0.5, 0], [1, -0.5, 0], [-2, 0, 0]])
    points = np.c_[centers[types], 2 * batches] + rng.standard_normal((600, 4))
    corrected = correct_batches((points - points.mean(axis=0)).astype(np.float32), batches)
    assert corrected[types == 0, 1].mean() - corrected[types == 1, 1].mean() > 8


def test_correct_batches_removes_offset():
    rng = np.random.default_rng(0)
    types, batches = rng.integers(3, size=600), rng.integers(2, size=600)
    points = 10 * np.eye(8)[types] + 4 * np.eye(8)[7] * batches[:, None]
    points = (points + rng.standard_normal((600, 8)) - points.mean(axis=0)).astype(np.float32)
    corrected = correct_batches(points, batches)
    assert abs(corrected[batches == 1, 7].mean() - corrected[batches == 0, 7].mean()) < 0.6
    assert_array_equal(corrected[:, :3].argmax(axis=1), types)


@pytest.mark.parametrize(
    ("batch", "message"),
    [("site", "got 'site'.*donor"), ([0, 1], r"shape \(450,\)"), (range(450), "450 values")],
)
def test_fit_rejects_invalid_batch(batch, message):
    with pytest.raises(ValueError, match=message):
        SubspaceClustering().fit(make_anndata()[0], batch=batch)


def test_predict_aligns_other_gene_list(models):
    adata, _ = make_anndata()
    genes = np.random.default_rng(0).permutation(400)
    for model in models:
        with pytest.warns(UserWarning, match=r"352 of the model's 400 columns \(88%\)"):
            assert_array_equal(model.predict(adata[:, genes[:352]]), models[0].labels_)
        with pytest.raises(ValueError, match="150 of the model's 400 columns"):
            model.predict(adata[:, genes[:150]])


def test_count_model_rejects_logged_values(models):
    counts = make_cells()[0]
    for model in models:
        with pytest.raises(ValueError, match="fitted on raw counts, but the data holds logged"):
            model.predict(counts.log1p())


def test_count_model_flags_novel_and_empty_cells(models):
    novel_cells = make_cells(60, seed=1)[0].toarray()
    novel_cells[0] = 0
    for model in models:
        with pytest.warns(UserWarning, match="get -1: row 0 "):
            assert np.median(model.novelty(novel_cells)) > 0.95


def test_annotate_anndata_adds_labels_and_markers(models, tmp_path):
    adata, types = make_anndata()
    models[0].annotate_anndata(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    stored = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert accuracy(types, stored.obs["ssc_label"].cat.codes) == 1
    marker = stored.uns["ssc"]["markers"].iloc[0]
    is_member = (stored.obs["ssc_label"] == marker["cluster"]).to_numpy()
    is_expressed = stored[:, marker["marker"]].X.toarray().ravel() > 0
    assert marker["fraction_expressing"] == pytest.approx(is_expressed[is_member].mean(), abs=1e-3)
    assert marker["fold_change"] > 1.5


def test_commands_annotate_copy_of_h5ad(run_ssc, tmp_path):  # noqa: F811
    adata, types = make_anndata()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata[:, 40:].copy().write_h5ad(tmp_path / "new.h5ad")
    run_ssc("fit cells.h5ad --batch-column donor -o fitted.h5ad")
    assert "360 of the model's 400 columns" in run_ssc("predict new.h5ad -o predicted.h5ad").err
    fitted = anndata.read_h5ad(tmp_path / "fitted.h5ad")
    assert (fitted.X != adata.X).nnz == 0
    assert accuracy(types, fitted.obs["ssc_label"].cat.codes) == 1
    predicted = anndata.read_h5ad(tmp_path / "predicted.h5ad")
    assert_array_equal(predicted.obs["ssc_label"], fitted.obs["ssc_label"])


def test_resolve_batches_treats_every_kind_of_blank_as_one_batch():
    batches = resolve_batches(["a", None, np.nan, "", pd.NA] * 50, None, 250)
    assert batches[:5].tolist() == [1, 0, 0, 0, 0]
