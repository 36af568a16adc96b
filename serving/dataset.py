"""The public functions that read data: whole for fitting, or in blocks for prediction."""

import math
import mmap
import os
import re
import warnings
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serving._utils import matrices
from serving._utils.formatting import format_list, format_shape
from serving._utils.types import StrPath
from serving.embedders.models import format_problem_counts
from serving.embedders.word_counts import convert_to_texts
from serving.io.arrays import arrange_points
from serving.io.blocks import Block, LabelData
from serving.io.featurizer import Featurizer
from serving.io.label_join import LabelJoin, is_present
from serving.io.loading import format_path, load_blocks, load_labels
from serving.io.options import ReadOptions
from serving.io.plan import ReadPlan, compute_block_rows
from serving.io.readers.formats import IMAGE_SUFFIX
from serving.io.stored_schema import align_features, create_read_plan
from serving.preprocessing import featurization
from serving.preprocessing.conversion import is_named_table
from serving.preprocessing.dataset import Dataset
from serving.preprocessing.images import convert_images_to_rows
from serving.preprocessing.no_data import mask_no_data
from serving.preprocessing.schema import Schema

_SAMPLE_TEXTS = 20
_INTEGER = re.compile(r"[-+]?\d+(\.0*)?")


def read(
    path: StrPath,
    *,
    mapped: bool = False,
    like: Schema | None = None,
    metadata_columns: Sequence[str] = (),
    **options: Any,
) -> Dataset:
    """Read a whole file or directory. The format is detected from the content.

    >>> data = read("faces.mat", variable="obj.X", orientation="columns")  # doctest: +SKIP

    Args:
        path: A file, a directory, or "-" for standard input.
        mapped: Whether to memory-map an uncompressed `.npy` or IDX file, which then must not
            change. By default the points are a copy.
        like: The schema of a previous model, whose columns and embedder are used again.
        metadata_columns: Columns to exclude from the features and return as `Dataset.metadata`.
        **options: The fields of `serving.io.options.ReadOptions`.

    Returns:
        A dataset whose points have shape (n_points, n_features).
    """
    plan = create_read_plan(ReadOptions(**options), like or Schema())
    plan = plan._replace(mapped=mapped, metadata_columns=_convert_to_names(metadata_columns))
    (dataset,) = _read_datasets(path, plan)
    return dataset


def stream(
    path: StrPath,
    schema: Schema,
    n_features: int,
    *,
    metadata_columns: Sequence[str] = (),
    **options: Any,
) -> Generator[Dataset]:
    """Read new data in blocks, prepared as a model's training data was.

    Args:
        path: A file, a directory, or "-" for standard input.
        schema: The model's schema.
        n_features: The model's input width.
        metadata_columns: As for `read`. A column that the model has as a feature stays one.
        **options: The fields of `serving.io.options.ReadOptions`. They override `schema`.

    Returns:
        A generator of datasets whose points have shape (n_block_points, n_features).
    """
    plan = create_read_plan(ReadOptions(**options), schema, n_features)
    if plan.features != schema.features:
        raise ValueError(f"The model was fitted on {schema.features} features; omit --features.")
    plan = plan._replace(metadata_columns=_convert_to_names(metadata_columns))
    return _read_datasets(path, plan._replace(streaming=True, mapped=True))


def convert_table(X: Any, metadata_columns: Sequence[str] = ()) -> Any:
    """Convert a table in memory that is not all numbers to a dataset, as `read` does for a file.

    Args:
        X: The input of a fit. A pandas, Arrow or polars table with column names, or a list of
            records, is converted if it has a column of another type than numbers.
        metadata_columns: As for `read`. Any such table is converted if these are given.

    Returns:
        A `Dataset`, or `X` itself if it is anything else.
    """
    metadata_columns = _convert_to_names(metadata_columns)
    if not is_named_table(X):
        return X
    from serving.io.memory_tables import load_memory_table

    block = load_memory_table(X, metadata_columns)
    if block is None:
        return X
    block = Featurizer(ReadPlan()).transform(block)
    return _create_dataset(block, ReadPlan(), block.n_points, "memory")


def embed(inputs: Iterable[Any], model: featurization.EmbedderSpec = None) -> Dataset:
    """Convert texts or photos in memory to a dataset. A model fitted on it accepts such inputs.

    >>> data = embed(sentences, "Xenova/all-MiniLM-L6-v2")  # doctest: +SKIP

    Args:
        inputs: Texts or images, as for `Embedder.embed`. The name of a pandas Series is stored as
            the text column.
        model: An `Embedder`, or the directory or hub name of one. None counts the words of texts.

    Returns:
        A dataset whose points have shape (len(inputs), n_features).
    """
    embedder = None if model is None else featurization.load_embedder(model)
    texts = None
    paths = None
    text_column = None
    if embedder is None or embedder.kind == "text":
        name = getattr(inputs, "name", None)
        if isinstance(name, str) and name:
            text_column = name
        texts = np.array(convert_to_texts(inputs), object)
        if texts.size and all(map(IMAGE_SUFFIX.search, texts[:_SAMPLE_TEXTS])):
            raise ValueError(
                "inputs holds names of image files, so serving.embed needs an embedder of images."
            )
        inputs = texts
    elif not isinstance(inputs, np.ndarray | str | os.PathLike) or np.ndim(inputs) == 1:
        inputs = list(inputs)
        if all(isinstance(item, str | os.PathLike) for item in inputs):
            paths = np.array(inputs, object)
    schema = featurization.fit_featurization(Schema(text_column=text_column), inputs, embedder)
    problem_counts: Counter[str] = Counter()
    rows = featurization.featurize_items(inputs, schema, embedder, problem_counts)
    block = Block(rows, ids=paths, schema=schema, texts=texts, paths=paths)
    block = block.add_notes(*format_problem_counts(problem_counts))
    return _create_dataset(block, ReadPlan(), block.n_points, "memory")


