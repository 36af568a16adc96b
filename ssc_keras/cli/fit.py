"""The plugin of `ssc fit`: fit an estimator on the input, and write the outputs."""

import argparse
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from serving import Dataset
from serving._utils.contingency import ContingencyTable
from serving.cli.copying import copy_images
from serving.cli.known_names import KnownFile
from serving.cli.predictions import write_predictions
from serving.cli.training_source import TrainingSource
from serving.io.atomic_writes import TemporaryPaths
from ssc_keras.cli.duplicates import build_duplicate_column, format_duplicates
from ssc_keras.cli.outputs import (
    format_cluster_changes,
    get_row_cluster_names,
    write_fitted_labels,
    write_model_files,
)
from ssc_keras.cli.parameters import create_estimator
from ssc_keras.cli.report import write_command_report
from ssc_keras.cli.runtime import initialize_tensorflow, show_fit_progress
from ssc_keras.duplicates import find_duplicates
from ssc_keras.estimator import SubspaceClustering
from ssc_keras.explain import short_form

if TYPE_CHECKING:
    from serving.distributed import LazyDataset


def fit_dataset(
    dataset: Dataset,
    known: KnownFile,
    args: argparse.Namespace,
    temporary_paths: TemporaryPaths,
) -> list[str]:
    """Fit on all of `dataset`, and write the model files, the report and the labels.

    Args:
        dataset: The input.
        known: The contents of `--known`.
        args: The parsed arguments of `ssc fit`.
        temporary_paths: Where to write each output file.

    Returns:
        The lines of the summary to print.
    """
    source = TrainingSource.from_dataset(dataset, args.data[0])
    estimator, summary_lines = _fit_and_export(
        dataset, dataset, known, source, args, temporary_paths
    )
    duplicate_of = None
    if args.duplicates:
        first_indices = find_duplicates(dataset)
        duplicate_of = build_duplicate_column(first_indices, dataset.ids)
        summary_lines += format_duplicates(first_indices, dataset.ids)
    write_fitted_labels(estimator, source, args, temporary_paths.get(args.output), duplicate_of)
    if args.copy_to is not None and dataset.ids is not None:
        summary_lines.append(copy_images(args, dataset.ids, get_row_cluster_names(estimator)))
    return summary_lines


def fit_file_set(
    file_set: LazyDataset, args: argparse.Namespace, temporary_paths: TemporaryPaths
) -> list[str]:
    """Fit on a sample of `file_set`, then label all its rows on the Dask workers.

    The other arguments and the result are as for `fit_dataset`.
    """
    # Dask is an optional dependency.
    from serving.distributed import iter_labeled_blocks
    from ssc_keras.distributed import gather_sample

    initialize_tensorflow()
    estimator, _ = create_estimator(args, file_set.metadata)
    sample = gather_sample(
        file_set.points, estimator.max_samples, args.seed, bool(estimator.affine)
    )
    dataset = replace(
        file_set.metadata,
        points=sample.points,
        ids=sample.indices,
        summary=f"Fitted on a sample of {len(sample.indices):,} points.",
    )
    # The estimator needs the sample object, which also has the size of the entire data set.
    training_input = replace(dataset, points=sample)
    _, summary_lines = _fit_and_export(
        dataset, training_input, KnownFile(None, {}), None, args, temporary_paths
    )
    blocks = iter_labeled_blocks(temporary_paths[args.model].read_bytes(), file_set)
    # The model must still be written if the reader of the labels, such as `head`, exits early.
    with suppress(BrokenPipeError):
        write_predictions(blocks, temporary_paths.get(args.output), args.scores)
    return summary_lines


def _fit_and_export(
    dataset: Dataset,
    training_input: Dataset,
    known: KnownFile,
    source: TrainingSource | None,
    args: argparse.Namespace,
    temporary_paths: TemporaryPaths,
) -> tuple[SubspaceClustering, list[str]]:
    """Fit on `training_input`, write the model files and the report, and summarize `dataset`."""
    with show_fit_progress():
        initialize_tensorflow()
        estimator, settings_lines = create_estimator(args, dataset)
        if estimator.method != "auto":
            initialize_tensorflow(start_compiler=True)
        estimator.fit(
            training_input, known=known.labels, previous=args.previous, batch=args.batch_column
        )
        _apply_known_names(estimator, known)
        summary_lines = [dataset.summary, *settings_lines, *estimator.summary().splitlines()]
        summary_lines += _format_scores(estimator, dataset)
        keras_path = temporary_paths.get(args.save)
        write_model_files(estimator, temporary_paths[args.model], keras_path, source)
        if args.report:
            report_path = temporary_paths[args.report]
            write_command_report(
                report_path, estimator, dataset, summary_lines, args, args.save, args.data[0]
            )
        if estimator.clarity_ > 0:  # Otherwise the partition is arbitrary and not worth describing.
            summary_lines += short_form(estimator.describe(dataset), dataset.ids).splitlines()
    return estimator, summary_lines + format_cluster_changes(estimator)


def _apply_known_names(estimator: SubspaceClustering, known: KnownFile) -> None:
    """Give the clusters the names in `--known`, except for labels that no row has."""
    labels = known.names_by_label.keys() & set(estimator.cluster_labels_.tolist())
    if labels:
        estimator.rename({label: known.names_by_label[label] for label in labels})


def _format_scores(estimator: SubspaceClustering, dataset: Dataset) -> list[str]:
    """Return a line with the accuracy and NMI, or no line if no row has a true label."""
    has_label = dataset.labelled
    if dataset.labels is None or has_label is None or not has_label.any():
        return []
    table = ContingencyTable().add(dataset.labels[has_label], estimator.labels_[has_label])
    return [table.format_scores() + dataset.truth_note]
