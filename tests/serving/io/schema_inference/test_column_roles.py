import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from serving import Schema, read, read_labels, stream
from tests.serving.io.table_samples import FRAME, X, Y, read_csv_text


@pytest.mark.parametrize("save", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_infer_roles_excludes_ids_labels_and_text_from_features(save):
    ids = [f"{number:03}" for number in range(30)]
    save(FRAME.assign(site="north", Class=Y).set_axis(ids), "x")
    data = read("x")
    assert_array_equal(data.points, X)
    assert_array_equal(data.labels, Y)
    assert_array_equal(read_labels("x"), Y)
    assert list(data.ids) == ids
    assert "columns größe, b, c, d" in data.summary
    assert "ignored site" in data.summary
    assert read("x", label_column="none", ignore_columns=["b"]).schema.columns[-2:] == (
        "d",
        "Class",
    )


@pytest.mark.parametrize("position", [0, 2, 4])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("rating", [Y + 1, Y * 10.0, Y == 1], ids=["int", "float", "bool"])
def test_infer_roles_needs_label_name_as_well_as_values(position, header, rating):
    frame = FRAME.copy()
    frame.insert(position, "rating", rating)
    data = read_csv_text(frame.to_csv(header=header))
    assert_array_equal(data.points, frame.astype(float))
    assert data.labels is None
    assert "but may be labels" in data.summary or "categories in rating" in data.summary
    data = read("x.csv", label_column=str(position + 2))
    assert_array_equal(data.labels, rating)
    assert_array_equal(next(stream("x.csv", data.schema, 4)).points, X)


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("name", ["Y", "GT", "target", "sample", "index", "class"])
def test_infer_roles_needs_label_values_as_well_as_name(name, decimal):
    data = read_csv_text(
        FRAME.rename(columns={"c": name}).to_csv(index=False, sep=";", decimal=decimal)
    )
    assert_array_equal(data.points, X)
    assert data.labels is data.ids is None
    assert_array_equal(next(stream("x.csv", Schema(), 4)).points, X)


def test_refine_roles_warns_of_target_with_few_repeats():
    frame = FRAME.assign(target=np.random.default_rng(0).integers(25, 90, 30))
    assert "may be labels: target" in read_csv_text(frame.to_csv()).summary


@pytest.mark.parametrize(
    "names", [list("ACDEFGHIKLMNPQRSTVWY"), [f"w{n}" for n in range(60)]], ids=["symbols", "words"]
)
def test_infer_roles_ignores_names_in_count_matrix(names):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(0.3, (50, len(names))), columns=names)
    counts = counts.rename(columns={"w9": "class", "w20": "name", "w30": "date"})
    assert_array_equal(read_csv_text(counts.to_csv(index=False)).points, counts)
    assert_array_equal(
        read_csv_text(counts.assign(label=[0] * 40 + [1] * 10).to_csv()).points, counts
    )


def test_refine_roles_excludes_or_reports_row_numbers_and_dates():
    numbers = np.random.default_rng(0).permutation(30) + 101
    data = read_csv_text(FRAME.assign(nr=numbers, date=45_000 + 7 * Y).to_csv(index=False))
    assert_array_equal(data.points, X)
    assert_array_equal(data.ids, numbers.astype(str))
    assert "ignored date" in data.summary
    assert "ignored nr" in read_csv_text(FRAME.assign(nr=numbers).to_csv()).summary
    assert "may be ids: nr" in read_csv_text(FRAME.assign(nr=np.arange(30) ** 2).to_csv()).summary
