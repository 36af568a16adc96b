"""Infer the delimiter of a text file: the first candidate that splits its lines into a table."""

import re

from serving.io.options import NONE
from serving.io.parsed_data import NEWLINE, SPACES
from serving.io.plan import ReadPlan
from serving.io.schema_inference.header import find_text_header, find_text_table_start
from serving.io.schema_inference.sample_rows import (
    SAMPLE_ROWS,
    VALUE,
    Content,
    find_modal_count,
    split_rows,
)

_DELIMITERS = ("\t", ";", "|", ",")  # Commas also occur inside cells, so they come last.
_QUOTED_CELL_OR_LIST = re.compile(r'(?<![^\s,;|])(?:"[^"]*(?:""[^"]*)*"|\[[^\[\]\n]*\])')
_TABLE_SUFFIX = re.compile(r"\.[ct]sv(\.\w+)?$", re.IGNORECASE)


def infer_delimiter(lines: list[str], plan: ReadPlan, content: Content) -> str:
    """Return the delimiter of `lines`. For text, `NEWLINE` means that they are not a table."""
    requested = (plan.options.delimiter or "").replace("\\t", "\t")
    if content == "text" and requested == NONE:
        return NEWLINE
    if len(requested) > 1:
        raise ValueError(f"--delimiter must be one character; got {requested!r}.")
    if content == "text":
        candidates = requested or _DELIMITERS
        return next((item for item in candidates if _splits_texts(lines, item, plan)), NEWLINE)
    return requested or _infer_value_delimiter(lines, allow_spaces=content == "numbers")


def is_declared_table(plan: ReadPlan) -> bool:
    """Return whether the delimiter option or the file's suffix indicates that it is CSV or TSV."""
    return bool(plan.options.delimiter or _TABLE_SUFFIX.search(plan.original_path))


def _infer_value_delimiter(lines: list[str], allow_spaces: bool) -> str:
    """Return the first candidate in most of the last lines, preferring one that yields numbers."""
    text = "".join(lines)
    if '"' in text or "[" in text:
        text = _QUOTED_CELL_OR_LIST.sub("0", text)
    last_lines = [line for line in text.split("\n") if line.strip(" \t,;|")][-SAMPLE_ROWS:]
    candidates = [
        delimiter
        for delimiter in ((*_DELIMITERS, SPACES) if allow_spaces else _DELIMITERS)
        if 2 * sum(delimiter in line.strip(" ") for line in last_lines) >= len(last_lines) > 0
    ]
    for delimiter in candidates:
        rows = split_rows(last_lines, delimiter)
        has_values = any(any(map(VALUE.fullmatch, row)) for row in rows)
        if has_values and find_modal_count(map(len, rows)) > 1:
            return delimiter
    return next((delimiter for delimiter in candidates if delimiter != SPACES), ",")


def _splits_texts(lines: list[str], delimiter: str, plan: ReadPlan) -> bool:
    """Return whether `delimiter` separates cells, as opposed to punctuating sentences."""
    if delimiter not in "".join(lines):
        return False
    rows = split_rows(lines, delimiter)
    start = find_text_table_start(rows, plan)
    if start is None:
        return False
    # Punctuation is followed by a space, or by a digit inside a number.
    is_punctuation = (
        delimiter in ",;"
        and f"{delimiter} " in lines[start]
        and not re.search(rf"{delimiter}[^\s\d]", "".join(lines))
    )
    return not is_punctuation or is_declared_table(plan) or find_text_header(rows, plan) is not None
