"""Extract the columns of a table that describe the points and are not features."""

import re
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from serving.io import cells
from serving.io.parsed_data import Table
from serving.io.schema_inference.column_profile import ColumnProfile
from serving.io.schema_inference.column_roles import ColumnRoles
from serving.io.schema_inference.names import find_column_index

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DATE_WITH_YEAR = re.compile(r"(?=.*\d{4})\w+[-/., ]+\w+[-/., ]+\w")


def extract_metadata(frame: pd.DataFrame, table: Table, names: tuple[str, ...]) -> pd.DataFrame:
    """Return the columns `names` of one `frame` of `table`, with numbers and dates parsed."""
    columns = {
        name: _parse_column(frame.iloc[:, find_column_index(table.names, name)], table)
        for name in names
    }
    return pd.DataFrame(columns).reset_index(drop=True)


def extract_ignored_columns(
    frame: pd.DataFrame, table: Table, roles: ColumnRoles
) -> pd.DataFrame | None:
    """Return the categorical columns that have no role, or None if there are none.

    A column is categorical if it has several names or integers, at most one for every two rows.
    """
    indices = roles.list_ignored_columns(len(table.names))
    if not indices:
        return None
    profile = ColumnProfile.from_table(frame, table)
    columns = {
        table.names[index] or str(index + 1): profile[index]
        for index in indices
        if profile.is_discrete(index) and 1 < profile[index].nunique() <= len(frame) // 2
    }
    return pd.DataFrame(columns).reset_index(drop=True) if columns else None


def extract_raw_columns(frame: pd.DataFrame, table: Table, roles: ColumnRoles) -> pd.DataFrame:
    """Return the unparsed cells of the columns that are not numeric features, by name."""
    numeric_features = set(roles.features) - roles.categories.keys()
    indices = sorted(set(range(len(table.names))) - numeric_features)
    return frame.iloc[:, indices].set_axis([table.names[index] for index in indices], axis=1)


def _parse_column(column: pd.Series, table: Table) -> pd.Series:
    """Convert text to dates or numbers if every value is one. Codes such as 007 stay text."""
    value_type = pd.api.types.infer_dtype(column)
    if value_type == "date":
        return pd.to_datetime(column)
    if value_type != "string" or not column.count():
        return column
    if not table.is_typed and not column.str.match(r"0\d").any():
        numbers = cells.parse_numbers(column, table.decimal)
        if numbers.count() == column.count():
            return numbers
    dates = _parse_dates(column)
    return column if dates is None else dates


def _parse_dates(column: pd.Series) -> pd.Series | None:
    """Return `column` as dates, or None unless it has exactly one interpretation as such."""
    first_value = column.dropna().iloc[0]
    formats: set[str | None] = set()
    if _ISO_DATE.match(first_value):
        formats = {"ISO8601"}
    elif _DATE_WITH_YEAR.match(first_value):
        orders = (False,) if first_value[:4].isdecimal() else (False, True)
        with warnings.catch_warnings(action="ignore"):  # pandas warns if `dayfirst` cannot hold.
            formats = {guess_datetime_format(first_value, dayfirst) for dayfirst in orders}
    has_time_zone = bool(re.search(r":\d\d(\.\d+)? ?(Z|UTC|[-+][\d:]+)$", first_value))
    candidates = (
        pd.to_datetime(column, format=date_format, errors="coerce", utc=True)
        for date_format in formats - {None}
    )
    complete = [dates for dates in candidates if dates.count() == column.count()]
    if not complete or not complete[0].equals(complete[-1]):
        return None
    return complete[0] if has_time_zone else complete[0].dt.tz_localize(None)
