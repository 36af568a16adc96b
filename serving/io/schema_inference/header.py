"""Infer which of a text file's first rows are titles, the header, and data."""

import operator
import re
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from serving.io.plan import ReadPlan
from serving.io.schema_inference.names import TEXT_NAME, is_id_or_label_name
from serving.io.schema_inference.sample_rows import (
    MIN_MONOTONIC_LENGTH,
    SAMPLE_COLUMNS,
    SAMPLE_ROWS,
    VALUE,
    Content,
    Row,
    are_mostly_sentences,
    are_mostly_values,
    count_filled_cells,
    count_values,
    find_modal_count,
    find_nonempty_rows,
    is_monotonic,
    is_sentence,
    transpose_rows,
)
from serving.preprocessing.categories import is_missing_number

type HeaderLocation = tuple[int | None, int]
"""The row index of the header, or None, and the row index where the data starts."""

_NUMBER = re.compile(r"-?\d+([.,]\d*)?([eE][-+]?\d+)?")
_OUTLIER_DISTANCE = 3  # In multiples of a column's range.


def locate_header(rows: list[Row], plan: ReadPlan, content: Content) -> HeaderLocation:
    """Locate the header and the data among the first `rows`, which must not all be empty."""
    if content == "text":
        return _locate_header_above_text(rows, plan)
    return _locate_header_above_values(rows, plan, is_label_file=content == "labels")


def find_text_header(rows: list[Row], plan: ReadPlan) -> int | None:
    """Return the index of an early row of several cells that names a text column, or None."""
    for index in find_nonempty_rows(rows)[:SAMPLE_ROWS]:
        if len(rows[index]) > 1 and _has_text_column_name(rows[index], plan):
            return index
    return None


def find_text_table_start(rows: list[Row], plan: ReadPlan) -> int | None:
    """Return the index of the first row after any titles, or None if `rows` are not a table.

    A table has a header that names its text column, or a nearly constant width above 1.
    """
    header_index = find_text_header(rows, plan)
    nonempty = find_nonempty_rows(rows)
    if header_index is not None or not nonempty:
        return header_index
    width = find_modal_count(len(rows[index]) for index in nonempty)
    regular = [index for index in nonempty if len(rows[index]) == width]
    if width == 1 or len(regular) < 0.8 * len(nonempty):
        return None
    half_filled = (index for index in regular if 2 * count_filled_cells(rows[index]) >= width)
    return next(half_filled, regular[0])


def _locate_header_above_text(rows: list[Row], plan: ReadPlan) -> HeaderLocation:
    table_start = find_text_table_start(rows, plan)
    nonempty = find_nonempty_rows(rows)
    first = nonempty[0] if table_start is None else table_start
    rows_below = [rows[index] for index in nonempty if index > first]
    if _is_header_above_text(rows[first], rows_below, plan):
        return first, first + 1
    return None, table_start or 0  # In a single column, leading blank lines are empty texts.


def _has_text_column_name(row: Row, plan: ReadPlan) -> bool:
    """Return whether `row` has the requested or default name of the text column, or a usual one."""
    name = str(plan.options.text_column or plan.default_text_column or "").casefold()
    if name and not name.isdecimal() and name in map(str.casefold, row):
        return True
    return any(map(TEXT_NAME.fullmatch, row)) and not any(map(is_sentence, row))


def _is_header_above_text(row: Row, rows_below: list[Row], plan: ReadPlan) -> bool:
    if plan.options.header is not None:
        return plan.options.header
    if _has_text_column_name(row, plan):
        return True
    if any(map(is_sentence, row)) or count_values(row):
        return False
    columns = transpose_rows(rows_below, len(row))
    if len(row) > 1:
        if any(map(is_id_or_label_name, row)) or any(map(are_mostly_values, columns)):
            return True
        if _is_header_above_categories(row, rows_below):
            return True
    elif " " in row[0] or not columns or not are_mostly_sentences(columns[0]):
        return False
    raise _create_header_error(row, "a text")


