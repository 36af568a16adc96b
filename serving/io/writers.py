"""Write labels and their optional columns to a file or to standard output, block by block."""

import colorsys
import csv
import importlib
import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from serving._utils.types import StrPath
from serving.io.atomic_writes import check_suffix, is_file_name, write_atomically
from serving.io.label_format import DUPLICATE_COLUMN, FORMULA, ID_COLUMN, NAME_COLUMN
from serving.model.file_format import LABEL, NOVELTY, SCORE_OUTPUTS

type Columns = dict[str, NDArray]
"""One block of the output table: an array of shape (n_rows,) for each column name."""

type BlockWriter = Callable[[Columns], None]
type MapShape = tuple[int, ...] | None

LABEL_SUFFIXES = (".npy", ".csv", ".parquet", ".jsonl", ".png", ".h5ad")

_REQUIRED_MODULES = {".parquet": "pyarrow", ".png": "PIL", ".h5ad": "h5py"}
_BYTE_ORDER_MARK = "\ufeff"
_GOLDEN_RATIO_CONJUGATE = 0.618034
_UINT8_MAX = 2**8 - 1
_UINT16_MAX = 2**16 - 1


def write_labels(
    path: StrPath | None,
    labels: ArrayLike,
    *,
    map_shape: MapShape = None,
    input_path: StrPath | None = None,
    **columns: Any,
) -> None:
    """Write all `labels` as one block. See `open_label_writer` for the other arguments."""
    with open_label_writer(path, map_shape, input_path) as write_block:
        write_block(labels, **columns)


@contextmanager
def open_label_writer(
    path: StrPath | None, map_shape: MapShape = None, input_path: StrPath | None = None
) -> Iterator[Callable[..., None]]:
    """Open a label file, which replaces `path` atomically if the `with` block succeeds.

    Args:
        path: A file with one of `LABEL_SUFFIXES`, or None or "-" for standard output.
        map_shape: (height, width) if the rows are the pixels of a cube. A `.npy` file then has
            this shape, and a `.png` file requires it.
        input_path: The data file. An `.h5ad` output requires it, and is an annotated copy of it.

    Yields:
        `write_block(labels, scores=None, ids=None, levels=(), names=None, novelty=None,
        duplicate_of=None)`, to call for each block of rows. `scores` is the pair (confidence,
        outlier_score) and `levels` is a sequence of label arrays; every array has shape (n_rows,).
        Only CSV, Parquet and JSON Lines files store `ids`.
    """
    check_label_file(path, map_shape)
    with ExitStack() as stack:
        write_columns: BlockWriter = _print_columns
        if is_file_name(path) and Path(path).suffix.lower() == ".h5ad":
            write_columns = stack.enter_context(_open_h5ad_writer(path, input_path))
        elif is_file_name(path):
            temporary_path = stack.enter_context(write_atomically(path))
            open_writer = _WRITERS_BY_SUFFIX[temporary_path.suffix.lower()]
            write_columns = stack.enter_context(open_writer(temporary_path, map_shape))

        def write_block(*args: Any, **kwargs: Any) -> None:
            columns = _build_columns(*args, **kwargs)
            check_label_file(path, map_shape, columns)
            write_columns(columns)

        yield write_block


def check_label_file(
    path: StrPath | None, map_shape: MapShape, column_names: Collection[str] = ()
) -> None:
    """Check that the format of `path` can store the labels and the columns in `column_names`.

    Raises:
        ValueError: If it cannot.
        ModuleNotFoundError: If the library that writes the format is not installed.
    """
    if not is_file_name(path):
        return
    suffix = check_suffix(Path(path), LABEL_SUFFIXES)
    if suffix == ".png" and map_shape is None:
        raise ValueError("A .png map needs the pixels of a cube; write a .csv or .npy file.")
    if suffix == ".png" and set(column_names) - {ID_COLUMN, LABEL}:
        raise ValueError("A .png map can store only labels; write a .npy file.")
    if suffix == ".npy" and NAME_COLUMN in column_names:
        raise ValueError("A .npy file cannot store names; write a .csv, .parquet or .jsonl file.")
    if suffix == ".npy" and DUPLICATE_COLUMN in column_names:
        raise ValueError("A .npy file cannot store --duplicates; write a .csv or .parquet file.")
    if suffix in _REQUIRED_MODULES:
        importlib.import_module(_REQUIRED_MODULES[suffix])