def read_labels(path: StrPath, **options: Any) -> NDArray:
    """Read a file of labels.

    Args:
        path: A file of any supported format, or a directory with a subdirectory per class.
        **options: As for `read`. `label_column` or `variable` selects among several.

    Returns:
        Labels of shape (n_points,), or (height, width) for a label map. `labelled` tells which of
        them are known.
    """
    return load_labels(path, create_read_plan(ReadOptions(**options), Schema())).labels


def labelled(truth: NDArray) -> NDArray[np.bool_]:
    """Return which true labels are known: all but NaN, the empty string, and 0 in a label map.

    Args:
        truth: Labels of shape (n_points,), or (height, width) for a label map.

    Returns:
        A mask of shape (truth.size,).
    """
    is_map = truth.ndim > 1 and truth.dtype.kind in matrices.NUMERIC_KINDS
    return (truth > 0 if is_map else is_present(truth)).ravel()


def read_known(path: StrPath, data: Dataset) -> NDArray[np.object_]:
    """Read a file of labels as the `known` argument of `fit`.

    Args:
        path: A label file, such as an edited, sorted or filtered output of `ssc fit`. It is
            joined by id if both sides have ids, and otherwise by position.
        data: The points.

    Returns:
        An object array of shape (n_points,): an int, a name, or None for -1 or an empty cell.
    """
    known = load_labels(path, ReadPlan(is_predictions=True))
    n_points = data.points.shape[0]
    if known.labels.ndim == 2 and known.labels.shape != data.map_shape:
        data_shape = format_shape(data.map_shape) if data.map_shape else "not a cube"
        raise ValueError(
            f"{path} is a map of {format_shape(known.labels.shape)}, but the data is {data_shape}."
        )
    has_label = is_present(known.labels)
    if known.ids is None and np.count_nonzero(has_label) == n_points:
        known = LabelData(known.labels[has_label])  # The blank lines are not points.
    join = LabelJoin(known, format_path(path), positional_fallback=False)
    labels = join.join_block(n_points, data.ids)
    if unmatched_ids := join.finish_join():
        warnings.warn(
            f"No point has these ids of {path}: {format_list(unmatched_ids)}.", stacklevel=2
        )
    unique_labels, inverse = _factorize_labels(labels)
    return unique_labels[inverse]


def read_paired_labels(
    predicted: StrPath, truth: StrPath, **options: Any
) -> tuple[NDArray, NDArray, str]:
    """Read predicted and true labels, and join them.

    Args:
        predicted: A label file written by `ssc fit` or `ssc predict`.
        truth: A file of true labels.
        **options: As for `read_labels`. They apply to `truth`.

    Returns:
        The predictions as integer codes and the true labels, both of shape (n_known,), for the
        points whose true label is known; and a sentence to append to any score.
    """
    predicted_data = load_labels(predicted, ReadPlan(is_predictions=True))
    truth_data = load_labels(truth, create_read_plan(ReadOptions(**options), Schema()))
    labels = predicted_data.labels
    true_labels = truth_data.labels
    if predicted_data.ids is not None and truth_data.ids is not None:
        join = LabelJoin(truth_data, format_path(truth))
        true_labels = join.join_block(labels.size, predicted_data.ids)
        join.finish_join()
    elif labels.size != true_labels.size == np.count_nonzero(is_present(labels)):
        labels = labels[is_present(labels)]  # The blank lines are not points.
    are_maps = labels.ndim == true_labels.ndim == 2
    if labels.size != true_labels.size or (are_maps and labels.shape != true_labels.shape):
        raise ValueError(
            f"{predicted} has {format_shape(labels.shape)} labels "
            f"but {truth} has {format_shape(true_labels.shape)}."
        )
    unique_labels, inverse = _factorize_labels(labels.ravel())
    code_by_label = {label: code for code, label in enumerate(unique_labels)} | {None: -1}
    codes = np.array([code_by_label[label] for label in unique_labels])[inverse]
    is_known = labelled(true_labels)
    return codes[is_known], true_labels.ravel()[is_known], truth_data.truth_note


def _convert_to_names(columns: Sequence[str]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)


