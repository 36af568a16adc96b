"""Infer which columns of a table are the features, the ids and the true labels."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from serving._utils.formatting import format_list
from serving._utils.matrices import find_columns
from serving.io import cells
from serving.io.label_format import NAME_COLUMN
from serving.io.options import LABEL_COLUMN_FLAGS, NONE
from serving.io.plan import ReadPlan
from serving.io.schema_inference.categorical_columns import infer_categories
from serving.io.schema_inference.column_profile import ColumnProfile
from serving.io.schema_inference.names import find_column_index
from serving.io.schema_inference.suspected_columns import find_suspected_columns
from serving.preprocessing.count_data import find_present_columns


class ColumnRoles(NamedTuple):
    """The indices of the columns in each role. All other columns are ignored."""

    features: list[int]
    id: int | None
    label: int | None
    list_lengths: dict[int, int]
    """For each feature column that holds lists, their length."""
    categories: dict[int, tuple[str, ...]]
    """For each feature column that is categorical, its sorted categories."""
    warnings: tuple[str, ...] = ()
    """Clauses for the summary line, on columns whose role is uncertain."""
    is_text: bool = False
    """Whether the only feature is a column of text."""

    def list_ignored_columns(self, n_columns: int) -> list[int]:
        """Return the indices of the columns that have no role, in a table of `n_columns`."""
        return sorted(set(range(n_columns)) - {*self.features, self.id, self.label})


def infer_roles(
    columns: ColumnProfile, has_header: bool, plan: ReadPlan, partition_keys: Sequence[str] = ()
) -> ColumnRoles:
    """Assign roles by name and type. Columns among `partition_keys` are never features."""
    names = columns.names
    label_index = columns.find_label_column(plan)
    id_index = columns.find_id_column(plan)
    if id_index == label_index:
        id_index = None
    excluded = {index for index in (id_index, label_index) if index is not None}
    excluded.update(find_column_index(names, name) for name in plan.options.ignore_columns)
    list_lengths = {
        index: length
        for index in columns.object_columns
        if index not in excluded and (length := cells.get_list_length(columns[index]))
    }
    categories = {}
    if has_header and plan.feature_names:
        list_names = [names[index] for index in list_lengths]
        expected_names = _collapse_list_items(plan.feature_names, list_names)
        if plan.imputed_columns is not None:  # `align_features` adds the absent columns of counts.
            expected_names = find_present_columns(names, expected_names)
        features = find_columns(names, expected_names)
        non_numeric = sorted(set(columns.object_columns) - {*features, *list_lengths, *excluded})
    else:
        excluded |= _find_metadata_columns(columns, plan)
        non_numeric = _find_non_numeric_columns(columns, excluded, list_lengths, plan)
        excluded.update(map(names.index, partition_keys))
        features = sorted(set(range(len(names))) - excluded)
        # Categories are stored by column name. A stored model determines its own.
        has_names = has_header and len({names[index] for index in features}) == len(features)
        is_transposed = plan.options.orientation == "columns"
        if has_names and not (plan.n_features or list_lengths or is_transposed):
            categories = infer_categories(columns, features)
        if plan.categories and len(features) == len(plan.feature_names or ()):
            non_numeric = []
        non_numeric = [index for index in non_numeric if index not in categories]
        features = _prefer_lists(sorted(set(features) - set(non_numeric)), list_lengths, plan)
    if plan.categories:
        pairs = zip(features, plan.feature_names or (), strict=False)
        categories = {
            index: plan.categories[name] for index, name in pairs if name in plan.categories
        }
    if id_index is None and plan.options.id_column is None:
        strings = filter(columns.is_non_numeric, non_numeric)
        id_index = next(filter(columns.is_unique, strings), None)
    if not features:
        raise ValueError(
            f"No column holds features; the file has {format_list(names)}. "
            "To cluster text, name its column with --text-column."
        )
    list_lengths = {index: length for index, length in list_lengths.items() if index in features}
    return ColumnRoles(features, id_index, label_index, list_lengths, categories)


def refine_roles(
    roles: ColumnRoles, values: NDArray, columns: ColumnProfile, plan: ReadPlan
) -> ColumnRoles:
    """Remove row numbers and empty columns from the features, and warn of suspicious ones.

    Args:
        roles: The result of `infer_roles`.
        values: Its feature columns, shape (n_rows, len(roles.features)).
        columns: The profile of the table.
        plan: The settings of the read.
    """
    is_stored = len(roles.features) == plan.n_features or plan.imputed_columns is not None
    if is_stored or roles.list_lengths:
        return roles
    row_numbers, increasing, categorical, one_hot = (
        [roles.features[index] for index in indices] for indices in find_suspected_columns(values)
    )
    if plan.options.id_column == NONE or len(row_numbers) == len(roles.features):
        row_numbers = []
        increasing = []
    removed = set(row_numbers)
    is_empty = np.isnan(values[0])
    is_empty[is_empty] = np.isnan(values[:, is_empty]).all(axis=0)
    if not (is_empty.all() or plan.feature_names or plan.options.orientation == "columns"):
        removed.update(compress(roles.features, is_empty))
    features = [index for index in roles.features if index not in removed]
    categorical = sorted(
        ({*categorical, *columns.label_named_columns} - roles.categories.keys()) & set(features)
    )
    if plan.options.label_column == NONE or plan.n_features:
        categorical = []
        one_hot = []

    warnings = []
    for indices, role, flags in (
        (categorical, "labels", "--label-column and --ignore-columns"),
        (one_hot, "one-hot classes", "--ignore-columns"),
        (increasing, "ids", "--id-column"),
    ):
        if indices:
            listing = format_list([columns.names[index] for index in indices], 12)
            warnings.append(f"kept as features, but may be {role}: {listing} (see {flags})")
    texts = [
        columns.names[index]
        for index in columns.sentence_columns
        if index not in (roles.label, *features)
    ]
    if texts:
        warnings.append(f"to cluster the text of {format_list(texts)} instead, give --text-column")
    id_index = row_numbers[0] if row_numbers and roles.id is None else roles.id
    return roles._replace(features=features, id=id_index, warnings=tuple(warnings))


def infer_label_file_roles(
    columns: ColumnProfile, has_header: bool, plan: ReadPlan
) -> tuple[int, int | None]:
    """Return the label column and any id column of a file that was given as a label file."""
    names = columns.names
    label_index = columns.find_label_column(plan)
    id_index = columns.find_id_column(plan)
    discrete = list(filter(columns.is_discrete, range(len(names))))
    if label_index is None and plan.options.label_column is None:
        named = (index for index in columns.label_named_columns if index in discrete)
        label_index = next(named, None)
    if plan.is_predictions:
        # In our files, `name` after `label` holds the names of the clusters, not ids.
        if id_index and names[id_index] == NAME_COLUMN and id_index - 1 == label_index:
            return id_index - 1, None
        # On standard output the label comes first, followed by any scores and levels.
        is_id_and_label = len(names) == len(discrete) == 2 and columns.is_unique(0)
        if not has_header and not is_id_and_label:
            return 0, None
    if id_index is None and plan.options.id_column is None and len(names) > 1:
        others = (index for index in discrete if index != label_index)
        id_index = next((index for index in others if can_be_ids(columns, index, has_header)), None)
    if label_index is None:
        unassigned = [index for index in range(len(names)) if index != id_index] or [0]
        candidates = [index for index in unassigned if index in discrete] or unassigned
        dtype_kinds = (columns[index].dtype.kind for index in unassigned)
        if not has_header and "".join(dtype_kinds) == "iff":
            candidates = unassigned[:1]  # Our standard output: a label and its two scores.
        if len(candidates) > 1:
            raise ValueError(
                f"Select the column of labels with {LABEL_COLUMN_FLAGS}: {format_list(names)}."
            )
        label_index = candidates[0]
    return label_index, None if id_index == label_index else id_index


def can_be_ids(columns: ColumnProfile, index: int, has_header: bool) -> bool:
    """Return whether a discrete column is unique strings or row numbers, or the first of two."""
    if not columns.is_unique(index):
        return False
    if columns.is_non_numeric(index) or (index == 0 and len(columns.names) == 2):
        return True
    numbers = pd.Series(cells.parse_numbers(columns[index]), dtype=float).to_numpy()
    # `find_suspected_columns` needs at least two columns.
    return has_header and bool(find_suspected_columns(np.c_[numbers, numbers]).row_numbers)


def _find_metadata_columns(columns: ColumnProfile, plan: ReadPlan) -> set[int]:
    """Return every column of ids, dates or labels that the options do not keep as a feature."""
    indices: set[int] = set()
    if plan.options.id_column != NONE:
        indices.update(columns.find_id_candidates(), columns.find_date_columns())
    if plan.options.label_column is None:
        indices.update(columns.label_candidates)
    return indices


def _find_non_numeric_columns(
    columns: ColumnProfile, excluded: set[int], list_lengths: dict[int, int], plan: ReadPlan
) -> list[int]:
    """Return the columns outside `excluded` that hold neither numbers nor lists of them."""
    indices = [
        index
        for index in columns.object_columns
        if index not in excluded and index not in list_lengths and columns.is_non_numeric(index)
    ]
    if plan.options.id_column == NONE:
        indices = [index for index in indices if not columns.has_digit_codes(index)]
    if plan.streaming and len(excluded) + len(indices) == len(columns.names):
        # The first block may have no data, so its empty columns may be features.
        indices = [index for index in indices if cells.find_first_value(columns[index]) is not None]
    return indices


def _prefer_lists(features: list[int], list_lengths: dict[int, int], plan: ReadPlan) -> list[int]:
    """Return only the list columns if they hold more values than there are `features`.

    Next to an embedding, a year or a token count is metadata whose scale would dominate.
    """
    list_columns = [index for index in list_lengths if index in features]
    n_list_values = sum(list_lengths[index] for index in list_columns)
    total_width = n_list_values + len(features) - len(list_columns)
    if n_list_values > len(features) and total_width != plan.n_features:
        return list_columns
    return features


def _collapse_list_items(feature_names: Sequence[str], list_names: list[str]) -> list[str]:
    """Replace `name[0]`, `name[1]`, ... by one `name` for each of `list_names`."""
    if not list_names:
        return list(feature_names)
    item = re.compile(rf"^({'|'.join(map(re.escape, list_names))})\[\d+\]$", re.IGNORECASE)
    return list(dict.fromkeys(item.sub(r"\1", name) for name in feature_names))
