from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from serving import Schema, read, stream
from serving.dataset import convert_table
from serving.preprocessing.conversion import convert_to_rows
from tests.serving.io.table_samples import FRAME, X, Y, read_csv_text

pytestmark = pytest.mark.usefixtures("small_blocks")

NAN = np.nan
MIXED = pd.DataFrame(
    {
        "id": [f"p{number}" for number in range(30)],
        "island": [" dream", "DREAM ", None, "NA", "Unique", *["Dream", "Biscoe"] * 12, "Biscoe"],
        "mass": [NAN, *X[1:, 0]],
        "day": ["2024-01-05", "2024-02-06"] * 15,
        "children": ["0", "1", "3+"] * 10,
        "tagged": [True, False] * 15,
        "species": ["a", "b", "c"] * 10,
    }
)
CATEGORIES = {
    "island": ("Biscoe", "Dream"),
    "children": ("0", "1", "3+"),
    "tagged": ("False", "True"),
}
COLUMNS = ("island", "mass", "children", "tagged")
SCHEMA = Schema(columns=COLUMNS, categories=CATEGORIES)
POINTS = np.c_[[1, 1, NAN, NAN, NAN, *[1, 0] * 12, 0], MIXED["mass"], Y, [1, 0] * 15]
NEW = pd.DataFrame(
    {"Tagged": [1, 0], "children": [1, 7], "mass": ["?", "2.5"], "island": ["biscoe", "Unique"]}
)
NEW_POINTS = [[0, NAN, 1, 1], [NAN, 2.5, NAN, 0]]
WRITERS = {
    "csv": lambda frame: frame.to_csv("x", index=False),
    "parquet": lambda frame: frame.to_parquet("x"),
    "jsonl": lambda frame: frame.to_json("x", orient="records", lines=True),
    "xlsx": lambda frame: frame.to_excel(open("x", "wb"), index=False, engine="openpyxl"),  # noqa: SIM115
}
CONTAINERS = {
    "pandas": lambda frame: frame.set_axis(frame.index[::-1]),
    "arrow": pa.Table.from_pandas,
    "records": lambda frame: frame.to_dict("records"),
}


def stream_points(schema):
    return np.vstack([block.points for block in stream("x", schema, len(schema.columns))])


@pytest.mark.parametrize("format_name", WRITERS)
def test_read_encodes_categories_and_stream_applies_them(format_name):
    WRITERS[format_name](MIXED)
    data = read("x")
    assert (data.schema.columns, data.categories) == (COLUMNS, CATEGORIES)
    assert_array_equal(data.points, POINTS)
    assert "Unique" not in data.schema.to_json()
    schema = Schema.from_json(data.schema.to_json())
    assert_array_equal(stream_points(schema), POINTS)
    WRITERS[format_name](NEW)
    assert_array_equal(stream_points(schema), NEW_POINTS)
    assert_array_equal(convert_to_rows(read("x"), schema, 4), NEW_POINTS)


@pytest.mark.parametrize("container", CONTAINERS)
def test_convert_table_matches_read(container):
    data = convert_table(CONTAINERS[container](MIXED))
    assert (data.schema.columns, data.categories) == (COLUMNS, CATEGORIES)
    assert_array_equal(data.points, POINTS)
    assert_array_equal(convert_to_rows(CONTAINERS[container](MIXED), data.schema, 4), POINTS)
    assert_array_equal(convert_to_rows(CONTAINERS[container](NEW), data.schema, 4), NEW_POINTS)


def test_convert_table_keeps_every_column_of_numbers():
    frame = FRAME.assign(label=Y)
    assert convert_table(frame) is frame
    assert_array_equal(convert_table(frame.assign(flag=Y == 1)).points, np.c_[X, Y, Y == 1])
    declared = convert_table(FRAME.assign(zone=pd.Categorical(10 * Y)))
    assert declared.categories == {"zone": ("0", "10", "20")}


def test_convert_table_and_convert_to_rows_select_vector_column():
    frame = MIXED.assign(vector=list(np.tile(X, 2)))
    data = convert_table(frame)
    assert_array_equal(data.points, np.tile(X, 2))
    assert_array_equal(convert_to_rows(frame, data.schema, 8), data.points)


