"""Decide whether a text file is read for its sentences or for its numbers.

Sentences contain commas, spaces and numbers, so this precedes the rest of dialect inference.
"""

import re

from serving.io.cells import NUMBER_LIST
from serving.io.options import NONE
from serving.io.parsed_data import NEWLINE, SPACES
from serving.io.plan import ReadPlan
from serving.io.schema_inference.header import locate_header
from serving.io.schema_inference.names import (
    AMBIGUOUS_LABEL_NAMES,
    create_default_names,
    is_id_or_label_name,
)
from serving.io.schema_inference.sample_rows import (
    SAMPLE_ROWS,
    Row,
    are_mostly_sentences,
    are_mostly_values,
    count_values,
    is_sentence,
    split_rows,
    transpose_rows,
)

_TOKEN = re.compile(r"[^\s,;|\"\[\]]+")
_SAMPLE_CHARACTERS = 500
_SAMPLE_TOKENS = 32
_MIN_VECTOR_LENGTH = 8


def may_hold_text(lines: list[str], plan: ReadPlan) -> bool:
    """Return whether text is requested, or expected or apparent in lines that are not vectors."""
    if plan.options.orientation == "columns":
        return False
    if _is_text_requested(plan):
        return True
    if plan.feature_names and not plan.expects_text:
        return False
    last_lines = _get_last_lines(lines)
    if all(map(_is_vector, last_lines)):
        return False
    return plan.expects_text or are_mostly_sentences(last_lines)


def prefers_text(lines: list[str], delimiter: str, plan: ReadPlan) -> bool:
    """Return whether `lines` that may hold text are read for it, rather than for their numbers."""
    if _is_text_requested(plan) or plan.expects_text:
        return True
    if delimiter == NEWLINE:
        last_lines = _get_last_lines(lines)
        return not (_is_space_separated_table(last_lines) or any(map(_is_numeric_row, last_lines)))
    rows = split_rows(lines, delimiter)
    header_index, data_index = locate_header(rows, plan, "text")
    if header_index is None:
        return not _has_features(create_default_names(len(rows[data_index])), rows[data_index:])
    return not _has_features(rows[header_index], rows[data_index:])


def _is_text_requested(plan: ReadPlan) -> bool:
    return plan.options.text_column is not None or plan.options.delimiter == NONE


def _get_last_lines(lines: list[str]) -> list[str]:
    return [line[:_SAMPLE_CHARACTERS] for line in lines if line.strip()][-SAMPLE_ROWS:]


def _is_vector(line: str) -> bool:
    """Return whether `line` starts with many numbers and little else."""
    tokens = _TOKEN.findall(line)[:_SAMPLE_TOKENS]
    return count_values(tokens) >= max(_MIN_VECTOR_LENGTH, 0.9 * len(tokens))


def _is_numeric_row(line: str) -> bool:
    """Return whether `line` has several numbers and is not a sentence."""
    return not is_sentence(line) and count_values(_TOKEN.findall(line)) > 1


def _is_space_separated_table(lines: list[str]) -> bool:
    """Return whether all lines below any header have equally many tokens and several numbers."""
    rows = split_rows(lines, SPACES)
    patterns = {(len(row), count_values(row)) for row in rows[1:] or rows}
    return len(patterns) == 1 and all(n_values > 1 for _, n_values in patterns)


def _has_features(names: Row, rows: list[Row]) -> bool:
    """Return whether a table has a list column, or several numeric ones besides ids and labels."""
    columns = transpose_rows(rows, len(names))
    n_features = 0
    for name, cells in zip(names, columns, strict=False):
        if not are_mostly_values(cells):
            continue
        if any(map(NUMBER_LIST.fullmatch, cells)):
            return True
        if name.lower() in AMBIGUOUS_LABEL_NAMES or not is_id_or_label_name(name):
            n_features += 1
    return n_features > 1
