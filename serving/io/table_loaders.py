"""Load the table formats: delimited text, ARFF, `.xlsx`, Parquet and JSON Lines.

Each reader needs an optional library, so it is imported where it is used.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

from serving._utils.limits import check_columns, check_size
from serving.io import tables
from serving.io.blocks import Block, LabelData, Loader
from serving.io.parsed_data import NEWLINE, Dialect, Table
from serving.io.plan import ReadPlan
from serving.io.schema_inference.dialect import infer_dialect
from serving.io.schema_inference.footer import drop_footer
from serving.io.schema_inference.names import find_column_index
from serving.io.schema_inference.sample_rows import has_literal_quotes
from serving.io.schema_inference.sheets import infer_sheet

_COLUMN_OPTIONS = ("id_column", "label_column", "text_column", "ignore_columns")

type _OpenTable = Callable[[str, ReadPlan, bool], Table]
"""Takes a path, a plan and whether the file is a label file."""


def _get_encoding(path: str, plan: ReadPlan) -> str:
    from serving.io.readers.encoding import detect_encoding

    return plan.options.encoding or detect_encoding(path)


def _open_delimited(path: str, plan: ReadPlan, is_label_file: bool) -> Table:
    from serving.io.readers.delimited import read_first_lines

    encoding = _get_encoding(path, plan)
    dialect = infer_dialect(read_first_lines(path, encoding), plan, is_label_file)
    return _parse_text(path, encoding, dialect, plan)


def _open_arff(path: str, plan: ReadPlan, is_label_file: bool) -> Table:
    from serving.io.readers.arff import read_arff

    if not plan.streaming:
        check_size("The table", os.path.getsize(path))
    return read_arff(path, _get_encoding(path, plan), plan.get_block_rows)


def _parse_text(path: str, encoding: str, dialect: Dialect, plan: ReadPlan) -> Table:
    """Parse a text file of known `dialect` as a table, without any footer."""
    from serving.io.readers.delimited import check_row_lengths, locate_row, read_delimited
    from serving.io.readers.text_lines import read_text_lines

    width = len(dialect.names)
    check_columns(width)
    if not plan.streaming:
        check_size("The table", os.path.getsize(path))
    block_rows = plan.get_block_rows(width)
    if plan.options.orientation != "columns":
        # Metadata is parsed later, so that a code such as 007 keeps its zeros.
        metadata_columns = plan.list_metadata_columns(dialect.names)
        metadata = [find_column_index(dialect.names, name) for name in metadata_columns]
        dialect = dialect._replace(string_columns=[*dialect.string_columns, *metadata])
    if dialect.delimiter == NEWLINE:
        frames = read_text_lines(path, encoding, dialect, block_rows)
        return Table(frames, dialect.names, dialect.has_header, is_typed=False, is_text=True)
    with open(path, encoding=encoding) as file:
        if has_literal_quotes(file, dialect.delimiter, width + dialect.n_trailing_cells):
            dialect = dialect._replace(quote="")
    notes = []
    if not dialect.has_header:
        notes.append("no header")
    if dialect.decimal == ",":
        notes.append("decimal commas")
    if dialect.n_title_rows:
        notes.append(f"skipped {dialect.n_title_rows} line(s) of titles")
    # In a single column of edited predictions, a blank line is a label that the user deleted.
    keep_blank_lines = plan.is_predictions and width == 1
    frames = read_delimited(path, encoding, dialect, block_rows, keep_blank_lines)
    locate = partial(locate_row, path, encoding, dialect)
    if width > 1 and not plan.is_predictions:
        frames = drop_footer(frames, locate)
    return Table(
        frames,
        dialect.names,
        dialect.has_header,
        locate,
        dialect.decimal,
        tuple(notes),
        is_typed=False,
        check_row_lengths=cache(partial(check_row_lengths, path, encoding, dialect)),
    )


def _open_parquet(path: str, plan: ReadPlan, is_label_file: bool) -> Table:
    from serving.io.readers import parquet

    read = parquet.read_parquet_directory if os.path.isdir(path) else parquet.read_parquet
    return read(path, plan.get_block_rows if plan.streaming else None)


def _open_jsonl(path: str, plan: ReadPlan, is_label_file: bool) -> Table:
    from serving.io.readers import jsonl

    encoding = _get_encoding(path, plan)
    if is_label_file:  # The user may have typed names among the numbers.
        return jsonl.read_mixed_jsonl(path, encoding)
    return jsonl.read_jsonl(path, encoding, in_blocks=plan.streaming)


def _load_xlsx(path: str, plan: ReadPlan) -> Iterator[Block]:
    with _open_xlsx(path, plan, is_label_file=False) as (sheet_name, table):
        for block in tables.extract_blocks(table, plan):
            yield block.update_schema(variable=sheet_name)


def _load_xlsx_labels(path: str, plan: ReadPlan) -> LabelData:
    with _open_xlsx(path, plan, is_label_file=True) as (_, table):
        return tables.extract_labels(table, plan)


@contextmanager
def _open_xlsx(path: str, plan: ReadPlan, is_label_file: bool) -> Iterator[tuple[str, Table]]:
    """Yield a sheet's name and table. It is converted to CSV, so that the same rules apply."""
    from serving.io.readers import xlsx
    from serving.io.readers.delimited import read_first_lines

    decimal = plan.options.decimal or "."
    csv_options = replace(plan.options, delimiter=",", decimal=decimal)
    workbook = xlsx.Workbook(path)
    name = infer_sheet(workbook, plan, is_label_file)
    with workbook.export_csv(name, decimal) as (csv_path, first_row_index):
        lines = read_first_lines(csv_path, "utf-8")
        dialect = infer_dialect(lines, plan._replace(options=csv_options), is_label_file)
        table = _parse_text(csv_path, "utf-8", dialect, plan)
        offset = 1 + first_row_index + dialect.n_skipped_rows
        notes = (f"sheet {name}", *table.notes)
        yield name, table._replace(locate_row=lambda row: f"row {offset + row}", notes=notes)


def _create_loader(open_table: _OpenTable, *options: str) -> Loader:
    """Return the loader of a table format, given the function that opens it."""

    def load_points(path: str, plan: ReadPlan) -> Iterator[Block]:
        return tables.extract_blocks(open_table(path, plan, False), plan)

    def load_labels(path: str, plan: ReadPlan) -> LabelData:
        return tables.extract_labels(open_table(path, plan, True), plan)

    return Loader(load_points, load_labels, (*_COLUMN_OPTIONS, *options))


LOADERS = {
    "delimited": _create_loader(_open_delimited, "header", "delimiter", "decimal", "encoding"),
    "arff": _create_loader(_open_arff, "encoding"),
    "parquet": _create_loader(_open_parquet),
    "jsonl": _create_loader(_open_jsonl, "encoding"),
    "xlsx": Loader(
        _load_xlsx, _load_xlsx_labels, (*_COLUMN_OPTIONS, "variable", "header", "decimal")
    ),
}