def test_convert_to_rows_accepts_rows_of_names_or_codes():
    rows = [["biscoe", "", "1", True], [None, 2.5, "7", False]]
    for points in (rows, NEW_POINTS, np.array(NEW_POINTS)):
        assert_array_equal(convert_to_rows(points, SCHEMA, 4), NEW_POINTS)
    assert_array_equal(convert_to_rows(NEW.iloc[0], SCHEMA, 4), NEW_POINTS[:1])
    assert (
        convert_to_rows(["\N{FULLWIDTH LATIN CAPITAL LETTER D}ream.", 1, 1, 1], SCHEMA, 4)[0, 0]
        == 1
    )
    with pytest.raises(ValueError, match="rows of one length"):
        convert_to_rows([*rows, ["a"], ["b"]], SCHEMA, 4)
    with pytest.raises(ValueError, match="Expected numbers in column 'mass'"):
        convert_to_rows(NEW.assign(mass="heavy"), SCHEMA, 4)


def test_stream_matches_categories_by_index_without_header():
    MIXED[list(COLUMNS)][5:].to_csv("x", index=False, header=False)
    assert_array_equal(stream_points(SCHEMA), POINTS[5:])


@pytest.mark.parametrize(
    ("body", "expected"), [("3+,dream", [[2, 1]]), ("3+,x\n1,", [[2, NAN], [1, NAN]])]
)
def test_stream_finds_header_above_few_rows_of_categories(body, expected):
    names = ("children", "island")
    Path("x").write_text(f"Children,Island\n{body}\n")
    schema = Schema(columns=names, categories={name: CATEGORIES[name] for name in names})
    assert_array_equal(stream_points(schema), expected)


def test_stream_ignores_categories_that_the_model_lacks():
    MIXED.to_csv("x", index=False)
    schema = Schema(columns=("mass", "tagged"))
    assert_array_equal(stream_points(schema), POINTS[:, [1, 3]])
    assert_array_equal(convert_to_rows(read("x"), schema, 2), POINTS[:, [1, 3]])
    data = replace(read("x"), raw_columns=None)
    assert_array_equal(convert_to_rows(data, schema, 2), POINTS[:, [1, 3]])


def test_infer_categories_excludes_text_beside_many_numbers():
    frame = pd.DataFrame(np.tile(X, 8)).add_prefix("v").assign(donor=["a", "b"] * 15, flag=Y == 0)
    data = read_csv_text(frame.to_csv(index=False))
    assert_array_equal(data.points, frame.drop(columns="donor").astype(float))
    assert (data.categories, list(data.ignored_columns)) == ({}, ["donor"])


@pytest.mark.parametrize(
    "cells",
    [["1/5/2024", "2/5/2024"], ["5 Jan 2024", "6 Feb 2024"], ["2024-01", "2024-02"], ["a", "A"]],
)
def test_infer_categories_excludes_dates_and_constants(cells):
    data = read_csv_text(FRAME.assign(visit=cells * 15).to_csv(index=False))
    assert_array_equal(data.points, X)


def test_read_accepts_table_of_only_categories():
    answers = ["average", "more than last year", "not at all sure"]
    frame = pd.DataFrame({"spending": np.take(answers, (Y + 1) % 3), "region": ["n", "s"] * 15})
    Path("x").write_text(frame.to_csv(index=False))
    assert_array_equal(read("x").points, np.c_[(Y + 1) % 3, [0, 1] * 15])


def test_read_keeps_first_row_with_category_in_mostly_numeric_column():
    frame = pd.DataFrame({"doors": ["5more", "2", "4"] * 10, "safety": ["high", "low"] * 15})
    assert_array_equal(read_csv_text(frame.to_csv(index=False)).points[:, 0], (Y + 2) % 3)


def test_stream_reports_unknown_category_after_first_block():
    MIXED.assign(island=[*["Dream"] * 20, "Torgersen", *["Dream"] * 9]).to_csv("x", index=False)
    *_, last_block = stream("x", SCHEMA, len(COLUMNS))
    assert "read as missing: island = 'Torgersen'" in last_block.summary
