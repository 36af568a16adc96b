"""Write a stream of predictions, with a progress indicator and a final summary."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np

from serving._utils.contingency import ContingencyTable
from serving._utils.types import StrPath
from serving.cli.console import print_message, show_transient_status
from serving.dataset import Dataset
from serving.io.writers import open_label_writer
from serving.model.empty_rows import EmptyRowCounter
from serving.model.file_format import LABEL, SCORE_OUTPUTS

type ModelOutputs = dict[str, np.ndarray]
"""The result of `Clusterer.compute_outputs`: an array of shape (n_rows,) for each output name."""

type LabeledBlock = tuple[Dataset, ModelOutputs]
"""A block of input rows and the model's outputs for it."""


def write_predictions(
    blocks: Generator[LabeledBlock],
    output_path: StrPath | None,
    include_scores: bool,
    get_extra_columns: Callable[[ModelOutputs], dict[str, Any]] | None = None,
    input_path: StrPath | None = None,
) -> None:
    """Write the labels of each block as it is produced, then print a summary.

    Args:
        blocks: At least one labelled block. The generator is closed on return or failure.
        output_path: The label file, or None for standard output.
        include_scores: Whether to write the confidence and the outlier score too.
        get_extra_columns: Maps a block's outputs to further keywords for the label writer.
        input_path: The data file, of which an `.h5ad` output is an annotated copy.
    """
    summary = _PredictionSummary()
    with closing(blocks), closing(_show_progress(blocks)) as tracked_blocks:
        # The writer needs `map_shape`, which is unknown until the first block has been read.
        first_block, first_outputs = next(tracked_blocks)
        with open_label_writer(output_path, first_block.map_shape, input_path) as write_block:
            for block, outputs in chain([(first_block, first_outputs)], tracked_blocks):
                labels, *scores = (outputs[name] for name in SCORE_OUTPUTS)
                extra_columns = get_extra_columns(outputs) if get_extra_columns else {}
                write_block(labels, scores if include_scores else None, block.ids, **extra_columns)
                summary.add_block(block, outputs)
    summary.print_report()


def _show_progress(blocks: Iterator[LabeledBlock]) -> Generator[LabeledBlock]:
    """Yield `blocks` unchanged, showing the row count so far while the next one is computed.

    This avoids tqdm, which the serving distribution does not require.
    """
    row_count = 0
    labeled_block = next(blocks, None)
    while labeled_block is not None:
        yield labeled_block
        _, outputs = labeled_block
        row_count += len(outputs[LABEL])
        with show_transient_status(f"{row_count:,} points"):
            labeled_block = next(blocks, None)


class _PredictionSummary:
    """Statistics of the labelled blocks, accumulated in constant memory."""

    def __init__(self) -> None:
        self._start_time = time.perf_counter()
        self._input_summary = ""
        self._truth_note = ""
        self._label_counts: Counter[int] = Counter()
        self._empty_rows = EmptyRowCounter()
        self._contingency_table = ContingencyTable()

    def add_block(self, block: Dataset, outputs: ModelOutputs) -> None:
        """Count the labels of one block, and compare them with its true labels if it has any."""
        labels = outputs[LABEL]
        unique_labels, counts = np.unique(labels, return_counts=True)
        self._label_counts.update(dict(zip(unique_labels.tolist(), counts.tolist(), strict=True)))
        self._empty_rows.add_outputs(outputs)
        # The summary of a block is cumulative, so the last one describes the entire input.
        self._input_summary = block.summary
        self._truth_note = block.truth_note
        if block.labels is not None and block.labelled is not None:
            self._contingency_table.add(block.labels[block.labelled], labels[block.labelled])

    def print_report(self) -> None:
        """Print the counts, the elapsed time and any scores to standard error."""
        self._empty_rows.warn()
        n_points = self._label_counts.total()
        n_clusters = len(self._label_counts.keys() - {-1})
        n_outliers = self._label_counts[-1] - self._empty_rows.total
        elapsed_seconds = time.perf_counter() - self._start_time
        result = (
            f"Labelled {n_points:,} points in {n_clusters} clusters in {elapsed_seconds:.2f} s."
        )
        if n_outliers > 0:
            result += f" {n_outliers:,} exceed the outlier threshold and are labelled -1."
        print_message(self._input_summary)
        print_message(result)
        if self._contingency_table.pair_counts:
            print_message(self._contingency_table.format_scores() + self._truth_note)
