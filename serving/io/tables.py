"""Extract the points, labels and ids from a table of any format."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from serving._utils.formatting import format_list
from serving.io import cells
from serving.io.blocks import Block, LabelData
from serving.io.label_format import FORMULA_ESCAPE, NAME_COLUMN
from serving.io.options import NONE, ReadOptions
from serving.io.parsed_data import Table
from serving.io.plan import ReadPlan
from serving.io.schema_inference.column_profile import ColumnProfile
from serving.io.schema_inference.column_roles import (
    ColumnRoles,
    infer_label_file_roles,
    infer_roles,
    refine_roles,
)
from serving.io.schema_inference.names import create_default_names
from serving.io.schema_inference.orientation import check_points_are_rows, has_feature_axis
from serving.io.schema_inference.text_columns import infer_text_roles
from serving.io.table_features import check_row_lengths, extract_features, extract_numbers
from serving.io.table_metadata import extract_ignored_columns, extract_metadata, extract_raw_columns
from serving.preprocessing.categories import find_unknown_categories
from serving.preprocessing.schema import Schema

_MAX_LISTED_FEATURES = 6
_MAX_CELL_LENGTH = 40


def extract_blocks(table: Table, plan: ReadPlan) -> Iterator[Block]:
    """Yield a block for each frame of `table`. The first frame determines the column roles."""
    is_transposed = plan.options.orientation == "columns"
    if is_transposed:
        table = _transpose_table(table)
    metadata_columns = plan.list_metadata_columns(table.names)
    ignore_columns = (*plan.options.ignore_columns, *plan.metadata_columns)
    plan = plan._replace(options=replace(plan.options, ignore_columns=ignore_columns))
    roles = None
    category_notes: tuple[str, ...] = ()  # From the first frame that has an unknown category.
    for frame in table.frames:
        if roles is None:
            roles, values = _extract_first_frame(frame, table, plan)
            schema = _create_schema(table, roles, plan)
            notes = _create_notes(table, roles)
        elif not roles.is_text:
            values = extract_features(frame, roles, table)
        if plan.categories and not category_notes and values is not None and np.isnan(values).any():
            category_notes = _describe_unknown_categories(frame, table, roles)
        block = Block(values, schema=schema, notes=notes + category_notes)
        if roles.is_text:
            block = block._replace(texts=cells.parse_texts(frame.iloc[:, roles.features[0]]))
        elif is_transposed and values is not None:  # A block keeps the file's orientation.
            block = block._replace(values=values.T)
        if roles.label is not None:
            labels = cells.parse_labels(frame.iloc[:, roles.label], table.decimal)
            block = block._replace(labels=labels)
        if roles.id is not None:
            block = block._replace(ids=cells.parse_ids(frame.iloc[:, roles.id], table.is_typed))
        if metadata_columns:
            block = block._replace(metadata=extract_metadata(frame, table, metadata_columns))
        if not plan.streaming:
            block = block._replace(
                ignored_columns=extract_ignored_columns(frame, table, roles),
                raw_columns=extract_raw_columns(frame, table, roles),
            )
        yield block


def extract_labels(table: Table, plan: ReadPlan) -> LabelData:
    """Return the labels and any ids of a table that was given as a label file."""
    frame = _concatenate_frames(table).iloc[:, : len(table.names)]
    if len(frame) == 1 and not table.has_header and plan.options.label_column is None:
        # A single row is a list of labels, unless it is one prediction with its name or scores.
        row = cells.parse_labels(frame.iloc[0], table.decimal)
        if not plan.is_predictions or (row.dtype.kind != "O" and not (row % 1).any()):
            return LabelData(row)
    columns = ColumnProfile.from_table(frame, table)
    label_index, id_index = infer_label_file_roles(columns, table.has_header, plan)
    labels = cells.parse_labels(columns[label_index], table.decimal)
    if plan.is_predictions and table.names[label_index + 1 : label_index + 2] == [NAME_COLUMN]:
        _warn_of_edited_names(labels, columns[label_index + 1])
    ids = None if id_index is None else cells.parse_ids(columns[id_index], table.is_typed)
    if table.is_typed:
        return LabelData(labels, ids)
    return LabelData(_unescape_formulas(labels), None if ids is None else _unescape_formulas(ids))


def _concatenate_frames(table: Table) -> pd.DataFrame:
    frames = list(table.frames)
    if not frames:
        raise ValueError("The table has no rows.")
    return pd.concat(frames)


def _unescape_formulas(values: NDArray) -> NDArray:
    """Remove the apostrophe that our CSV writer puts before text that looks like a formula."""
    if values.dtype.kind != "O" or "'" not in "".join(values):
        return values
    texts = pd.Series(values, dtype=object)
    return texts.str.replace(FORMULA_ESCAPE, "", regex=True).to_numpy(object)


def _warn_of_edited_names(labels: NDArray, names: pd.Series) -> None:
    """Warn if the user edited a row's cluster name, which is not read, but not its label."""
    pair_counts = pd.DataFrame({"label": labels, "name": cells.parse_texts(names)}).value_counts()
    pairs = pair_counts.index.to_frame(index=False)
    minority_names = pairs[pairs.duplicated("label")]["name"].unique().tolist()
    if minority_names:
        warnings.warn(
            f"Only the column label is read, but the column {NAME_COLUMN} disagrees with it for "
            f"{format_list(minority_names)}.",
            stacklevel=1,
        )


