"""`ssc predict`: label new points with an exported model."""

import argparse
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from serving.cli import copying, options
from serving.cli.console import print_message
from serving.cli.predictions import LabeledBlock, ModelOutputs, write_predictions
from serving.cli.read_options import add_read_options, get_read_options
from serving.dataset import stream
from serving.io.atomic_writes import check_outputs
from serving.io.writers import LABEL_SUFFIXES
from serving.model import drift
from serving.model.clusterer import Clusterer
from serving.model.file_format import LABEL, NOVELTY, POINTS, SCORE_OUTPUTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `ssc predict` to `parser`."""
    options.add_data_arguments(parser, "NEW")
    parser.add_argument(
        "--model",
        default=options.DEFAULT_MODEL_PATH,
        help="an exported .onnx model (default: %(default)s)",
    )
    options.add_names_option(parser)
    copying.add_copy_option(parser)
    parser.add_argument(
        "--novelty",
        action="store_true",
        help="also write each point's novelty, an anomaly score from 0 to 1",
    )
    options.add_outlier_rate_option(parser)
    parser.add_argument(
        "--drift",
        action="store_true",
        help="report whether the points are distributed like the training data, and any new groups",
    )
    add_read_options(parser)


def run_command(args: argparse.Namespace) -> None:
    """Label `args.data` block by block, write the labels, and print a summary."""
    check_outputs([args.output], [*args.data, args.model, args.truth], LABEL_SUFFIXES)
    copying.check_copy_option(args, allow_existing_files=True)
    model = Clusterer(args.model, outlier_rate=args.outlier_rate)
    output_names: tuple[str, ...] = drift.OUTPUTS if args.drift or args.novelty else SCORE_OUTPUTS
    if args.drift and not options.is_distributed(args):
        output_names = drift.get_output_names(model)
    model.require_outputs(output_names)

    def get_extra_columns(outputs: ModelOutputs) -> dict[str, Any]:
        return {
            "names": model.names_of(outputs[LABEL]) if args.names else None,
            "novelty": outputs[NOVELTY] if args.novelty else None,
        }

    if options.is_distributed(args):
        blocks = _predict_distributed(model, output_names, args)
    else:
        blocks = _predict_file(model, output_names, args)
    drift_monitor = drift.Drift(model) if args.drift else None
    if drift_monitor is not None:
        blocks = _monitor_drift(blocks, drift_monitor)
    labels_by_id: dict[str, int] = {}
    if args.copy_to is not None:
        blocks = _record_labels(blocks, labels_by_id)
    write_predictions(blocks, args.output, args.scores, get_extra_columns, args.data[0])
    if drift_monitor is not None:
        if options.is_distributed(args):  # The rows stay on the workers.
            print_message("To find new groups too, give --drift a single file and no --scheduler.")
        print_message(drift_monitor)
    if args.copy_to is not None:
        names = model.names_of(np.array(list(labels_by_id.values())))
        print_message(copying.copy_images(args, labels_by_id, names))


def _predict_file(
    model: Clusterer, output_names: tuple[str, ...], args: argparse.Namespace
) -> Generator[LabeledBlock]:
    """Yield each block of a single input with the model's outputs, computed in this process."""
    row_offset = 0
    blocks = stream(args.data[0], model.schema, model.n_features, **get_read_options(args))
    with closing(blocks):
        for block in blocks:
            yield (
                block,
                model.compute_outputs(block, output_names, row_offset, include_points=args.drift),
            )
            row_offset += block.points.shape[0]


def _predict_distributed(
    model: Clusterer, output_names: tuple[str, ...], args: argparse.Namespace
) -> Generator[LabeledBlock]:
    """Yield each block of a set of files with the model's outputs, computed by Dask workers."""
    from serving import distributed

    with distributed.connect_client(args.scheduler):
        file_set = distributed.open_files(
            args.data, model.schema, model.n_features, **get_read_options(args)
        )
        model_bytes = Path(args.model).read_bytes()
        yield from distributed.iter_labeled_blocks(
            model_bytes, file_set, output_names, args.outlier_rate
        )


def _record_labels(
    blocks: Generator[LabeledBlock], labels_by_id: dict[str, int]
) -> Generator[LabeledBlock]:
    """Yield `blocks` unchanged, adding the label of each row to `labels_by_id`."""
    with closing(blocks):
        for block, outputs in blocks:
            labels_by_id.update(zip(np.asarray(block.ids), outputs[LABEL], strict=True))
            yield block, outputs


def _monitor_drift(
    blocks: Generator[LabeledBlock], drift_monitor: drift.Drift
) -> Generator[LabeledBlock]:
    """Yield `blocks` unchanged, adding the outputs of each to `drift_monitor`."""
    with closing(blocks):
        for block, outputs in blocks:
            drift_monitor.add_outputs(outputs, outputs.get(POINTS), block.texts)
            yield block, outputs