def _factorize_labels(labels: NDArray) -> tuple[NDArray[np.object_], NDArray]:
    """Return the distinct labels as ints, names or None, and each label's index among them."""
    uniques, inverse = np.unique(labels, return_inverse=True)
    parsed = np.full(len(uniques), None, object)
    for index in np.flatnonzero(is_present(uniques)):
        parsed[index] = _parse_label(uniques[index])
    return parsed, inverse


def _parse_label(label: Any) -> int | str | None:
    """Convert a label to an int if it spells one, or else to a name. -1 becomes None."""
    if isinstance(label, str):
        if not _INTEGER.fullmatch(label):
            return str(label)
        label = int(label.partition(".")[0])
    return None if label == -1 else int(label)


def _read_datasets(path: StrPath, plan: ReadPlan) -> Generator[Dataset]:
    """Run each block of a file through every step of reading."""
    options = plan.options
    truth = None
    join = None
    if options.truth:
        truth = load_labels(options.truth, ReadPlan(ReadOptions(label_column=options.truth_column)))
        join = LabelJoin(truth, format_path(options.truth))
    featurizer = Featurizer(plan)
    n_points_read = 0
    with closing(load_blocks(path, plan)) as loaded_blocks:
        for loaded in loaded_blocks:
            if plan.metadata_columns and loaded.metadata is None:
                raise ValueError(
                    f"{format_path(path)}: There is no column {plan.metadata_columns[0]!r}; "
                    "this format has no metadata columns."
                )
            if truth:
                # Labels that join by position also reveal the orientation of a whole array.
                is_positional = not plan.streaming and (truth.ids is None or loaded.ids is None)
                labels = truth.labels if is_positional else None
                loaded = loaded._replace(labels=labels, truth_note=truth.truth_note)
            for block in _prepare_blocks(loaded, plan):
                if join:  # Join first, so that a mismatch is reported before the slow embedding.
                    block = block._replace(labels=join.join_block(block.n_points, block.ids))
                block = featurizer.transform(_mask_no_data(block, plan))
                n_points_read += block.n_points
                yield _create_dataset(block, plan, n_points_read, path)
    if not n_points_read:
        raise ValueError(f"{format_path(path)} holds no points.")
    if join:
        join.finish_join()


def _prepare_blocks(block: Block, plan: ReadPlan) -> Iterator[Block]:
    """Arrange and align a loaded array, and yield it in parts of bounded size if streaming."""
    if block.values is None:  # Texts and image paths are already in blocks.
        yield block
        return
    block = arrange_points(block, plan)
    if block.values.ndim == 2:
        block = align_features(block, plan)
    if not plan.streaming:
        yield block
        return
    if matrices.is_sparse(block.values):
        width = block.values.nnz // max(block.n_points, 1)
    else:
        width = max(plan.n_features or 0, math.prod(block.values.shape[1:]))
    block_rows = compute_block_rows(width)
    for start in range(0, block.n_points, block_rows):
        yield block.slice_rows(slice(start, start + block_rows))
        _release_pages(block.values)


def _release_pages(values: Any) -> None:
    """Release the pages read from a memory-mapped array, which otherwise count as resident."""
    while isinstance(values, np.ndarray):
        values = values.base
    if isinstance(values, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        values.madvise(mmap.MADV_DONTNEED)


def _mask_no_data(block: Block, plan: ReadPlan) -> Block:
    """Replace `plan.no_data` by NaN, and record that value in the schema."""
    no_data = plan.no_data
    if no_data is None or math.isnan(no_data) or block.values is None:
        return block
    if not matrices.is_sparse(block.values):
        block = block._replace(values=mask_no_data(block.values, no_data))
    elif plan.options.no_data:
        raise ValueError("In a sparse matrix, a row without data is all zeros; omit --no-data.")
    return block.update_schema(no_data=no_data)


def _create_dataset(block: Block, plan: ReadPlan, n_points_read: int, path: StrPath) -> Dataset:
    """Flatten any images of `block` to rows, and write the summary of all points read so far."""
    points = block.values
    schema = block.schema
    notes = list(block.notes)
    if points.ndim > 2:
        image_shape = format_shape(schema.image_shape or points.shape[1:])
        notes.insert(0, f"{schema.features} features of {image_shape} images")
        points = convert_images_to_rows(points, schema)
    if plan.options.truth:
        notes.append(f"true labels from {plan.options.truth}")
    is_known = None
    if block.labels is not None:
        is_known = labelled(block.labels.reshape(1, -1) if block.map_shape else block.labels)
        if not plan.streaming and not is_known.all():
            notes.append(f"{np.count_nonzero(~is_known):,} points have no true label")
    size = f"{n_points_read:,} points x {points.shape[1]:,} features"
    if matrices.is_sparse(points):
        size += " (sparse)"
    return Dataset(
        points=points,
        labels=block.labels,
        labelled=is_known,
        ids=block.ids,
        schema=schema,
        map_shape=block.map_shape,
        trajectories=schema.layout == "trajectories",
        summary="; ".join([f"Read {size} from {format_path(path)}", *notes]) + ".",
        truth_note=block.truth_note,
        texts=block.texts,
        paths=block.paths,
        metadata=block.metadata,
        ignored_columns=block.ignored_columns,
        raw_columns=block.raw_columns,
    )
