"""Time each feature of the API and the CLI, on small and large, dense and sparse data."""

import copy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

import export
from benchmarks.harness import print_table, time_call
from serving import Clusterer
from ssc_keras import SubspaceClustering, find_duplicates

N_CLASSES = 12
N_KNOWN_PER_CLASS = 3
MISSING_FRACTION = 0.3


def make_embeddings(n_rows: int, n_classes: int = N_CLASSES) -> NDArray:
    """Generate noisy rows of 384 features; row i is near subspace i % `n_classes`, of rank 20."""
    rng = np.random.default_rng(0)
    bases = rng.standard_normal((n_classes, 20, 384))
    points = rng.standard_normal((n_rows, 384), np.float32)
    for label, basis in enumerate(bases):
        members = points[label::n_classes]
        coefficients = rng.standard_normal((len(members), 20)) * np.geomspace(1, 0.05, 20)
        members += basis[0] + coefficients @ basis
    return points


def mask_random_entries(points: NDArray) -> NDArray:
    """Return a copy of `points` in which `MISSING_FRACTION` of the entries are NaN."""
    is_missing = np.random.default_rng(0).random(points.shape) < MISSING_FRACTION
    return np.where(is_missing, np.float32(np.nan), points)


def make_word_counts(n_rows: int) -> sp.csr_array:
    """Generate texts of 40 words, 13 specific to the class; 12,000 words hashed to 2^20 columns."""
    rng = np.random.default_rng(0)
    n_columns = 2**20
    words = (6000 ** rng.random((n_rows, 40))).astype(int)
    labels = np.arange(n_rows) % N_CLASSES
    words[:, :13] = 6000 + 500 * labels[:, None] + words[:, :13] % 500
    row_indices = np.repeat(range(n_rows), 40)
    column_indices = rng.permutation(n_columns)[words.ravel()]
    values = np.ones(words.size, np.float32)
    return sp.csr_array((values, (row_indices, column_indices)), (n_rows, n_columns))


def time_api_calls(points: Any, directory: Path) -> dict[str, float]:
    """Return the seconds of each API call. Later calls use the files that earlier ones write."""
    indices = np.arange(points.shape[0])
    known = np.where(indices < N_KNOWN_PER_CLASS * N_CLASSES, indices % N_CLASSES, -1)
    create_model = partial(SubspaceClustering, random_state=0)
    fit_seconds, model = time_call(lambda: create_model().fit(points))
    onnx_path = directory / "model.onnx"
    keras_path = directory / "model.keras"
    calls: dict[str, Callable[[], Any]] = {
        "`fit`, count given": lambda: create_model(N_CLASSES).fit(points),
        "`fit`, 3 known a class": lambda: create_model().fit(points, known=known),
        "`fit`, `previous`": lambda: create_model().fit(points, previous=model),
        "`fit`, 3 batches": lambda: create_model().fit(points, batch=indices // N_CLASSES % 3),
        "`find_duplicates`": lambda: find_duplicates(points),
        "`select_level`": lambda: copy.copy(model).select_level(3),
        "`partial_fit`, 500 rows": lambda: copy.copy(model).partial_fit(points[:500]),
        "`split`": lambda: copy.copy(model).split(points, 0),
        "`predict`": lambda: model.predict(points),
        "`describe`": lambda: model.describe(points),
        "`save`": lambda: model.save(keras_path),
        "`load`": lambda: SubspaceClustering.load(keras_path),
        "`merge`": lambda: model.merge([0, 1]),
        "`to_onnx`": lambda: export.to_onnx(model, onnx_path),
        "`Clusterer.predict`": lambda: Clusterer(onnx_path).predict(points),
        "`Clusterer.drift`": lambda: str(Clusterer(onnx_path).drift(points)),
    }
    if not sp.issparse(points):
        incomplete = mask_random_entries(points)
        calls |= {
            "`fit`, `standardize`": lambda: create_model(standardize=True).fit(points),
            "`fit`, 30 % missing": lambda: create_model().fit(incomplete),
            "`Clusterer.predict`, 30 % missing": lambda: Clusterer(onnx_path).predict(incomplete),
        }
    return {"`fit`": fit_seconds} | {name: time_call(call)[0] for name, call in calls.items()}


def time_commands(points: Any, directory: Path) -> dict[str, float]:
    """Return the seconds of each command, run in `directory`."""
    if sp.issparse(points):
        file_name = "rows.npz"
        sp.save_npz(directory / file_name, points)
    else:
        file_name = "rows.npy"
        np.save(directory / file_name, points)
    commands = {
        "`ssc fit`": ["fit", file_name, "-o", "labels.csv"],
        "`ssc report`": ["report", "model.keras", file_name, "-o", "report.html"],
        "`ssc edit --merge`": ["edit", "model.keras", "--merge", "0,1"],
        "`ssc predict --drift`": ["predict", file_name, "--drift", "-o", "labels.csv"],
        "`ssc inspect`": ["inspect", "model.onnx"],
    }
    timings = {}
    for name, args in commands.items():
        command = [sys.executable, "-m", "serving.cli", *args]
        call = partial(subprocess.run, command, cwd=directory, capture_output=True, check=True)
        timings[name] = time_call(call)[0]
    return timings


def main() -> None:
    SubspaceClustering().fit(make_embeddings(500))  # Warm-up.
    columns = {}
    for kind, make_points in (("dense", make_embeddings), ("sparse", make_word_counts)):
        for n_rows in (2000, 20_000):
            points = make_points(n_rows)
            with tempfile.TemporaryDirectory() as directory:
                timings = time_api_calls(points, Path(directory))
                timings |= time_commands(points, Path(directory))
            columns[f"{kind}, {n_rows:,}"] = timings
    rows = (
        [name, *(f"{column[name]:.3g}" if name in column else "" for column in columns.values())]
        for name in next(iter(columns.values()))
    )
    print_table("Every feature, in seconds", ["work", *columns], rows)


if __name__ == "__main__":
    main()
