"""Tables and counts that a model prepares itself, through the readers and the descriptions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from serving import Clusterer, Schema, read, stream
from serving.description import describe, format_description
from ssc_keras import SubspaceClustering
from ssc_keras.metrics import accuracy
from tests.helpers.paths import FIXTURES
from tests.helpers.raw_samples import make_cells, make_table

VERSION_3 = FIXTURES / "version_3"


def test_describe_names_categories_in_markers():
    table, classes = make_table()
    table["floor"] = 3 + classes
    model = SubspaceClustering().fit(table, known=classes)
    description = model.describe(table)
    for label, region in enumerate(["north", "south", "west"]):
        markers = description.loc[label, "markers"]
        assert {name for name in markers if name.startswith(("region", "floor"))} == {
            f"region = {region}",
            f"floor = {3 + label}",
        }
    is_south = table["region"].eq("south").where(table["region"].notna()).astype(float)
    is_south = is_south.fillna(is_south.mean())
    difference = is_south[classes == 1].mean() - is_south[classes != 1].mean()
    expected_effect = pytest.approx(difference / is_south.std(ddof=0), abs=0.01)
    assert description.loc[1, "markers"]["region = south"] == expected_effect
    assert "floor = 4" in description.loc[1, "suggested_name"].split(", ")


def test_describe_gives_fold_change_of_counts_for_their_logarithms():
    counts, types, _ = make_cells(90, 2100)
    fractions = counts.toarray() / counts.sum(axis=1)[:, None]
    logarithms = np.log2(1 + 10_000 * fractions)
    model = SubspaceClustering().fit(logarithms, known=types)
    fold_changes = model.describe(logarithms).loc[0, "fold_change"]
    expected = fractions[types == 0].mean(axis=0) / fractions[types != 0].mean(axis=0).clip(1e-9)
    gene = min(fold_changes, key=fold_changes.get)
    assert fold_changes[gene] == pytest.approx(expected[gene], rel=0.01)


def test_stream_aligns_csv_of_counts_that_lacks_genes(tmp_path):
    schema = Schema(columns=tuple("abcde"), count_scale="raw", imputed_columns=(1,))
    counts = {"e": [7, 0, 2], "other": [1, 1, 5], "A": [0, 1, 2], "c": [4, 9, 0]}
    pd.DataFrame(counts).to_csv(tmp_path / "x.csv", index=False)
    with pytest.warns(UserWarning, match="3 of the model's 5 columns"):
        (block,) = stream(tmp_path / "x.csv", schema, 5)
    assert_array_equal(block.points.T, [counts["A"], [np.nan] * 3, counts["c"], [0] * 3, [7, 0, 2]])


def test_predict_warns_of_zero_counts_as_zeros():
    model = Clusterer(VERSION_3 / "counts.onnx")
    with pytest.warns(UserWarning, match="^All-zero rows get -1"):
        assert_array_equal(model.predict(np.zeros((1, model.n_features))), [-1])


@pytest.mark.parametrize(
    ("file_name", "expected_phrases"),
    [
        ("table.onnx", ["categories in region", "Prepares: encodes a table", "imputes"]),
        ("counts.keras", ["120 raw counts", "Prepares: normalizes counts"]),
    ],
)
def test_format_description_names_preparation(file_name, expected_phrases):
    text = format_description(describe(VERSION_3 / file_name))
    assert [phrase for phrase in expected_phrases if phrase not in text] == []


def test_stream_names_unknown_categories_in_summary(tmp_path):
    schema = Schema(columns=("mass", "island"), categories={"island": ("Biscoe", "Dream")})
    (tmp_path / "x.csv").write_text("mass,island\n1.5,dream\n2.5,Atlantis\n3.5,NA\n")
    (block,) = stream(tmp_path / "x.csv", schema, 2)
    assert "unknown categories, read as missing: island = 'Atlantis'." in block.summary


def test_read_does_not_suspect_complete_columns_among_codes_with_blanks(tmp_path):
    codes = np.random.default_rng(0).integers(3, size=(60, 6)).astype(float)
    codes[:3, 2:] = np.nan
    pd.DataFrame(codes).add_prefix("q").to_csv(tmp_path / "x.csv", index=False)
    assert "may be labels" not in read(tmp_path / "x.csv").summary


def test_refit_inherits_batch_column(run_ssc):
    counts, types, batches = make_cells(240)
    cells = pd.DataFrame(counts.toarray()).add_prefix("gene").assign(donor=batches)
    cells.to_csv("cells.csv", index=False)
    model = SubspaceClustering(epochs=0, random_state=0).fit(cells, batch="donor")
    refit = SubspaceClustering(random_state=0).fit(cells, previous=model)
    assert_array_equal(refit.labels_, model.labels_)
    assert accuracy(types, refit.labels_) == 1
    uncorrected = SubspaceClustering(random_state=0).fit(cells, previous=model, batch=False)
    assert uncorrected.n_clusters_ > 3

    refit.save("previous.keras")
    run_ssc("fit cells.csv --previous previous.keras -o labels.csv")
    assert_array_equal(pd.read_csv("labels.csv")["label"], model.labels_)
    assert Clusterer("model.onnx").schema.batch_column == "donor"
