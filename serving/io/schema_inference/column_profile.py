"""Classify the columns of a table by their names and values."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

import pandas as pd

from serving._utils.matrices import NUMERIC_KINDS
from serving.embedders.word_counts import UNSPACED_SCRIPT_RANGES
from serving.io import cells
from serving.io.options import NONE
from serving.io.parsed_data import Table
from serving.io.plan import ReadPlan
from serving.io.schema_inference.labels import are_label_values
from serving.io.schema_inference.names import (
    AMBIGUOUS_ID_NAMES,
    AMBIGUOUS_LABEL_NAMES,
    DATE_NAME,
    ID_NAME,
    LABEL_NAMES,
    TIME_NAME,
    find_caseless_matches,
    find_column_index,
)
from serving.io.schema_inference.sample_rows import are_mostly_sentences
from serving.preprocessing.categories import is_missing_number

NUMBER_LIKE = re.compile(
    r"(?!\d+([./])\d+\1\d{2}(\d{2})?$)[^\w]*\d[\d\s.,']*([eE][-+]?\d+)?( ?[^\w\s]| \w+)?"
)
"""A number, possibly with a unit or symbols around it, but not a date."""

_WORD = re.compile(rf"[{UNSPACED_SCRIPT_RANGES}]{{1,2}}|\S+")
_MAX_INVALID_SPELLINGS = 10
_MIN_UNIX_TIME = 10**8  # 1973
_SAMPLE_ROWS = 1000
_SAMPLE_TEXTS = 64
_MIN_SYMBOL_COLUMNS = 8
_MIN_SPARSE_COLUMNS = 50


class ColumnProfile:
    """The columns of a table, or of its first block. Methods take and return column indices.

    Args:
        frame: The rows. It may have more columns than `names`.
        names: The column names.
        decimal: The decimal separator.
        is_typed: Whether the format distinguishes strings from numbers.
    """

    def __init__(
        self, frame: pd.DataFrame, names: list[str], decimal: str = ".", is_typed: bool = True
    ) -> None:
        self.names = names
        self._frame = frame
        self.decimal = decimal
        self._is_typed = is_typed
        kinds = [dtype.kind for dtype in frame.dtypes][: len(names)]
        self.object_columns = [
            index for index, kind in enumerate(kinds) if kind not in NUMERIC_KINDS
        ]

    @classmethod
    def from_table(cls, frame: pd.DataFrame, table: Table) -> ColumnProfile:
        """Return the profile of one `frame` of `table`."""
        return cls(frame, table.names, table.decimal, table.is_typed)

    def __getitem__(self, index: int) -> pd.Series:
        return self._frame.iloc[:, index]

    def find_id_column(self, plan: ReadPlan) -> int | None:
        """Return the requested or default id column, or else the first mostly filled candidate."""
        candidates = (index for index in self.find_id_candidates() if self.is_mostly_filled(index))
        return self._find_column(plan.options.id_column, plan.default_id_column, candidates, plan)

    def find_label_column(self, plan: ReadPlan) -> int | None:
        """Return the requested or default label column, or else the first candidate."""
        return self._find_column(
            plan.options.label_column, plan.default_label_column, self.label_candidates, plan
        )

    def find_id_candidates(self) -> Iterator[int]:
        """Yield the columns with the name of ids, unless it is ambiguous and they are fractions."""
        for index in self._match_names(ID_NAME):
            if self.names[index].lower() not in AMBIGUOUS_ID_NAMES or not self.has_fractions(index):
                yield index

    def find_date_columns(self) -> Iterator[int]:
        """Yield the columns with the name of dates, or with the name and the values of times."""
        yield from self._match_names(DATE_NAME)
        for index in self._match_names(TIME_NAME):
            if not self.is_non_numeric(index) and self._parse_sample(index).min() > _MIN_UNIX_TIME:
                yield index

    @cached_property
    def label_named_columns(self) -> list[int]:
        """The columns with the name of labels, whatever their values."""
        names = [name.lower() for name in self.names]
        label_names = LABEL_NAMES - {"y"} if "x" in names else LABEL_NAMES  # x, y are coordinates.
        return [index for index, name in enumerate(names) if name in label_names]

    @cached_property
    def label_candidates(self) -> list[int]:
        """The columns with both the name and the values of labels."""
        return [
            index
            for index in self.label_named_columns
            if self._has_label_values(index) and not self._resembles_other_columns(index)
        ]

    @cached_property
    def sentence_columns(self) -> list[int]:
        """The columns whose distinct cells are mostly sentences, preferring those not labels."""
        indices = []
        for index in self.object_columns:
            if isinstance(cells.find_first_value(self[index]), str):
                texts = self._get_sample(index).iloc[:_SAMPLE_TEXTS].astype(str)
                if are_mostly_sentences(set(filter(None, texts))):
                    indices.append(index)
        return [index for index in indices if index not in self.label_candidates] or indices

    def is_non_numeric(self, index: int) -> bool:
        """Return whether a column holds words, dates or codes, not numbers with bad cells."""
        if self[index].dtype.kind in NUMERIC_KINDS or cells.is_boolean(self._get_sample(index)):
            return False
        if self._is_nested(index):
            return True
        texts = _find_distinct_texts(self._get_sample(index)) or _find_distinct_texts(self[index])
        n_numbers = sum(map(bool, map(NUMBER_LIKE.fullmatch, texts)))
        has_words = len(texts) - n_numbers > min(n_numbers, _MAX_INVALID_SPELLINGS)
        return not n_numbers or has_words or self.has_digit_codes(index)

    def has_digit_codes(self, index: int) -> bool:
        """Return whether a column holds unique strings of digits, such as 0001."""
        first_value = cells.find_first_value(self[index])
        if not isinstance(first_value, str) or "." in first_value or "," in first_value:
            return False
        if not self.is_unique(index):
            return False
        texts = self[index].dropna().astype(str)
        if self._is_typed and texts.str.isdecimal().all():
            return True
        return texts.str.fullmatch(r"0\d+").any()

    def is_unique(self, index: int) -> bool:
        """Return whether a column is mostly filled, and a sample of it has no duplicates."""
        if self._is_nested(index) or not self.is_mostly_filled(index):
            return False
        return self._get_sample(index).is_unique

    def is_mostly_filled(self, index: int) -> bool:
        """Return whether at least half of a column's cells are not null."""
        return 2 * self[index].count() >= len(self._frame)

    def count_words_per_row(self, index: int) -> float:
        """Return the mean number of words in a column, to which a null adds none."""
        n_words = (
            self._get_sample(index).astype(str).map(lambda cell: len(_WORD.findall(cell))).mean()
        )
        return n_words * self[index].count() / len(self._frame)

    def has_fractions(self, index: int) -> bool:
        """Return whether a column holds numbers, and some are not integers."""
        return not self.is_non_numeric(index) and bool((self._parse_sample(index) % 1 > 0).any())

    def is_discrete(self, index: int) -> bool:
        """Return whether a column holds names or integers."""
        is_list = self._is_nested(index) or cells.get_list_length(self[index])
        return not is_list and not self.has_fractions(index)

    def _find_column(
        self, requested: str | None, default: str | None, candidates: Iterable[int], plan: ReadPlan
    ) -> int | None:
        """Return the column `requested`, or `default`, or a candidate that is not a feature."""
        if requested is not None:
            return None if requested == NONE else find_column_index(self.names, requested)
        if default is not None and len(self.names) != plan.n_features:
            if default in self.names:
                return self.names.index(default)
            candidates = [*find_caseless_matches(self.names, default), *candidates]
        features = {name.casefold() for name in plan.feature_names or ()}
        unassigned = (index for index in candidates if self.names[index].casefold() not in features)
        return next(unassigned, None)

    def _match_names(self, pattern: re.Pattern[str]) -> Iterator[int]:
        for index, name in enumerate(self.names):
            if pattern.fullmatch(name) and not self._resembles_other_columns(index):
                yield index

    def _has_label_values(self, index: int) -> bool:
        if self._is_nested(index):
            return False
        values = cells.parse_labels(self[index], self.decimal)
        is_ambiguous = self.names[index].lower() in AMBIGUOUS_LABEL_NAMES
        return are_label_values(values, strict=is_ambiguous and values.dtype.kind != "O")

    def _resembles_other_columns(self, index: int) -> bool:
        """Return whether a column is one of many counts, so that its name implies no role.

        The header of a count matrix is a vocabulary, in which any name can occur.
        """
        return self._is_among_symbols(index) or self._is_among_sparse_columns(index)

    def _is_among_symbols(self, index: int) -> bool:
        """Return whether a numeric column's name is a short symbol, as those of most others are."""
        name = self.names[index]
        if len(name) > 2 or not name.isupper() or len(self.names) < _MIN_SYMBOL_COLUMNS:
            return False
        peers = [
            peer
            for peer, peer_name in enumerate(self.names)
            if len(peer_name) == len(name) and peer_name.isalpha()
        ]
        return (
            2 * len(peers) > len(self.names)
            and not any(map(self.has_fractions, peers[:_MIN_SYMBOL_COLUMNS]))
            and not self.is_non_numeric(index)
            and not (index == 0 and self.is_unique(index))
        )

    def _is_among_sparse_columns(self, index: int) -> bool:
        """Return whether a column of a wide table and both its neighbors are mostly zeros."""
        if len(self.names) < _MIN_SPARSE_COLUMNS or index in (0, len(self.names) - 1):
            return False
        return all(
            not self.is_non_numeric(neighbor) and (self._parse_sample(neighbor) == 0).mean() > 0.5
            for neighbor in (index - 1, index + 1, index)
        )

    def _is_nested(self, index: int) -> bool:
        return cells.is_nested(self[index])

    def _parse_sample(self, index: int) -> pd.Series:
        return cells.parse_numbers(self._get_sample(index), self.decimal).astype(float)

    def _get_sample(self, index: int) -> pd.Series:
        """Return up to `_SAMPLE_ROWS` evenly spaced cells of a column, without nulls."""
        step = 1 + len(self._frame) // _SAMPLE_ROWS
        return self[index].iloc[::step].dropna()


def _find_distinct_texts(column: pd.Series) -> list[str]:
    """Return the distinct cells of `column` as stripped text, without missing values."""
    texts = column.dropna().astype(str).str.strip().unique()
    return [text for text in texts if not is_missing_number(text)]