def _build_columns(
    labels: ArrayLike,
    scores: Any = None,
    ids: Any = None,
    levels: Iterable[ArrayLike] = (),
    names: Any = None,
    novelty: Any = None,
    duplicate_of: Any = None,
) -> Columns:
    """Convert the arguments that are not None to typed columns, in output order."""
    columns: Columns = {}

    def add_column(name: str, values: Any, dtype: DTypeLike) -> None:
        if values is not None:
            columns[name] = np.asarray(values, dtype)

    add_column(ID_COLUMN, ids, object)
    add_column(LABEL, labels, np.int64)
    add_column(NAME_COLUMN, names, object)
    if scores is not None:
        for score_name, values in zip(SCORE_OUTPUTS[1:], scores, strict=True):
            add_column(score_name, values, np.float32)
    add_column(NOVELTY, novelty, np.float32)
    add_column(DUPLICATE_COLUMN, duplicate_of, object)
    for level_number, level_labels in enumerate(levels, 1):
        add_column(f"level_{level_number}", level_labels, np.int64)
    return columns


def _drop_ids(columns: Columns) -> Columns:
    return {name: values for name, values in columns.items() if name != ID_COLUMN}


def _format_cells(values: NDArray) -> Iterable[str]:
    """Format a column for delimited text; floats get six significant digits."""
    if values.dtype.kind == "i":
        return map(str, values.tolist())
    if values.dtype.kind == "f":
        return map("{:#.6g}".format, values.tolist())
    return map(_escape_formula, values.tolist())


def _format_rows(columns: Columns) -> Iterable[tuple[str, ...]]:
    """Format `columns` for delimited text, as one tuple of cells per row."""
    return zip(*map(_format_cells, columns.values()), strict=True)


def _escape_formula(value: object) -> str:
    """Return `value` as text, prefixed with an apostrophe if a spreadsheet would evaluate it."""
    text = "" if value is None else str(value)
    return f"'{text}" if FORMULA.match(text) else text


def _print_columns(columns: Columns) -> None:
    """Print tab-separated rows, with no header and no ids."""
    rows = _format_rows(_drop_ids(columns))
    if columns.keys() & {NAME_COLUMN, DUPLICATE_COLUMN}:  # Only these need the slower quoting.
        csv.writer(sys.stdout, delimiter="\t", lineterminator="\n").writerows(rows)
    else:
        print("\n".join(map("\t".join, rows)))


def _has_non_ascii_text(columns: Columns) -> bool:
    """Return whether any id or name contains a non-ASCII character."""
    text_columns = (columns[name] for name in (ID_COLUMN, NAME_COLUMN) if name in columns)
    return not all("".join(_format_cells(values)).isascii() for values in text_columns)


@contextmanager
def _open_csv_writer(path: Path, _map_shape: MapShape) -> Iterator[BlockWriter]:
    """Yield a function that appends a block to a UTF-8 CSV file with a header."""
    with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)

        def append_block(columns: Columns) -> None:
            if file.tell() == 0:
                if _has_non_ascii_text(columns):
                    file.write(_BYTE_ORDER_MARK)  # Excel detects UTF-8 only by this mark.
                writer.writerow(columns)
            writer.writerows(_format_rows(columns))

        yield append_block


def _format_json_values(values: NDArray) -> Iterable[str]:
    """Format a column as JSON literals; NaN and infinity become null."""
    if values.dtype.kind == "i":
        return map(str, values.tolist())
    if values.dtype.kind == "f":
        return np.where(np.isfinite(values), values.astype(str), "null").tolist()
    return map(json.dumps, values.tolist())


@contextmanager
def _open_jsonl_writer(path: Path, _map_shape: MapShape) -> Iterator[BlockWriter]:
    """Yield a function that appends a block to a JSON Lines file, one object per row."""
    with open(path, "w", encoding="utf-8", newline="") as file:

        def append_block(columns: Columns) -> None:
            # Filling a template is faster than serializing a dictionary for each row.
            template = "{" + ", ".join(f'"{name}": %s' for name in columns) + "}\n"
            rows = zip(*map(_format_json_values, columns.values()), strict=True)
            file.writelines(map(template.__mod__, rows))

        yield append_block