def _locate_header_above_values(
    rows: list[Row], plan: ReadPlan, is_label_file: bool
) -> HeaderLocation:
    nonempty = find_nonempty_rows(rows)
    last_rows = [rows[index] for index in nonempty[-SAMPLE_ROWS:]]
    width = find_modal_count(map(len, last_rows))
    n_filled = find_modal_count(map(count_filled_cells, last_rows))
    numeric_columns = _find_numeric_columns(last_rows)
    table_indices = [index for index in nonempty if not _is_title(rows[index], n_filled)]
    table_indices = table_indices or nonempty
    first = table_indices[0]
    numeric = (index for index in table_indices if _is_data_row(rows[index], numeric_columns))
    data_indices = list(islice(numeric, 2))
    is_prediction_list = plan.is_predictions and width == 1

    has_header = plan.options.header
    categorical_names = set(map(str.casefold, plan.categories or ()))
    if categorical_columns := {
        index for index, name in enumerate(rows[first]) if name.casefold() in categorical_names
    }:
        # Words are data in these columns, so they are not evidence of a row of names or units.
        numeric_columns = [index for index in numeric_columns if index not in categorical_columns]
        has_header = has_header is not False
    if is_label_file and has_header is not False:
        # Below the header of a label file, a row of words is a named label, not a row of units.
        if plan.is_predictions or len(numeric_columns) < 3:
            for index in table_indices[:SAMPLE_ROWS]:
                if index in data_indices:
                    break
                if any(map(is_id_or_label_name, filter(None, rows[index]))):
                    return index, index + 1
        if is_prediction_list:
            has_header = bool(has_header)
    if has_header is None:
        rows_below = [rows[index] for index in table_indices[1:]]
        if not data_indices:  # There are no numbers, so only the names can identify a header.
            has_header = any(map(is_id_or_label_name, rows[first])) or (
                not is_label_file and _is_header_above_categories(rows[first], rows_below)
            )
        else:
            has_header = data_indices[0] != first or _is_numeric_header(
                rows[first], rows_below, plan
            )

    if has_header:
        first_data = next((index for index in data_indices if index > first), first + 1)
        word_indices = [first] + [
            index
            for index in nonempty
            if first < index < first_data
            and _has_words(rows[index], numeric_columns)
            and not _shares_word(rows[index], rows[first_data:])
        ]
        return _select_header(rows, word_indices, width), word_indices[-1] + 1
    if first != nonempty[0]:
        return None, first
    # Without titles, rows of empty cells above the first point are points without data.
    leading = (index for index in range(first) if len(rows[index]) > 1 or is_prediction_list)
    return None, next(leading, first)


def _is_header_above_categories(row: Row, rows_below: list[Row]) -> bool:
    """Return whether no cell of `row` occurs again in its column, and a column has few values."""
    columns = transpose_rows(rows_below, len(row))
    has_repeats = any(2 * len(set(column)) <= len(column) for column in columns)
    return has_repeats and not any(map(operator.contains, columns, row, strict=True))


def _select_header(rows: list[Row], indices: list[int], width: int) -> int:
    """Return the first of the fullest rows at `indices`. The others are titles or units."""
    matching = []
    for index in indices:
        max_width = width + 1 if rows[index][0].startswith("#") else width
        if width - 1 <= len(rows[index]) <= max_width:
            matching.append(index)
    return max(matching or indices, key=lambda index: count_filled_cells(rows[index]))


def _is_title(row: Row, n_filled: int) -> bool:
    """Return whether `row` has words, and at most half of the `n_filled` cells of a data row."""
    is_index_and_name = n_filled == 2 and len(row) == 2 and not row[0]
    if 2 * count_filled_cells(row) > n_filled or is_index_and_name:
        return False
    if row[1:] == [str(n_filled - 1)]:  # The shape of the matrix, as word2vec writes it.
        return True
    return len(row) <= 1 or not all(map(VALUE.fullmatch, filter(None, row)))


def _find_numeric_columns(rows: list[Row]) -> list[int]:
    """Return the indices of the numbers in the last of the fullest rows that have any."""
    for row in sorted(reversed(rows), key=count_filled_cells, reverse=True):
        numeric = (index for index, cell in enumerate(row) if VALUE.fullmatch(cell))
        if indices := list(islice(numeric, SAMPLE_COLUMNS)):
            return indices
    return []


def _is_data_row(row: Row, numeric_columns: list[int]) -> bool:
    """Return whether at least half of the row's filled cells in `numeric_columns` are values."""
    cells = [row[index] for index in numeric_columns if index < len(row) and row[index]]
    return bool(cells) and 2 * (count_values(cells) + cells.count("?")) >= len(cells)


def _has_words(row: Row, numeric_columns: list[int]) -> bool:
    """Return whether `row` is a single cell, or has a word in one of the `numeric_columns`."""
    cells = [row[index] for index in numeric_columns if index < len(row)]
    present = (cell for cell in cells if not is_missing_number(cell.strip("[]")))
    return len(row) == 1 or not all(map(VALUE.fullmatch, present))


