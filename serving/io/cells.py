"""Convert a column of a table to numbers, lists of numbers, texts, labels or ids."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from serving._utils.matrices import NUMERIC_KINDS
from serving.preprocessing.categories import MISSING_VALUES, is_missing_number

NUMBER_LIST = re.compile(r"\s*\[\s*([-+]?(\.?\d|nan|inf))[^\[\]]*\]\s*", re.IGNORECASE)
"""A list of numbers as text, such as [0.1, 0.2]."""
CURRENCY_SYMBOLS = "$€£¥₹₩"

_THOUSANDS_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUPED_DECIMAL = re.compile(r"[-+]?\d{1,3}(,\d{3})+\.\d+")
_PROBE_ROWS = 16


def parse_numbers(column: pd.Series, decimal: str = ".") -> pd.Series:
    """Convert `column` to numbers, with NaN for each cell that is not one."""
    if column.dtype.kind in NUMERIC_KINDS:
        return column
    if column.dtype.kind in "mM":
        return pd.Series(np.nan, column.index)
    if is_boolean(column):
        return _parse_booleans(column)
    cells = column.astype(object)
    if decimal == ".":
        numbers = pd.to_numeric(cells, errors="coerce")
        if _is_missing(cells[numbers.isna()]).all():
            return numbers
    replacements = ".,-" if decimal == "," else ",.-"
    table = str.maketrans(",.\N{MINUS SIGN}", replacements, _THOUSANDS_SPACES + CURRENCY_SYMBOLS)

    def normalize_cell(cell: str) -> str:
        text = cell.translate(table).strip()
        return text.replace(",", "") if _GROUPED_DECIMAL.fullmatch(text) else text

    cells = cells.map(lambda cell: normalize_cell(cell) if type(cell) is str else cell)
    return pd.to_numeric(cells, errors="coerce")


def is_boolean(column: pd.Series) -> bool:
    """Return whether `column` holds true and false as text, as it does next to a missing value."""
    if str(find_first_value(column)).strip().lower() not in ("true", "false"):
        return False
    return not find_invalid_numbers(column, _parse_booleans(column).to_numpy(float)).any()


def is_nested(column: pd.Series) -> bool:
    """Return whether `column` holds arrays, objects or bytes."""
    return isinstance(find_first_value(column), np.ndarray | list | dict | bytes)


def parse_texts(column: pd.Series) -> NDArray:
    """Convert `column` to an object array of strings, with "" for a null."""
    if column.dtype.kind == "f":  # A null turns a column of integers into floats.
        numbers = column.dropna()
        if (numbers.abs() < 2**53).all() and (numbers % 1 == 0).all():
            column = column.astype("Int64")
    return column.astype("string").to_numpy(object, na_value="")


def parse_ids(column: pd.Series, is_typed: bool = True) -> NDArray:
    """Convert `column` to strings. The integers of a typed format stay, with None for a null."""
    if not is_typed or pd.api.types.infer_dtype(column) != "integer":
        return parse_texts(column)
    return column.to_numpy(object, na_value=None) if column.hasnans else column.to_numpy()


def parse_labels(column: pd.Series, decimal: str = ".") -> NDArray:
    """Convert `column` to numbers with NaN for no label, or else to strings with "" for none."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in NUMERIC_KINDS:
        return column.to_numpy()
    column = column.astype(object)
    # Names usually occur in the first rows, which saves parsing the whole column as numbers.
    for cells in (column.iloc[:_PROBE_ROWS], column):
        numbers = parse_numbers(cells, decimal)
        if not _is_missing(cells[numbers.isna()]).all():
            codes, uniques = column.factorize()
            names = pd.Series([*uniques, ""], dtype="string").str.strip().str.normalize("NFC")
            return names.replace("?", "").to_numpy(object)[codes]
    return numbers.to_numpy()


def parse_lists(column: pd.Series, length: int) -> NDArray:
    """Convert lists of numbers to shape (n_rows, length), with a row of NaN for a missing list.

    Raises:
        ValueError: A list has another length, or holds something other than numbers.
    """
    first_value = find_first_value(column)
    rows: NDArray = np.empty((0, length), np.float32)
    is_present = np.zeros(len(column), bool)
    if isinstance(first_value, str):
        cells = column.str.strip("[] \t\r\n")
        is_present = ~(cells.isna() | cells.str[:8].str.lower().isin(MISSING_VALUES)).to_numpy()
        if is_present.any():
            lines = (
                cell.replace(",", " ").replace("\n", " ").replace("\r", "")
                for cell in cells[is_present]
            )
            rows = np.loadtxt(lines, ndmin=2, comments=None)
    elif first_value is not None:
        is_present = column.map(len, na_action="ignore").to_numpy(float) > 0
        rows = np.stack(column.to_numpy()[is_present])
    if rows.shape != (is_present.sum(), length):
        raise ValueError(f"Expected lists of {length} numbers; got shape {rows.shape}.")
    rows = rows.astype(np.result_type(rows, np.float32), copy=False)
    if is_present.all():
        return rows
    values = np.full((len(column), length), np.nan, rows.dtype)
    values[is_present] = rows
    return values


def get_list_length(column: pd.Series) -> int:
    """Return the length of the first value of `column` if it is a list of numbers, or else 0."""
    cell = find_first_value(column)
    if isinstance(cell, str) and NUMBER_LIST.fullmatch(cell):
        return len(cell.strip().strip("[]").replace(",", " ").split())
    is_list = isinstance(cell, np.ndarray | list) and np.asarray(cell).dtype.kind in NUMERIC_KINDS
    return len(cell) if is_list else 0


def find_first_value(column: pd.Series) -> Any:
    """Return the first cell that is not missing, or None."""
    return next(filter(has_value, column), None)


def has_value(cell: Any) -> bool:
    """Return whether `cell` is neither null, a spelling of a missing value, nor an empty list."""
    if isinstance(cell, str):
        return cell.strip("[] ").lower() not in MISSING_VALUES
    return len(cell) > 0 if isinstance(cell, np.ndarray | list) else not pd.isna(cell)


def find_invalid_numbers(column: pd.Series, numbers: NDArray) -> NDArray[np.bool_]:
    """Return which cells are NaN in `numbers`, the parsed `column`, but are not missing values."""
    is_invalid = np.isnan(numbers) & column.notna().to_numpy()
    codes, texts = column[is_invalid].astype(str).factorize()
    is_invalid[is_invalid] = ~np.array(list(map(is_missing_number, texts)), bool)[codes]
    return is_invalid


def _parse_booleans(column: pd.Series) -> pd.Series:
    """Map true to 1 and false to 0, in any letter case, and everything else to NaN."""
    return column.astype(str).str.strip().str.lower().map({"true": 1.0, "false": 0.0})


def _is_missing(column: pd.Series) -> pd.Series:
    if column.dtype.kind in NUMERIC_KINDS:
        return column.isna()
    return column.isna() | column.astype(str).str.strip().str.lower().isin(MISSING_VALUES)
