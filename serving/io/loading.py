"""Detect a file's format and run its loader, which is imported only then."""

import importlib
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import numpy as np

from serving._utils.formatting import format_shape
from serving._utils.types import StrPath
from serving.io.blocks import Block, LabelData, Loader
from serving.io.plan import ReadPlan
from serving.io.readers import formats
from serving.io.readers.decompression import open_uncompressed

_FORMATS_BY_MODULE = {
    "array_loaders": ("npy", "idx", "libsvm", "npz", "matlab", "matlab_hdf5", "hdf5"),
    "image_loaders": ("images",),
    "raster_loaders": ("envi", "netcdf"),
    "single_cell_loaders": ("mtx",),
    "table_loaders": ("delimited", "arff", "xlsx", "parquet", "jsonl"),
}
_FORMAT_SPECIFIC_OPTIONS = (
    *("variable", "id_column", "label_column", "text_column", "ignore_columns"),
    *("header", "delimiter", "decimal", "encoding", "first_index"),
)


def format_path(path: StrPath) -> str:
    """Return the name that messages use for `path`, where "-" is standard input."""
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def load_blocks(path: StrPath, plan: ReadPlan) -> Generator[Block]:
    """Yield the points of a file as it stores them: one block, or several if `plan.streaming`."""
    path = os.fspath(path)
    with _open_loader(path) as (loader, uncompressed_path):
        for name in _FORMAT_SPECIFIC_OPTIONS:
            if getattr(plan.options, name) not in (None, ()) and name not in loader.options:
                raise ValueError(f"--{name.replace('_', '-')} does not apply to this format.")
        yield from loader.load_points(uncompressed_path, plan._replace(original_path=path))


def load_labels(path: StrPath, plan: ReadPlan) -> LabelData:
    """Load a label file. The labels have shape (n,), or (height, width) for a label map."""
    path = os.fspath(path)
    with _open_loader(path) as (loader, uncompressed_path):
        data = loader.load_labels(uncompressed_path, plan._replace(original_path=path))
        labels = data.labels
        if labels.size == max(labels.shape, default=1):
            labels = labels.ravel()
        has_non_integers = labels.dtype.kind == "f" and (
            np.isinf(labels).any() or (labels % 1 > 0).any()
        )
        if labels.ndim > 2 or not labels.size or has_non_integers:
            raise ValueError(
                "Expected a list or a map of integers or names as labels; "
                f"got {format_shape(labels.shape)} values of type {labels.dtype}."
            )
        return data._replace(labels=labels)


def _import_loader(format_name: str) -> Loader:
    module_name = next(name for name, names in _FORMATS_BY_MODULE.items() if format_name in names)
    return importlib.import_module(f"serving.io.{module_name}").LOADERS[format_name]


@contextmanager
def _open_loader(path: str) -> Iterator[tuple[Loader, str]]:
    """Yield the loader for `path`, and the path of its uncompressed content.

    Parsers raise exceptions of any type on a corrupt file. Each becomes a ValueError that names
    the file.
    """
    try:
        with open_uncompressed(formats.find_envi_header(path) or path) as (uncompressed_path, head):
            format_name = formats.detect_format(uncompressed_path, head, path)
            yield _import_loader(format_name), uncompressed_path
    except Exception as error:
        if isinstance(error, MemoryError | ImportError) or getattr(error, "filename", None):
            raise
        cause = "" if isinstance(error, ValueError) else "The file is corrupt or truncated: "
        advice = "; name its encoding with --encoding." if isinstance(error, UnicodeError) else ""
        raise ValueError(f"{format_path(path)}: {cause}{error}{advice}") from error
