"""Apply the edits of an `edits.json` file, in order."""

from collections.abc import Mapping, Sequence

from serving._utils.formatting import format_list
from ssc_keras._utils.blocks import Matrix
from ssc_keras.config import FitConfig
from ssc_keras.incremental.edit_file import Edit
from ssc_keras.incremental.edits import merge_clusters, rename_clusters
from ssc_keras.incremental.updates import select_exact_level, split_cluster
from ssc_keras.methods import get_method
from ssc_keras.result import FitResult


def apply_edits(
    result: FitResult, edits: Sequence[Edit], rows: Matrix | None, method: object, config: FitConfig
) -> FitResult:
    """Return `result` after the validated `edits`. Only a split needs `rows` and `method`."""
    if rows is None and has_split(edits):
        raise ValueError("The edits split a cluster, which requires its rows: pass X (--data).")
    labels_by_number = {label: label for label in result.label_map.labels}
    for number, edit in enumerate(edits, start=1):
        try:
            if edit["action"] == "level":
                result, labels_by_number = select_exact_level(result, edit["n_clusters"], config)
                continue
            labels = _resolve_labels(edit, labels_by_number, result)
            if edit["action"] == "merge":
                result = merge_clusters(result, labels)
            elif edit["action"] == "rename":
                result = rename_clusters(result, {labels[0]: edit["name"]})
            else:
                coder = get_method(method, config)
                result = split_cluster(result, rows, labels[0], edit["into"], coder, config)
        except ValueError as error:
            raise ValueError(f"Edit {number} ({edit['action']}): {error}") from error
    return result


def has_split(edits: Sequence[Edit]) -> bool:
    """Return whether an edit splits a cluster, which scores the given rows again."""
    return any(edit["action"] == "split" for edit in edits)


def _resolve_labels(
    edit: Edit, labels_by_number: Mapping[int, int], result: FitResult
) -> list[int]:
    """Return the current labels of the clusters that `edit` gives by the report's numbers."""
    current_labels = set(result.label_map.labels)
    numbers = edit["clusters"] if "clusters" in edit else [edit["cluster"]]
    for number in numbers:
        if labels_by_number.get(number) not in current_labels:
            valid = sorted(
                key for key, label in labels_by_number.items() if label in current_labels
            )
            raise ValueError(f"There is no cluster {number}; there are {format_list(valid)}.")
    return [labels_by_number[number] for number in numbers]
