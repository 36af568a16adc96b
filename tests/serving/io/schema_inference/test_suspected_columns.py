import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from serving import read
from tests.helpers.tiny_model import make_points
from tests.serving.io.table_samples import FRAME, NAMES, X, Y, read_csv_text


def test_suspected_columns_include_cyclic_classes():
    frame = pd.DataFrame(make_points(10_000, 4), columns=NAMES).assign(grp=np.arange(10_000) % 10)
    frame.to_parquet("x")
    assert "may be labels: grp" in read("x").summary


def test_suspected_columns_include_one_hot_group_after_flags():
    flags = np.random.default_rng(0).integers(0, 2, (200, 40))
    frame = pd.DataFrame(np.c_[flags, np.eye(10, dtype=int)[np.arange(200) % 10]]).add_prefix("v")
    reported = ", ".join(f"v{number}" for number in range(40, 50))
    assert f"one-hot classes: {reported} (" in read_csv_text(frame.to_csv(index=False)).summary
    assert "may be" not in read_csv_text(frame.iloc[:, :40].to_csv(index=False)).summary


@pytest.mark.parametrize("width", [16, 100])
def test_suspected_columns_include_classes_among_integers(width):
    counts = pd.DataFrame(np.random.default_rng(0).integers(0, 100, (300, width))).add_prefix("v")
    assert "may be" not in read_csv_text(counts.to_csv()).summary
    counts.insert(7, "grp", np.arange(300) % 5)
    data = read_csv_text(counts.to_csv())
    assert_array_equal(data.points, counts)
    assert "kept as features, but may be labels: grp (" in data.summary


def test_suspected_columns_exclude_border_pixels():
    rng = np.random.default_rng(0)
    is_nonzero = rng.random((600, 64)) < np.hanning(66)[1:-1] + 0.01
    pixels = is_nonzero * rng.integers(1, 256, is_nonzero.shape)
    data = read_csv_text(pd.DataFrame(pixels).to_csv(header=False, index=False))
    assert_array_equal(data.points, pixels)
    assert "may be" not in data.summary


def test_suspected_columns_depend_on_cardinality():
    rng = np.random.default_rng(0)
    for column, reported in (rng.integers(20, 70, 900), False), (rng.poisson(3, 900), True):
        frame = pd.DataFrame(make_points(900, 4), columns=NAMES)
        frame.insert(2, "n", column)
        data = read_csv_text(frame.to_csv())
        assert "n" in data.schema.columns
        assert ("may be labels: n" in data.summary) == reported


def test_suspected_columns_include_booleans_and_second_grouping():
    data = read_csv_text(FRAME.assign(p=Y == 0, q=Y == 1, r=Y == 2).to_csv())
    assert "may be one-hot classes: p, q, r" in data.summary
    data = read_csv_text(FRAME.assign(fold=np.arange(30) // 6, label=Y).to_csv())
    assert_array_equal(data.labels, Y)
    assert "may be labels: fold" in data.summary


@pytest.mark.parametrize("save", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_serial_numbers_become_exact_ids(save):
    serials = np.random.default_rng(0).integers(10**17, 10**18, 30)
    save(FRAME.assign(post=serials, photo=b"\xff\xd8"), "x", index=False)
    assert_array_equal(read("x").points, X)
    assert list(map(int, read("x").ids)) == serials.tolist()
