"""Infer whether a table is read for its text, and from which column."""

from serving._utils.formatting import format_list
from serving.io import cells
from serving.io.plan import ReadPlan
from serving.io.schema_inference.categorical_columns import infer_categories
from serving.io.schema_inference.column_profile import ColumnProfile
from serving.io.schema_inference.column_roles import ColumnRoles, can_be_ids
from serving.io.schema_inference.names import TEXT_NAME, find_caseless_matches, find_column_index

_MIN_WIDE_COLUMNS = 10  # This many numeric columns are the points, even if there is also text.


def infer_text_roles(
    columns: ColumnProfile, has_header: bool, plan: ReadPlan
) -> ColumnRoles | None:
    """Return roles whose only feature is the text column, or None to read the numbers instead."""
    options = plan.options
    label_index = columns.find_label_column(plan)
    id_index = columns.find_id_column(plan)
    ignored = {find_column_index(columns.names, name) for name in options.ignore_columns}
    text_index = _find_known_text_column(columns, plan)
    if text_index is None:
        if not _is_read_for_text(columns, has_header, plan, {*ignored, label_index, id_index}):
            return None
        # An inferred id or label column can still be the text, but a requested one cannot.
        excluded: set[int | None] = set(ignored)
        if options.label_column:
            excluded.add(label_index)
        if options.id_column:
            excluded.add(id_index)
        text_index = _infer_text_column(columns, has_header, plan, excluded)
    if label_index == text_index:
        label_index = None
    if id_index in (text_index, label_index, None):
        id_index = None
        if options.id_column is None:
            unavailable = {text_index, label_index, *ignored, *columns.sentence_columns}
            unassigned = (index for index in range(len(columns.names)) if index not in unavailable)
            discrete = filter(columns.is_discrete, unassigned)
            candidates = (index for index in discrete if can_be_ids(columns, index, has_header))
            id_index = next(candidates, None)
    return ColumnRoles([text_index], id_index, label_index, {}, {}, is_text=True)


def _find_known_text_column(columns: ColumnProfile, plan: ReadPlan) -> int | None:
    """Return the requested or default text column, or the only column if text is expected."""
    names = columns.names
    if plan.options.text_column is not None:
        return find_column_index(names, plan.options.text_column)
    if plan.default_text_column and find_caseless_matches(names, plan.default_text_column):
        return find_column_index(names, plan.default_text_column)
    if plan.expects_text and len(names) == 1 and not cells.get_list_length(columns[0]):
        return 0
    return None


def _is_read_for_text(
    columns: ColumnProfile, has_header: bool, plan: ReadPlan, excluded: set[int | None]
) -> bool:
    """Return whether text is expected or present, and the numbers are too few to be the points.

    Raises:
        ValueError: The table has a few numeric features, and more words of free text.
    """
    if plan.expects_text and not plan.n_features:
        return True
    if not plan.expects_text and (plan.feature_names or not columns.sentence_columns):
        return False
    indices = set(range(len(columns.names))) - {*excluded, *columns.find_date_columns()}
    n_numbers = len(indices.difference(columns.object_columns))
    has_lists = False
    for index in indices.intersection(columns.object_columns):
        if list_length := cells.get_list_length(columns[index]):
            n_numbers += list_length
            has_lists = True
        elif index not in columns.sentence_columns and not columns.is_non_numeric(index):
            n_numbers += 1
    if plan.n_features:  # Rows of the model's width are already embedded.
        return n_numbers < (plan.n_features if plan.expects_text else 1)
    categorical = infer_categories(columns, indices) if has_header else {}
    n_categorical = sum(map(columns.is_non_numeric, categorical))
    free_text = [index for index in columns.sentence_columns if index not in categorical]
    if n_numbers < 2:  # A single feature cannot be clustered.
        return bool(free_text) or n_numbers + n_categorical < 2
    free_text = [index for index in free_text if index in indices]
    n_words = sum(map(columns.count_words_per_row, free_text))
    if not any(TEXT_NAME.fullmatch(columns.names[index]) for index in free_text):
        n_words /= 2
    if not has_lists and n_numbers < _MIN_WIDE_COLUMNS and n_words > n_numbers + n_categorical:
        listing = format_list([columns.names[index] for index in free_text])
        raise ValueError(
            f"The table has both text ({listing}) and {n_numbers} numeric columns. Cluster the "
            "text with --text-column, or exclude it with --ignore-columns."
        )
    return False


def _infer_text_column(
    columns: ColumnProfile, has_header: bool, plan: ReadPlan, excluded: set[int | None]
) -> int:
    """Return the only column of sentences, or raise a ValueError that names --text-column."""
    names = columns.names
    default_name = plan.default_text_column
    candidates = [index for index in columns.sentence_columns if index not in excluded]
    if plan.expects_text and not candidates:
        candidates = [index for index, name in enumerate(names) if TEXT_NAME.fullmatch(name)]
    if has_header and default_name and not default_name.isdecimal():
        cause = f"The model took its text from the column {default_name}"
    elif len(candidates) == 1:
        return candidates[0]
    elif candidates:
        listing = format_list([names[index] for index in candidates])
        cause = f"Several columns hold text ({listing})"
    else:
        cause = "No column holds sentences"
    advice = "" if has_header else " If each line is one text, give --delimiter none."
    raise ValueError(f"{cause}; select one of {format_list(names)} with --text-column.{advice}")