def _extract_first_frame(
    frame: pd.DataFrame, table: Table, plan: ReadPlan
) -> tuple[ColumnRoles, NDArray | None]:
    """Infer the column roles from `frame`. Return them and its features, or None for text."""
    columns = ColumnProfile.from_table(frame, table)
    if table.is_text and plan.options.text_column is None:
        plan = plan._replace(options=replace(plan.options, text_column="1"))
    if plan.options.orientation != "columns":
        text_roles = infer_text_roles(columns, table.has_header, plan)
        if text_roles is not None:
            return text_roles, None
    if plan.options.orientation is None and not (plan.n_features or plan.feature_names):
        check_points_are_rows(columns)
    roles = infer_roles(columns, table.has_header, plan, table.partition_keys)
    return _refine_features(roles, extract_features(frame, roles, table), columns, plan)


def _refine_features(
    roles: ColumnRoles, values: NDArray, columns: ColumnProfile, plan: ReadPlan
) -> tuple[ColumnRoles, NDArray]:
    """Refine `roles` by the feature `values`, and drop the columns that are no longer features."""
    refined = refine_roles(roles, values, columns, plan)
    if refined.features != roles.features:
        values = values[:, np.isin(roles.features, refined.features)]
    return refined, values


def _transpose_table(table: Table) -> Table:
    """Transpose a table with a point per column. Its ids become names, and its names ids."""
    frame = _concatenate_frames(table)
    columns = ColumnProfile.from_table(frame, table)
    plan = ReadPlan(ReadOptions(label_column=NONE, orientation="columns"))
    roles = infer_roles(columns, table.has_header, plan, table.partition_keys)
    check_row_lengths(frame, roles.features, table)
    values = extract_numbers(frame, roles.features, table)
    roles, values = _refine_features(roles._replace(list_lengths={}), values, columns, plan)
    if has_feature_axis(values, table.names[roles.features[0]], has_ids=roles.id is not None):
        roles = roles._replace(id=roles.features[0], features=roles.features[1:])
        values = values[:, 1:]
    transposed = pd.DataFrame(values.T)
    if roles.id is None:
        names = create_default_names(len(frame))
    else:
        names = [name.strip() for name in cells.parse_texts(columns[roles.id])]
    if table.has_header:
        transposed["id"] = np.array(table.names)[roles.features]
        names.append("id")
    return table._replace(
        frames=[transposed], names=names, has_header=roles.id is not None, partition_keys=()
    )


def _create_schema(table: Table, roles: ColumnRoles, plan: ReadPlan) -> Schema:
    names = table.names
    schema = Schema(
        id_column=None if roles.id is None else names[roles.id],
        label_column=None if roles.label is None else names[roles.label],
    )
    if roles.is_text:
        is_column = table.has_header or len(names) > 1
        return replace(schema, text_column=names[roles.features[0]] if is_column else None)
    if plan.categories and len(roles.features) == len(plan.feature_names or ()):
        return replace(schema, columns=plan.feature_names, categories=plan.categories)
    feature_names = []
    for index in roles.features:
        if index in roles.list_lengths:
            items = range(roles.list_lengths[index])
            feature_names += [f"{names[index]}[{item}]" for item in items]
        else:
            feature_names.append(names[index])
    if table.has_header and len(set(feature_names)) == len(feature_names):
        categories = {names[index]: items for index, items in roles.categories.items()}
        return replace(schema, columns=tuple(feature_names), categories=categories)
    return schema


def _create_notes(table: Table, roles: ColumnRoles) -> tuple[str, ...]:
    """Return the clauses of the summary line that state how each column was used."""
    names = [name or f"{number} (unnamed)" for number, name in enumerate(table.names, 1)]
    features = [
        f"{names[index]} (lists)" if index in roles.list_lengths else names[index]
        for index in roles.features
    ]
    if len(features) > _MAX_LISTED_FEATURES:
        features = [*features[:2], "...", features[-1]]
    if not roles.is_text:
        notes = [f"columns {', '.join(features)}"]
    elif table.has_header or len(names) > 1:
        notes = [f"text from column {features[0]}"]
    else:
        notes = ["one text per line"]
    if roles.categories:
        notes.append(f"categories in {format_list([names[index] for index in roles.categories])}")
    if roles.id is not None:
        notes.append(f"ids from column {names[roles.id]}")
    if roles.label is not None:
        notes.append(f"true labels from column {names[roles.label]}")
    ignored = roles.list_ignored_columns(len(names))
    if ignored:
        notes.append(f"ignored {format_list([names[index] for index in ignored])}")
    return (*notes, *roles.warnings, *table.notes)


def _describe_unknown_categories(
    frame: pd.DataFrame, table: Table, roles: ColumnRoles
) -> tuple[str, ...]:
    """Return a clause that lists the values of `frame` that a model's categories lack, if any."""
    listing = [
        f"{table.names[index]} = {cell[:_MAX_CELL_LENGTH]!r}"
        for index, categories in roles.categories.items()
        for cell in find_unknown_categories(frame.iloc[:, index].dropna().unique(), categories)
    ]
    return (f"unknown categories, read as missing: {format_list(listing)}",) if listing else ()
