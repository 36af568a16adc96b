"""Split the first lines of a text file into cells, and classify cells as values or sentences."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from serving.embedders.word_counts import UNSPACED_SCRIPT_RANGES
from serving.io.cells import NUMBER_LIST
from serving.io.parsed_data import NEWLINE, SPACES

type Row = list[str]
type Content = Literal["numbers", "text", "labels"]
"""What a text file is read for."""

SAMPLE_ROWS = 8
"""How many of the last sampled rows represent the data. Earlier ones may be titles."""
SAMPLE_COLUMNS = 64
MIN_MONOTONIC_LENGTH = 8
"""This many values are almost never sorted by chance."""

VALUE = re.compile(
    r"[^\w#]{0,2}\d[\d.,' ]*(e[-+]?\d+)?\W?|[-+]?(nan?|inf(inity)?|n/a|null|true|false)|#\S+[!?A]"
    rf"|{NUMBER_LIST.pattern}",
    re.IGNORECASE,
)
"""A cell of a numeric column: a number, a boolean, a missing or error value, or a list."""

# Three consecutive words, or six characters of a script that has no spaces.
_SENTENCE = re.compile(rf"[^\W\d_]\S* +[^\s\d]+ +[^\W\d_]|[{UNSPACED_SCRIPT_RANGES}]{{6}}")
_SENTENCE_CHARACTERS = 300


def split_rows(lines: list[str], delimiter: str) -> list[Row]:
    """Split `lines` into rows of stripped cells."""
    if delimiter == NEWLINE:  # A quoted empty string stays, to tell it from a blank line.
        return [[line.strip('"') or line] for line in map(str.strip, lines)]
    if delimiter == SPACES:
        lines = [line.strip() + "\n" for line in lines]
    width = _count_unquoted_cells(lines[-1], delimiter) if lines else 0
    quote = None if has_literal_quotes(lines, delimiter, width) else '"'
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    return [list(map(str.strip, row)) for row in reader]


def has_literal_quotes(lines: Iterable[str], delimiter: str, width: int) -> bool:
    """Return whether the first line with an unpaired quote, and the next, have `width` cells.

    Such a quote is a character, as in word vectors and many TSV files. It would otherwise open a
    cell that absorbs the following rows. Commas and semicolons always come with CSV quoting.
    """
    if delimiter in ",;" or width < 2:
        return False
    for line, next_line in pairwise(chain(lines, [""])):
        if '"' in line and line.count('"') % 2:
            pair = filter(None, (line, next_line))
            return all(_count_unquoted_cells(item, delimiter) == width for item in pair)
    return False


def _count_unquoted_cells(line: str, delimiter: str) -> int:
    return len(line.split()) if delimiter == SPACES else line.count(delimiter) + 1


def find_nonempty_rows(rows: list[Row]) -> list[int]:
    """Return the indices of the rows with at least one non-empty cell."""
    return [index for index, row in enumerate(rows) if any(row)]


def transpose_rows(rows: list[Row], width: int) -> list[tuple[str, ...]]:
    """Return the columns of those `rows` that have `width` cells."""
    return list(zip(*(row for row in rows if len(row) == width), strict=True))


def is_monotonic(values: NDArray) -> NDArray[np.bool_]:
    """Return which columns of `values` strictly increase or strictly decrease."""
    steps = np.diff(values, axis=0)
    return (steps > 0).all(axis=0) | (steps < 0).all(axis=0)


def count_filled_cells(row: Row) -> int:
    """Return the number of non-empty cells."""
    return len(row) - row.count("")


def count_values(cells: Iterable[str]) -> int:
    """Return the number of cells that match `VALUE`."""
    return sum(map(bool, map(VALUE.fullmatch, cells)))


def find_modal_count(counts: Iterable[int]) -> int:
    """Return the most common of the last `SAMPLE_ROWS` counts. The latest wins a tie."""
    return Counter(reversed(list(counts)[-SAMPLE_ROWS:])).most_common(1)[0][0]


def is_sentence(cell: object) -> bool:
    """Return whether `cell` is a string of running text."""
    return isinstance(cell, str) and bool(_SENTENCE.search(cell, 0, _SENTENCE_CHARACTERS))


def are_mostly_sentences(cells: Iterable[str]) -> bool:
    """Return whether there are cells, and at least half are sentences."""
    matches = list(map(is_sentence, cells))
    return 2 * sum(matches) >= len(matches) > 0


def are_mostly_values(cells: Iterable[str]) -> bool:
    """Return whether more than half of the non-empty cells match `VALUE`."""
    filled = list(filter(None, cells))
    return 2 * count_values(filled) > len(filled)