def _shares_word(row: Row, data_rows: list[Row]) -> bool:
    """Return whether a word of `row` occurs in the same column of the data, as a category does."""
    words = {
        (index, cell)
        for index, cell in enumerate(row[:SAMPLE_COLUMNS])
        if not is_missing_number(cell) and not VALUE.fullmatch(cell)
    }
    return any(not words.isdisjoint(enumerate(other[:SAMPLE_COLUMNS])) for other in data_rows)


def _is_numeric_header(row: Row, rows_below: list[Row], plan: ReadPlan) -> bool:
    """Return whether a first row of numbers names the columns; raise if it is ambiguous."""
    if plan.feature_names and set(plan.feature_names) <= set(row):
        return True
    if not rows_below:
        return False
    next_row = rows_below[0]
    end_cells = (cell for cell in (row[0], row[-1]) if cell and not VALUE.fullmatch(cell))
    if any(is_id_or_label_name(cell) and cell not in next_row for cell in end_cells):
        return True
    is_above_index = not row[0] and bool(next_row[0])
    start = _get_range_start(row)
    is_range = start is not None and _get_range_start(next_row) is None
    if start is not None and start <= 1000 and count_values(row) <= 4:
        # A few small consecutive integers occur by chance, but not above fractions.
        is_range = is_range and any(re.search(r"[.,]\d", cell) for cell in next_row)
    if start == 0 and (is_above_index or is_range):  # pandas' default column names
        return True
    if is_above_index or is_range or _is_outlier_row(row, rows_below):
        raise _create_header_error(row, "a point")
    return False


def _get_range_start(row: Row) -> int | None:
    """Return the first number of `row` if its numbers are consecutive integers, or else None."""
    numbers = list(filter(VALUE.fullmatch, row))
    if len(numbers) < 2 or not all(map(str.isdecimal, numbers)):
        return None
    start = int(numbers[0])
    return start if list(map(int, numbers)) == list(range(start, start + len(numbers))) else None


def _is_outlier_row(row: Row, rows_below: list[Row]) -> bool:
    """Return whether `row` differs from the rows below by one strong or two weak indicators."""
    values = _parse_numbers([row, *rows_below])
    if min(values.shape) < 2:
        return False
    first = values[0]
    others = values[1:]
    is_long = len(first) >= MIN_MONOTONIC_LENGTH

    steps = np.diff(values[: 1 + SAMPLE_ROWS], axis=1)
    is_sorted = is_monotonic(values[: 1 + SAMPLE_ROWS].T)
    tolerance = (0.5 if is_long else 0.03) * np.abs(steps.mean(axis=1))
    is_evenly_spaced = is_sorted & (np.ptp(steps, axis=1) <= tolerance)

    # A few rows understate the range of a column, so then compare magnitudes, and only large ones.
    has_many_rows = len(others) >= SAMPLE_ROWS
    is_range_known = has_many_rows or first.min() >= 10
    scale = np.ptp(others, axis=0) if has_many_rows else np.abs(others).max()
    distance = np.maximum(others.min(axis=0) - first, first - others.max(axis=0))

    strong_indicators = (
        is_long and is_sorted[0] and not is_sorted[1:].any(),
        is_range_known and first.min() > 0 and np.mean(distance > _OUTLIER_DISTANCE * scale) > 0.75,
    )
    weak_indicators = (
        len(first) >= 4 and is_sorted[0],
        len(first) >= 3 and is_evenly_spaced[0] and not is_evenly_spaced[1:].any(),
        is_range_known and np.mean(distance > 0) > 0.75,
    )
    return any(strong_indicators) or sum(map(bool, weak_indicators)) >= 2


def _parse_numbers(rows: list[Row]) -> NDArray:
    """Return the columns where the first row has numbers, for the rows that have them too."""
    first_row = rows[0]
    indices = [
        index for index, cell in enumerate(first_row[:SAMPLE_COLUMNS]) if _NUMBER.fullmatch(cell)
    ]
    selected = ([row[index] for index in indices] for row in rows if len(row) >= len(first_row))
    numeric = (row for row in selected if all(map(_NUMBER.fullmatch, row)))
    return np.array([[cell.replace(",", ".") for cell in row] for row in numeric], float)


def _create_header_error(row: Row, alternative: str) -> ValueError:
    cells = ", ".join(cell or "empty" for cell in row[:3]) + (", ..." if len(row) > 3 else "")
    return ValueError(
        f"The first row ({cells}) may be a header or {alternative}. Give --header or --no-header."
    )
