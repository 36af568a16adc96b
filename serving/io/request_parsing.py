"""Parsing of an HTTP request body, in JSON or `.npy` format."""

import io
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serving._utils.matrices import NUMERIC_KINDS, find_columns
from serving.embedders.word_counts import convert_to_texts
from serving.io.json_chunks import decode_json_chunks
from serving.io.readers.npy import read_npy_header
from serving.preprocessing.conversion import convert_to_rows
from serving.preprocessing.schema import Schema

MAX_ROWS = 1_000_000


def parse_request_body(body: bytes, schema: Schema, max_items: int = MAX_ROWS) -> NDArray:
    """Parse the points in a request body, whose format is detected from its first bytes.

    A string is a text, and only for a model of text. It is never opened as a path.

    Args:
        body: A `.npy` file, or JSON rows, images, records or texts, optionally under "points".
        schema: The model's schema. The keys of records are matched to its column names.
        max_items: The maximum length of a large JSON list, which is checked before parsing.

    Returns:
        A numeric array in the shape that was sent, or an object array of texts, shape (n_texts,).
    """
    if body.startswith(np.lib.format.MAGIC_PREFIX):
        return _parse_npy(body)
    contents = decode_json_chunks(body, max_items, as_array=not schema.categories)
    chunks = [_convert_json(content, schema) for content in contents]
    if len({(chunk.shape[1:], chunk.dtype) for chunk in chunks}) > 1:
        raise ValueError("Expected rows of one kind and length; the rows differ in length or kind.")
    return np.concatenate(chunks)


def _convert_json(content: Any, schema: Schema) -> NDArray:
    """Convert a decoded document, or a part of its list of points, to an array."""
    if isinstance(content, np.ndarray):
        return content
    if isinstance(content, dict):
        is_wrapped = isinstance(content.get("points"), list)
        content = content["points"] if is_wrapped else [content]
    if schema.input_modality == "text":
        texts = _extract_texts(content, schema.text_column)
        if texts is not None:
            return np.array(convert_to_texts(texts), object)
    if not isinstance(content, list):
        raise ValueError(
            'Expected a list of rows or of records, optionally under "points"; '
            f"got a value of type {type(content).__name__}."
        )
    if content and schema.categories:
        return convert_to_rows(content, schema, len(schema.columns or ()))
    if content and isinstance(content[0], dict):
        content = _convert_records_to_rows(content, schema.columns)
    try:
        return np.array(content, np.float64)  # None becomes NaN.
    except (TypeError, ValueError, OverflowError) as error:
        cause = "rows differ in length" if "sequence" in str(error) else error
        raise ValueError(f"Expected rows of numbers, all of one length: {cause}.") from error


def _extract_texts(content: Any, text_column: str | None) -> list[Any] | None:
    """Return the texts in parsed JSON, or None if it does not contain texts."""
    if isinstance(content, str):
        return [content]
    if not isinstance(content, list) or not content:
        return None
    if text_column and isinstance(content[0], dict):
        return [text for (text,) in _convert_records_to_rows(content, [text_column])]
    return content if all(isinstance(item, str | None) for item in content) else None


def _convert_records_to_rows(records: list[Any], columns: Sequence[str] | None) -> list[list[Any]]:
    """Return the values of each record in the order of `columns`."""
    if columns is None:
        raise ValueError('This model has no column names; send rows, as {"points": [[...], ...]}.')
    if not all(isinstance(record, dict) for record in records):
        raise ValueError("Expected either rows or records; got a mixture.")

    @cache
    def select_keys(keys: tuple[str, ...]) -> list[str]:
        return [keys[index] for index in find_columns(keys, columns)]

    return [list(map(record.get, select_keys(tuple(record)))) for record in records]


def _parse_npy(body: bytes) -> NDArray:
    """Return a view of the array in `body`; `np.load` would allocate any size that it declares."""
    file = io.BytesIO(body)
    try:
        shape, is_fortran_order, dtype = read_npy_header(file)
    except Exception as error:  # NumPy's header parser raises many exception types.
        raise ValueError(f"The .npy header cannot be read: {error}") from error
    if dtype.kind not in NUMERIC_KINDS:
        raise ValueError(f"Expected real numbers; got values of type {dtype}.")
    expected_bytes = math.prod(shape) * dtype.itemsize
    actual_bytes = len(body) - file.tell()
    if actual_bytes != expected_bytes:
        raise ValueError(
            f"The .npy header declares {expected_bytes:,} bytes of data; got {actual_bytes:,}."
        )
    values = np.frombuffer(body, dtype, offset=file.tell())
    return values.reshape(shape, order="F" if is_fortran_order else "C")
