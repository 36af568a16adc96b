"""Time the serving of each kind of raw input: in Python, as a command, and over HTTP."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import export
from benchmarks.features import N_CLASSES, make_embeddings, make_word_counts, mask_random_entries
from benchmarks.harness import print_table, time_warm_calls
from benchmarks.server import encode_npy, measure_latencies, start_server
from serving import Clusterer
from ssc_keras import SubspaceClustering

SIZES = (1000, 10_000)
N_TRAINING_ROWS = 2000
N_GENES = 2000


def make_table(n_rows: int) -> pd.DataFrame:
    """Generate 16 numeric columns in different units, with blanks, and 4 columns of categories."""
    rng = np.random.default_rng(0)
    values = make_embeddings(n_rows)[:, :16] * np.geomspace(0.1, 1000, 16)
    values[rng.random(values.shape) < 0.02] = np.nan
    table = pd.DataFrame(values.round(3)).add_prefix("measurement_")
    for index in range(4):
        codes = (np.arange(n_rows) + rng.integers(2, size=n_rows)) % (index + 3)
        table[f"category_{index}"] = np.array(list("abcdef"))[codes]
    return table


def make_cell_counts(n_rows: int) -> NDArray:
    """Generate Poisson counts of `N_GENES` genes, at depths that differ between cells."""
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-2, 1.5, N_GENES) * rng.lognormal(0, 0.5, (N_CLASSES, N_GENES))
    depths = rng.lognormal(0, 0.4, (n_rows, 1))
    counts = rng.poisson(rates[np.arange(n_rows) % N_CLASSES] * depths)
    return counts.clip(max=255).astype(np.uint8)


def make_texts(n_rows: int) -> pd.Series:
    """Generate the texts of `make_word_counts`, with a column's index as its word."""
    word_lists = make_word_counts(n_rows).tolil().rows
    return pd.Series([" ".join(f"w{word}" for word in words) for words in word_lists], name="text")


INPUT_KINDS: dict[str, Callable[[int], Any]] = {
    "384 features, complete": make_embeddings,
    "384 features, 30 % missing": lambda n_rows: mask_random_entries(make_embeddings(n_rows)),
    "a table of 20 columns": make_table,
    "counts of 2,000 genes": make_cell_counts,
    "texts of 40 words": make_texts,
}


def encode_input(rows: Any) -> tuple[str, bytes, bytes]:
    """Return a file name, that file's content, and a request body, for an array or pandas rows."""
    if isinstance(rows, np.ndarray):
        content = encode_npy(rows)
        return "rows.npy", content, content
    return "rows.csv", rows.to_csv(index=False).encode(), rows.to_json(orient="records").encode()


def measure_input_kind(name: str, directory: Path) -> Iterator[list[str]]:
    """Fit a model of one kind of input, and yield a table row for each of `SIZES`."""
    all_rows = INPUT_KINDS[name](max(SIZES))
    model = SubspaceClustering(N_CLASSES, random_state=0).fit(all_rows[:N_TRAINING_ROWS])
    model_path = export.to_onnx(model, directory / "model.onnx")
    clusterer = Clusterer(model_path)
    with start_server(str(model_path)) as port:
        for n_rows in SIZES:
            rows = all_rows[:n_rows]
            python_seconds, labels = time_warm_calls(partial(clusterer.predict, rows))
            file_name, content, body = encode_input(rows)
            (directory / file_name).write_bytes(content)
            command = [sys.executable, "-m", "serving.cli", "predict", file_name]
            call = partial(subprocess.run, command, cwd=directory, capture_output=True, check=True)
            command_seconds = time_warm_calls(call, 3)[0]
            request_seconds = np.median(measure_latencies(port, body, labels.tolist(), 2))
            timings = python_seconds, command_seconds, request_seconds
            yield [name, f"{n_rows:,}", *(f"{1e3 * seconds:.0f}" for seconds in timings)]


def main() -> None:
    header = ["input", "rows", "`Clusterer.predict`", "`ssc predict`", "`POST /predict`"]
    with tempfile.TemporaryDirectory() as directory:
        rows = (row for name in INPUT_KINDS for row in measure_input_kind(name, Path(directory)))
        print_table("Serving each kind of input, ms", header, rows)


if __name__ == "__main__":
    main()
