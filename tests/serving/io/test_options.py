import numpy as np
import pandas as pd
import pytest

from serving import read
from tests.serving.io.table_samples import FRAME, NAMES, X, read_csv_text


@pytest.mark.parametrize("ignore_columns", ["bc", ["bc"], pd.Index(["bc"])])
def test_ignore_columns_accepts_one_name_or_any_sequence(ignore_columns):
    text = FRAME.assign(bc=X[:, 0]).to_csv(index=False)
    assert read_csv_text(text, ignore_columns=ignore_columns).schema.columns == NAMES


@pytest.mark.parametrize("ignore_columns", [[], None])
def test_empty_ignore_columns_applies_to_every_format(ignore_columns):
    np.save("x.npy", X)
    FRAME.to_csv("x.csv", index=False)
    for path in ("x.npy", "x.csv"):
        assert read(path, ignore_columns=ignore_columns).points.shape == X.shape


def test_text_column_accepts_integer():
    text = "id,text\n" + "".join(f"{word},the cat sat {word}\n" for word in ("up", "down", "here"))
    assert read_csv_text(text, text_column=2).schema.text_column == "text"
