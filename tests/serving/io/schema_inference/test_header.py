import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from serving import read, stream
from tests.helpers.tiny_model import make_points
from tests.serving.io.table_samples import BODY, X, read_csv_text


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("width", [2, 3, 4])
def test_locate_header_accepts_pandas_default_names(index, width):
    values = X[:, :width]
    assert_array_equal(read_csv_text(pd.DataFrame(values).to_csv(index=index)).points, values)


@pytest.mark.parametrize("line", [",2.5,3,1", "2020,2021,2022,2023", "1,2,3,4"])
def test_locate_header_raises_for_ambiguous_first_row(line):
    with pytest.raises(ValueError, match="--header or --no-header"):
        read_csv_text(f"{line}\n{BODY}")


@pytest.mark.parametrize(
    "header",
    [
        "450,550,650,750",
        "2500.5,1800,950,400",
        "660,560,480,850",
        "0.4,0.5,0.6,0.7",
        "450,550",
        "900,700,500",
    ],
)
def test_locate_header_raises_for_outlier_first_row(header):
    width = header.count(",") + 1
    spectra = np.sort(np.random.default_rng(0).random((30, width)).round(3))
    with pytest.raises(ValueError, match="--header or --no-header"):
        read_csv_text(f"{header}\n" + pd.DataFrame(spectra).to_csv(index=False, header=False))
    schema = read("x.csv", header=True).schema
    assert_array_equal(next(stream("x.csv", schema, width)).points, spectra)


def test_header_option_resolves_evenly_spaced_first_row():
    spectra = make_points(5, 9).astype(float).round(2)
    with pytest.raises(ValueError, match="--header or --no-header"):
        read_csv_text(pd.DataFrame(spectra, columns=range(400, 490, 10)).to_csv(index=False))
    assert_array_equal(read("x.csv", header=True).points, spectra)
    assert len(read("x.csv", header=False).points) == 6


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2, 3], [4, 6, 5]],
        [[1, 2, 3, 4], [5, 6, 7, 8]],
        [[0.1, 0.3, 0.4, 0.9], [0.5, 0.2, 0.7, 0.1], [0.0, 0.6, 0.2, 1.5]],
    ],
)
def test_locate_header_treats_one_weak_indicator_as_data(rows):
    text = pd.DataFrame(rows).to_csv(index=False, header=False)
    assert_array_equal(read_csv_text(text).points, rows)
