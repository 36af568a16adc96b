from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from serving import Schema, stream
from tests.serving.io.table_samples import FRAME, X, read_csv_text


def test_drop_footer_drops_total_row_alone_in_last_block():
    Path("x.csv").write_text("id,a,b\n" + "p,1.5,2\n" * 2**15 + "Total,1,2\n")
    with pytest.warns(UserWarning, match="Total"):
        blocks = list(stream("x.csv", Schema(columns=("a", "b")), 2))
    assert sum(len(block.points) for block in blocks) == 2**15


def test_drop_footer_drops_total_row_with_warning():
    with pytest.warns(UserWarning, match="Ignored line 32: Total"):
        assert_array_equal(read_csv_text(FRAME.to_csv() + "Total,1,2,3,4\n").points, X)


def test_drop_footer_keeps_inner_empty_rows_across_blocks():
    empty_rows = ",\n" * (2**15 + 5)
    Path("x.csv").write_text(f"a,b\n{empty_rows}1.5,2\n{empty_rows}3,4\n{empty_rows}")
    actual = np.vstack([block.points for block in stream("x.csv", Schema(columns=("a", "b")), 2)])
    assert len(actual) == 2 * (2**15 + 6)
    assert np.flatnonzero(~np.isnan(actual[:, 0])).tolist() == [2**15 + 5, len(actual) - 1]


@pytest.mark.usefixtures("small_blocks")
def test_drop_footer_keeps_category_alone_in_last_block():
    Path("x.csv").write_text("rating,a,b\n" + "good,1.5,2\naverage,2.5,1\n" * 4 + "average,1,2\n")
    blocks = stream("x.csv", Schema(columns=("a", "b")), 2)
    assert [len(block.points) for block in blocks] == [8, 1]