@contextmanager
def _open_parquet_writer(path: Path, _map_shape: MapShape) -> Iterator[BlockWriter]:
    """Yield a function that appends a block to a Parquet file; the first block sets the schema."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    writer = None
    with ExitStack() as stack:

        def append_block(columns: Columns) -> None:
            nonlocal writer
            table = pa.table(columns)
            if writer is None:
                # An id or name column that is all None in the first block has no inferred type.
                fields = [
                    field.with_type(pa.string()) if field.type == pa.null() else field
                    for field in table.schema
                ]
                writer = stack.enter_context(pq.ParquetWriter(path, pa.schema(fields)))
            writer.write_table(table.cast(writer.schema))

        yield append_block


@contextmanager
def _open_npy_writer(path: Path, map_shape: MapShape) -> Iterator[BlockWriter]:
    """Yield a function that appends a block to a `.npy` file, as records if it has more columns."""
    row_count = 0
    with open(path, "wb") as file:

        def append_block(columns: Columns) -> None:
            nonlocal row_count
            columns = _drop_ids(columns)
            block = columns[LABEL]
            if len(columns) > 1:
                fields = [(name, values.dtype) for name, values in columns.items()]
                block = np.rec.fromarrays(list(columns.values()), fields)
            row_count += len(block)
            # NumPy pads the header, so the first axis can grow without moving the data.
            header = np.lib.format.header_data_from_array_1_0(block)
            file.seek(0)
            np.lib.format.write_array_header_1_0(
                file, header | {"shape": map_shape or (row_count,)}
            )
            file.seek(0, os.SEEK_END)
            file.write(block.tobytes())

        yield append_block


@contextmanager
def _open_png_writer(path: Path, map_shape: Any) -> Iterator[BlockWriter]:
    """Yield a function that collects blocks; on exit, save them as a PNG label map.

    The value of a pixel is its label. The label -1 wraps around to the largest value of the
    pixel type, which is transparent.
    """
    from PIL import Image

    label_blocks = []

    def append_block(columns: Columns) -> None:
        max_label = columns[LABEL].max()
        if max_label >= _UINT16_MAX:
            raise ValueError(
                f"A .png map can store only labels below {_UINT16_MAX:,}; got {max_label:,}. "
                "Write a .npy file."
            )
        label_blocks.append(columns[LABEL].astype(np.int32))

    yield append_block
    label_map = np.concatenate(label_blocks).reshape(map_shape)
    if label_map.max() < _UINT8_MAX:
        image = Image.fromarray(label_map.astype(np.uint8))
        image.putpalette(_build_palette())
        image.save(path, "PNG", transparency=_UINT8_MAX)
    else:
        Image.fromarray(label_map.astype(np.uint16)).save(path, "PNG", transparency=_UINT16_MAX)


@contextmanager
def _open_h5ad_writer(path: StrPath, input_path: StrPath | None) -> Iterator[BlockWriter]:
    """Yield a function that collects blocks; on exit, add them to a copy of `input_path`."""
    from serving.io.anndata_output import check_h5ad_input, write_annotated_h5ad

    input_path = input_path or "-"
    check_h5ad_input(input_path)
    blocks: list[Columns] = []
    yield blocks.append
    columns = {}
    for name in _drop_ids(blocks[0]):
        values = np.concatenate([block[name] for block in blocks])
        if values.dtype.kind == "i":  # Scanpy expects cluster labels to be categorical.
            values = values.astype(str)
        columns[f"ssc_{name}"] = values
    write_annotated_h5ad(input_path, path, columns)


def _build_palette() -> list[int]:
    """Return 256 RGB colors as a flat list: a distinct one for each label, then black for -1."""
    palette = []
    for label in range(_UINT8_MAX):
        # Steps of the golden ratio spread any number of hues evenly.
        hue = label * _GOLDEN_RATIO_CONJUGATE % 1
        brightness = 1 - label % 3 / 5
        palette += [round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.75, brightness)]
    return [*palette, 0, 0, 0]


_WRITERS_BY_SUFFIX = {
    ".npy": _open_npy_writer,
    ".csv": _open_csv_writer,
    ".parquet": _open_parquet_writer,
    ".jsonl": _open_jsonl_writer,
    ".png": _open_png_writer,
}
