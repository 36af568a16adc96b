"""Drop the rows that spreadsheets add after the data: empty rows, and a row of totals."""

import re
import warnings
from collections.abc import Callable, Iterator

import pandas as pd

type Frames = Iterator[pd.DataFrame]

_TOTAL = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt|mean|average)\W*", re.IGNORECASE)


def drop_footer(frames: Frames, locate_row: Callable[[int], str]) -> Frames:
    """Yield the non-empty `frames` of a table without its footer. Warn of a row of totals."""
    return _drop_trailing_empty_rows(_drop_total_row(_drop_trailing_empty_rows(frames), locate_row))


def _drop_trailing_empty_rows(frames: Frames) -> Frames:
    """Yield `frames`, buffering empty rows until a non-empty one follows them."""
    pending: list[pd.DataFrame] = []
    for frame in frames:
        stop = len(frame)
        if pd.isna(frame.iat[-1, 0]):
            nonempty = frame.notna().to_numpy().any(axis=1).nonzero()[0]
            stop = nonempty[-1] + 1 if nonempty.size else 0
        if stop == len(frame) and not pending:
            yield frame
        elif stop:
            with warnings.catch_warnings(action="ignore"):  # Empty columns cause a dtype warning.
                merged = pd.concat([*pending, frame.iloc[:stop]])
            yield merged
            pending = []
        if stop < len(frame):
            pending.append(frame.iloc[stop:])


def _drop_total_row(frames: Frames, locate_row: Callable[[int], str]) -> Frames:
    """Yield `frames` without the last row if its first cell is a word such as Total."""
    frame = next(frames, None)
    previous_cells = None
    while frame is not None:
        next_frame = next(frames, None)
        if next_frame is None and _ends_with_total(frame.iloc[:, 0], previous_cells):
            location = locate_row(frame.index[-1])
            warnings.warn(f"Ignored {location}: {frame.iat[-1, 0]}", stacklevel=1)
            frame = frame.iloc[:-1]
        if len(frame):
            yield frame
        previous_cells = frame.iloc[:, 0].copy() if next_frame is not None else None
        frame = next_frame


def _ends_with_total(column: pd.Series, previous_cells: pd.Series | None) -> bool:
    """Return whether the last cell is a word such as Average, and is not a category above it.

    `previous_cells` is the same column of the previous frame, since the last may have few rows.
    """
    last_cell = str(column.iat[-1])
    if not _TOTAL.fullmatch(last_cell) or column.iloc[:-1].eq(last_cell).any():
        return False
    return previous_cells is None or not previous_cells.eq(last_cell).any()
