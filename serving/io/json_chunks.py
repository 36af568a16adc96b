"""Decode a large JSON list in chunks, after counting its items without parsing them.

A parser holds the GIL, and its objects can take 30 times the size of their text. Chunks bound both
the memory and the time for which other threads are blocked.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import simdjson
from numpy.typing import NDArray
from pydantic_core import from_json

_CHUNK_BYTES = 2**18
_MAX_CHUNK_TOKENS = 2**22
_LIST_START = re.compile(rb'\s*(?P<wrapper>\{\s*"points"\s*:\s*)?\[')
_NUMBER_ROW_START = re.compile(rb"\s*\[\s*[-\d]")
_ROW_SEPARATOR = re.compile(rb"\]\s*,")
_TOKEN_BYTES = np.isin(np.arange(256), list(b'[]{},"'))
_DEPTH_CHANGES = np.isin(np.arange(256), list(b"[{")) * 1 - np.isin(np.arange(256), list(b"]}"))


class RequestTooLargeError(ValueError):
    """A request exceeds one of the server's limits."""


def decode_json_chunks(body: bytes, max_items: int, as_array: bool = False) -> Iterator[Any]:
    """Yield consecutive parts of the list in `body`, or else the whole document once.

    Args:
        body: JSON in UTF-8. The list is the document, or the value of its only key, "points".
        max_items: The maximum length of a list that is larger than a chunk.
        as_array: Whether to yield rows of numbers, all of one length, as a float64 matrix.

    Raises:
        RequestTooLargeError: The list is too long, or one item of it has too many values.
        ValueError: The JSON is invalid.
    """
    body = body.removeprefix(codecs.BOM_UTF8)
    boundaries = _find_chunk_boundaries(body, max_items) if len(body) > _CHUNK_BYTES else None
    if boundaries is None:
        yield _decode_json(body, as_array)
        return
    n_items = 0
    for start, end in pairwise(boundaries):
        location = f" in the items after byte {start:,}"
        text = b"".join([b"[", memoryview(body)[start + 1 : end], b"]"])
        items = _decode_json(text, as_array, location)
        n_items += len(items)
        _check_item_count(n_items, max_items)
        if not len(items) and len(boundaries) > 2:
            raise ValueError(
                f"The body is not valid JSON: it has an extra comma at byte {start:,}."
            )
        yield items


def _decode_json(text: bytes, as_array: bool, location: str = "") -> Any:
    """Decode one document, unless it has too many values."""
    if len(text) > _MAX_CHUNK_TOKENS:
        n_tokens = 0
        for _, tokens in _iter_tokens(text, 0, len(text)):
            n_tokens += len(tokens)
            if n_tokens > _MAX_CHUNK_TOKENS:
                raise RequestTooLargeError(
                    f"One JSON item has over {_MAX_CHUNK_TOKENS:,} values and brackets. "
                    'Send a list of rows, with no other key than "points", or a .npy file.'
                )
    if as_array and (matrix := _decode_matrix(text)) is not None:
        return matrix
    try:
        return msgspec.json.decode(text)
    except ValueError, RecursionError:
        pass
    try:
        return from_json(text)  # Slower, but accepts the NaN that Python's json module writes.
    except ValueError as error:
        raise ValueError(f"The body is neither JSON nor a .npy file: {error}{location}.") from error


def _decode_matrix(text: bytes) -> NDArray | None:
    """Decode rows of numbers without a Python object for each; None for any other document."""
    match = _LIST_START.match(text)
    if match is None or not _NUMBER_ROW_START.match(text, match.end()):
        return None
    try:
        document: Any = simdjson.Parser().parse(text)
        (rows,) = map(document.get, document) if match["wrapper"] else [document]
        (width,) = set(map(len, rows))
        values = np.frombuffer(rows.as_buffer(of_type="d"))
    except TypeError, ValueError:
        return None
    # `as_buffer` also flattens deeper lists.
    is_flat = _count_byte(text, b"[") == len(rows) + 1
    return values.reshape(len(rows), width) if is_flat else None


def _count_byte(text: bytes | memoryview, byte: bytes) -> int:
    """Count the occurrences of `byte`, ten times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(byte)))


def _find_chunk_boundaries(body: bytes, max_items: int) -> list[int] | None:
    """Return the offsets of the list's brackets and of some commas between its items.

    Return None if `body` has neither form that `decode_json_chunks` describes.
    """
    match = _LIST_START.match(body)
    end = body.rfind(b"]")
    if match is None or body[end + 1 :].strip() != (b"}" if match["wrapper"] else b""):
        return None
    start = match.end()
    has_strings = body.find(b'"', start) >= 0
    commas = None
    if _NUMBER_ROW_START.match(body, start) and not has_strings:
        commas = _find_row_separators(body, start, end, max_items)
    if commas is None:
        commas = _find_item_separators(body, start, end, max_items)
    return None if commas is None else [start - 1, *commas, end]


def _find_row_separators(body: bytes, start: int, end: int, max_items: int) -> list[int] | None:
    """Return the offset of about one comma per chunk, in a list without strings.

    Return None if such a comma is inside an item, or if the list may have too many rows.
    """
    commas = []
    n_lists = 0
    while start < end:
        match = _ROW_SEPARATOR.search(body, start + _CHUNK_BYTES, end)
        stop = match.end() if match else end
        chunk = memoryview(body)[start:stop]
        n_opened = _count_byte(chunk, b"[")
        n_lists += n_opened
        if n_opened != _count_byte(chunk, b"]") or n_lists > max_items:
            return None
        if match:
            commas.append(stop - 1)
        start = stop
    return commas


def _find_item_separators(body: bytes, start: int, end: int, max_items: int) -> list[int] | None:
    """Return the offset of about one comma per chunk; None if the list closes before `end`."""
    commas = []
    n_items = 1
    depth = 0
    for offsets, tokens in _iter_tokens(body, start, end):
        depths = depth + np.cumsum(_DEPTH_CHANGES[tokens])
        if depths.min() < 0:
            return None
        depth = depths[-1]
        separators = offsets[(tokens == ord(",")) & (depths == 0)]
        n_items += len(separators)
        _check_item_count(n_items, max_items)
        commas += separators[-1:].tolist()
    return commas


def _iter_tokens(body: bytes, start: int, end: int) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield the offsets and bytes of the brackets and commas outside strings, chunk by chunk."""
    is_in_string = False
    while start < end:
        chunk = body[start : min(start + _CHUNK_BYTES, end)]
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        values = np.frombuffer(chunk, np.uint8)
        indices = np.flatnonzero(_TOKEN_BYTES.take(values))
        is_quote = values[indices] == ord('"')
        is_quoted = np.logical_xor.accumulate(is_quote) ^ is_in_string
        is_in_string = is_quoted[-1] if len(indices) else is_in_string
        indices = indices[~is_quoted & ~is_quote]
        if len(indices):
            yield start + indices, values[indices]
        # A final backslash escapes the first byte of the next chunk, which is skipped.
        start += len(chunk) + chunk.endswith(b"\\")


def _check_item_count(n_items: int, max_items: int) -> None:
    if n_items > max_items:
        raise RequestTooLargeError(f"The request has over {max_items:,} rows. Send fewer.")
