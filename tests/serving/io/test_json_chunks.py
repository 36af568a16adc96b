import json
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from serving.io import json_chunks
from serving.io.json_chunks import RequestTooLargeError, decode_json_chunks

TEXTS = st.text('[]{},"\\aé')
ITEMS = st.recursive(
    st.none() | st.integers(-9, 9) | TEXTS,
    lambda items: st.lists(items, max_size=3) | st.dictionaries(TEXTS, items, max_size=2),
    max_leaves=5,
)
ROWS = st.lists(st.floats(allow_nan=False), min_size=1, max_size=3)


def decode_in_small_chunks(text, chunk_bytes, max_items=100, as_array=False):
    with patch.object(json_chunks, "_CHUNK_BYTES", chunk_bytes):
        return list(decode_json_chunks(text.encode(), max_items, as_array))


@settings(max_examples=100)
@example([[0], None], 1, False)
@example([[0], [[1], [2]]], 1, False)
@given(st.lists(ITEMS, min_size=2) | st.lists(ROWS, min_size=2), st.integers(1, 4), st.booleans())
def test_decode_json_chunks_matches_json_and_counts_items(items, chunk_bytes, is_wrapped):
    text = json.dumps({"points": items} if is_wrapped else items)
    chunks = decode_in_small_chunks(text, chunk_bytes, len(items))
    assert [item for chunk in chunks for item in chunk] == items
    with pytest.raises(RequestTooLargeError):
        decode_in_small_chunks(text, chunk_bytes, len(items) - 1)


@settings(max_examples=200)
@given(st.lists(st.sampled_from(["[", "]", ",", "1", "[1]", '"a"', '"', "\\"])), st.integers(1, 6))
def test_decode_json_chunks_accepts_only_valid_json(tokens, chunk_bytes):
    text = f"[{''.join(tokens)}]"
    items = None
    with suppress(ValueError):
        items = [item for chunk in decode_in_small_chunks(text, chunk_bytes) for item in chunk]
    expected = None
    with suppress(ValueError):
        expected = json.loads(text)
    assert items == expected


@pytest.mark.parametrize("chunk_bytes", [1, 100, 10_000])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_decode_json_chunks_yields_number_rows_as_exact_matrix(chunk_bytes, is_wrapped):
    rows = [[0, -(2**40), 1e-300], *np.random.default_rng(0).standard_normal((9, 3)).tolist()]
    text = json.dumps({"points": rows} if is_wrapped else rows)
    chunks = decode_in_small_chunks(text, chunk_bytes, as_array=True)
    assert {type(chunk) for chunk in chunks} == {np.ndarray}
    assert_array_equal(np.concatenate(chunks), rows)


@pytest.mark.parametrize(
    "document",
    [
        [[1, 2, 3], [4]],
        [[1, [2]], [3, 4]],
        [[1, 2], [[], [3, 4]]],
        [[1, 2], 3],
        [[1, 2], "ab"],
        [[1, None]],
        [[1, True]],
        [[1, float("inf")]],
        [[1, 10**30]],
        {"points": [[1, 2]], "id": 3},
    ],
)
def test_decode_json_chunks_yields_no_matrix_for_other_documents(document):
    (chunk,) = decode_in_small_chunks(json.dumps(document), 1000, as_array=True)
    assert type(chunk) is type(document)
    assert chunk == document


def test_decode_json_chunks_rejects_trailing_comma():
    with pytest.raises(ValueError, match="extra comma"):
        decode_in_small_chunks("[[1], [2],]", 1)


def test_decode_json_chunks_yields_object_with_other_keys_once():
    document = {"points": [[1], [2]], "ids": [3, 4]}
    assert decode_in_small_chunks(json.dumps(document), 2) == [document]


@pytest.mark.parametrize("template", [b"[%s[]]", b"[[%s[]]]", b'{"a": [%s[]]}', b"[[1],%s[]]"])
def test_decode_json_chunks_rejects_large_body_before_parsing(template):
    body = template % (b"[]," * 2_000_000)
    with patch.object(json_chunks, "msgspec", None), pytest.raises(RequestTooLargeError):
        next(decode_json_chunks(body, 1000))
