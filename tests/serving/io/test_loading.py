import gzip
import io
import pickle
import struct

import numpy as np
import pytest
from scipy.io import savemat

from serving import read, read_labels
from serving._utils import limits
from tests.helpers.tiny_model import make_points
from tests.serving.io.array_samples import X, Y, create_zip, parametrize_containers


def encode_npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def create_huge_header():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 1000)}
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


INVALID_FILES = {
    "empty": b"",
    "pickled Python objects": encode_npy(np.array([[{}]])),
    "pickled Python": create_zip("X.npy", encode_npy(np.array([[{}] * 2] * 2))),
    "Python pickle": pickle.dumps(X),
    "truncated": encode_npy(X)[:-1],
    "corrupt or truncated": gzip.compress(encode_npy(X))[:-20],
    "need 7.3 TiB": create_huge_header(),
    "header declares 1000000000 x 1000": create_zip("X.npy", create_huge_header()),
    "header declares 4000000000 x 28": struct.pack(">3I", 0x802, 4 * 10**9, 28),
    "999,999,999 columns": b"1 999999999:1\n",
    "real numbers": encode_npy(X * 1j),
    r"shape \(0, 5\)": encode_npy(X[:0]),
    "one list of 12": encode_npy(Y),
}


@parametrize_containers
def test_load_blocks_names_truncated_file(save, tmp_path):
    save("data", {"X": make_points(200, 5)})
    (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[:-900])
    with pytest.raises(ValueError, match=r"^data: "):
        read("data")


@pytest.mark.parametrize("message", INVALID_FILES)
def test_load_blocks_rejects_invalid_files(message, tmp_path):
    (tmp_path / "x").write_bytes(INVALID_FILES[message])
    with pytest.raises(ValueError, match=message):
        read("x")


def test_load_blocks_rejects_decompression_bombs(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "COMPRESSION_EXEMPT_BYTES", 2**20)
    zeros = np.zeros((2000, 2000), np.uint8)
    (tmp_path / "x.gz").write_bytes(gzip.compress(encode_npy(zeros)))
    np.savez_compressed("x.npz", zeros)
    savemat("x.mat", {"X": zeros}, do_compression=True)
    for name in ("x.gz", "x.npz", "x.mat"):
        with pytest.raises(ValueError, match="500 times the size"):
            read(name)


def test_read_rejects_inapplicable_options():
    np.save("x.npy", X)
    np.save("y.npy", Y[:7])
    with pytest.raises(ValueError, match="--label-column does not apply"):
        read("x.npy", label_column="3")
    with pytest.raises(ValueError, match="7 true labels for 12 points"):
        read("x.npy", truth="y.npy")
    with pytest.raises(ValueError, match="orientation must be"):
        read("x.npy", orientation="cols")


def test_read_labels_rejects_infinity():
    np.save("y.npy", [1, np.inf])
    with pytest.raises(ValueError, match="integers or names as labels"):
        read_labels("y.npy")
