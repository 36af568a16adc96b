"""Parse Matrix Market's `.mtx`, and the barcode and gene files that 10x Genomics adds to it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from scipy.io import mminfo, mmread

from serving._utils.formatting import format_list
from serving._utils.limits import check_size
from serving.io.readers.decompression import open_uncompressed
from serving.io.readers.formats import TENX_MATRIX_NAME

_BANNER_SEARCH_BYTES = 64
_CHUNK_BYTES = 2**18


def read_mtx(path: str) -> Any:
    """Return the dense or sparse matrix of a file, which may be compressed."""
    with open_uncompressed(path) as (plain_path, _), _open_normalized(plain_path) as source_path:
        n_rows, n_columns, n_entries, *_ = mminfo(source_path)
        n_bytes = 16 * n_entries + 8 * max(n_rows, n_columns)
        check_size("The matrix", n_bytes, os.path.getsize(source_path))
        if not n_rows * n_columns:
            raise ValueError(f"Expected a matrix of points; got {n_rows} x {n_columns} values.")
        return mmread(source_path, spmatrix=False)


def find_matrix_file(directory: str) -> str:
    """Return the path of the only matrix in a 10x directory."""
    names = sorted(filter(TENX_MATRIX_NAME.fullmatch, os.listdir(directory)))
    if len(names) > 1:
        raise ValueError(
            f"The directory contains several matrices; give the path of one: {format_list(names)}."
        )
    return os.path.join(directory, names[0])


def read_annotations(matrix_path: str) -> tuple[list[str], list[str], list[str]]:
    """Return the barcodes, feature names and feature types of a matrix. Each may be empty."""
    match = TENX_MATRIX_NAME.fullmatch(matrix_path)
    if match is None:
        return [], [], []
    prefix = match[1]
    barcodes = [row[0] for row in _read_tsv(f"{prefix}barcodes")]
    # A feature's row is its id, optionally followed by its symbol and then its type.
    rows = _read_tsv(f"{prefix}features") or _read_tsv(f"{prefix}genes")
    names = [row[1] if len(row) > 1 and row[1] else row[0] for row in rows]
    types = [row[2] for row in rows] if all(len(row) > 2 for row in rows) else []
    return barcodes, names, types


@contextmanager
def _open_normalized(path: str) -> Iterator[str]:
    """Yield `path`, or a copy that starts at the banner and ends with a newline.

    SciPy's parser crashes the process on a line truncated by a NUL byte or the end of the file.
    """
    with open(path, "rb") as file:
        start = max(file.read(_BANNER_SEARCH_BYTES).find(b"%"), 0)
        file.seek(0)
        last_chunk = b""
        while chunk := file.read(_CHUNK_BYTES):
            if b"\0" in chunk:
                raise ValueError("A Matrix Market file must be ASCII or UTF-8; got a NUL byte.")
            last_chunk = chunk
        if start == 0 and last_chunk.endswith(b"\n"):
            yield path
            return
        with TemporaryDirectory() as directory:
            copy_path = os.path.join(directory, "matrix.mtx")
            with open(copy_path, "wb") as copy:
                file.seek(start)
                shutil.copyfileobj(file, copy)
                copy.write(b"\n")
            yield copy_path


def _read_tsv(stem: str) -> list[list[str]]:
    """Return the rows of `stem`.tsv or `stem`.tsv.gz, or no rows if neither exists."""
    for path in (f"{stem}.tsv", f"{stem}.tsv.gz"):
        if os.path.isfile(path):
            with (
                open_uncompressed(path) as (uncompressed_path, _),
                open(uncompressed_path, encoding="utf-8-sig") as file,
            ):
                return [list(map(str.strip, line.split("\t"))) for line in file if line.strip()]
    return []
