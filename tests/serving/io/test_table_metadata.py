"""Tests of `Dataset.metadata` and `Dataset.ignored_columns`."""

import numpy as np
import pandas as pd
import pytest

import serving


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "a": rng.normal(size=12),
            "batch": [1, 2, 3] * 4,
            "site": ["007", "010"] * 6,
            "day": pd.date_range("2024-01-01", periods=12).strftime("%Y-%m-%d"),
            "b": rng.normal(size=12),
            "label": ["x", "y"] * 6,
        }
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_metadata_columns_are_returned_and_are_not_features(frame, tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    names = ["site", "batch", "day"]
    data = serving.read(path, metadata_columns=names)
    (block,) = serving.stream(path, data.schema, 2, metadata_columns=names)
    expected = frame[names].assign(day=pd.to_datetime(frame["day"]))
    for dataset in (data, block):
        np.testing.assert_allclose(dataset.points, frame[["a", "b"]], atol=1e-9)
        assert dataset.metadata.to_dict("list") == expected.to_dict("list")
    assert list(data.ignored_columns) == ["batch", "site"]
    assert block.ignored_columns is None


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["01/02/2024", "13/02/2024"], pd.Timestamp("2024-02-01")),
        (["01/02/2024", "01/13/2024"], pd.Timestamp("2024-01-02")),
        (["01/02/2024", "03/02/2024"], "01/02/2024"),
        (["2024-01-02T03:00+01:00", "2024-07-02T03:00Z"], pd.Timestamp("2024-01-02T02:00Z")),
    ],
)
def test_metadata_dates_are_parsed_unless_ambiguous(tmp_path, values, expected):
    path = tmp_path / "table.csv"
    pd.DataFrame({"a": [0.5, 1.5], "b": [2.5, 0.5], "at": values}).to_csv(path, index=False)
    assert serving.read(path, metadata_columns=["at"]).metadata["at"][0] == expected


def test_metadata_column_that_is_absent_raises(frame, tmp_path):
    frame.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(ValueError, match="no column 'donor'; the file has a, batch"):
        serving.read(tmp_path / "table.csv", metadata_columns=["donor"])
    np.save(tmp_path / "points.npy", np.eye(3))
    with pytest.raises(ValueError, match="no column 'donor'"):
        serving.read(tmp_path / "points.npy", metadata_columns=["donor"])


def test_stored_batch_column_keeps_leading_zeros(frame):
    frame.to_csv("table.csv", index=False)
    schema = serving.Schema(columns=("a", "b"), batch_column="site")
    assert serving.read("table.csv", like=schema).metadata["site"].tolist() == ["007", "010"] * 6
