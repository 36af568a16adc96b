"""Time complete fits beside EVoC, warm and cold, and time the stages of a fit."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from numpy.typing import NDArray

from benchmarks.data import DatasetLoader
from benchmarks.features import make_embeddings
from benchmarks.harness import (
    count_classes,
    create_parser,
    format_mean_percent,
    load_labeled_npz,
    print_table,
    time_call,
    time_cold_calls,
    time_warm_calls,
)
from ssc_keras import SubspaceClustering, cluster_points
from ssc_keras.metrics import accuracy

N_WARM_UP_FITS = 20


def iter_datasets(loader: DatasetLoader) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield the name, points and true labels of each dataset."""
    for n_per_digit in (100, 600):
        yield "MNIST", *loader.sample_mnist(n_per_digit, seed=0)[0]
    for name in ("agnews", "banking77", "clinc150"):
        yield name, *load_labeled_npz(loader.data_directory / "suite" / f"{name}.npz")
    yield "synthetic", make_embeddings(5000, 150), np.arange(5000) % 150
    yield "MNIST", *loader.load("mnist_scattering")
    yield "synthetic", make_embeddings(300_000, 12), np.arange(300_000) % 12


def measure_warm_fits(loader: DatasetLoader) -> Iterator[list[str]]:
    """Yield a table row for each dataset. Methods are interleaved, as the CPU's speed varies."""
    import evoc

    methods = (
        lambda points, seed: evoc.EVoC(random_state=seed).fit_predict(points),
        lambda points, seed: cluster_points(points, random_state=seed).labels,
        lambda points, seed: SubspaceClustering(random_state=seed).fit_predict(points),
    )
    for name, points, true_labels in iter_datasets(loader):
        n_runs = 6 if len(points) < 10_000 else 4
        timings = np.empty((n_runs, len(methods)))
        accuracies = np.empty_like(timings)
        for seed in range(n_runs):
            for index, method in enumerate(methods):
                timings[seed, index], labels = time_call(partial(method, points, seed))
                accuracies[seed, index] = accuracy(true_labels, labels)
        # The first run is the warm-up.
        evoc_seconds, *our_seconds = np.median(timings[1:], axis=0)
        yield [
            name,
            f"{len(points):,} x {points.shape[1]}",
            str(count_classes(true_labels)),
            f"{evoc_seconds:.2f}",
            *(f"{seconds:.2f} ({evoc_seconds / seconds:.2f})" for seconds in our_seconds),
            format_mean_percent(accuracies[1:, 0]),
            format_mean_percent(accuracies[1:, 1]),
        ]


def measure_cold_fits(points: NDArray) -> Iterator[list[str]]:
    """Yield table rows for fits in new processes. EVoC's compiled kernels are cached on disk."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "points.npy")
        np.save(path, points)

        def build_script(module: str, class_name: str) -> tuple[str, str]:
            setup = f"import numpy; points = numpy.load({str(path)!r}); import {module}"
            return setup, f"{module}.{class_name}().fit(points)"

        scripts = {
            "SubspaceClustering": build_script("ssc_keras", "SubspaceClustering"),
            "EVoC": build_script("evoc", "EVoC"),
        }
        with patch.dict(os.environ, NUMBA_CACHE_DIR=str(Path(directory, "empty"))):
            first, second = time_cold_calls(*scripts["SubspaceClustering"])
        yield ["the first fit ever, which compiles, and the next", f"{first:.2f}, {second:.2f}"]
        for class_name, script in scripts.items():
            first, second = np.median([time_cold_calls(*script) for _ in range(3)], axis=0)
            name = f"the first `{class_name}.fit` in a process, and the next"
            yield [name, f"{first:.2f}, {second:.2f}"]

        commands = {
            "`ssc fit`, with the export": ["-m", "serving.cli", "fit", "points.npy"],
            "a process that only imports TensorFlow and Keras": ["-c", "import tensorflow, keras"],
            "a script that fits EVoC": ["-c", "; ".join(scripts["EVoC"])],
        }
        for name, args in commands.items():
            command = [sys.executable, *args]
            call = partial(subprocess.run, command, cwd=directory, capture_output=True, check=True)
            yield [name, f"{time_warm_calls(call, 3)[0]:.2f}"]


def measure_stages(*datasets: NDArray) -> Iterator[list[str]]:
    """Yield a table row for each stage of a fit: its median milliseconds on each dataset."""
    columns = []
    for points in datasets:
        runs = [SubspaceClustering(random_state=0).fit(points).stage_seconds_ for _ in range(3)]
        columns.append(np.median([list(run.values()) for run in runs], axis=0))
    for stage, timings in zip(runs[0], np.transpose(columns), strict=True):
        yield [stage, *(f"{1e3 * seconds:.0f}" for seconds in timings)]


def measure_memory_growth(points: NDArray, n_fits: int = 200) -> float:
    """Return the growth of resident memory in megabytes per fit, after the allocator's warm-up."""
    resident_bytes = []
    for seed in range(N_WARM_UP_FITS + n_fits):
        SubspaceClustering(random_state=seed).fit(points)
        resident_bytes.append(psutil.Process().memory_info().rss)
    return (resident_bytes[-1] - resident_bytes[N_WARM_UP_FITS - 1]) / n_fits / 1e6


def main() -> None:
    args = create_parser(__doc__).parse_args()
    loader = DatasetLoader(args.data, args.results)
    (sample, _), _ = loader.sample_mnist(600, seed=0)
    print(f"A process grows by {measure_memory_growth(sample[::20, :50]):.2f} MB a fit.")
    header = ["data", "rows", "classes", "EVoC, s", "`cluster_points`, s", "whole fit, s"]
    print_table("Warm fits", [*header, "EVoC, %", "ours, %"], measure_warm_fits(loader))
    print_table("Cold, on MNIST 6,000", ["work", "s"], measure_cold_fits(sample))
    print_table(
        "Stages, ms",
        ["stage", "1,000 rows", "6,000 rows", "70,000 rows"],
        measure_stages(sample[:1000], sample, loader.load("mnist_scattering")[0]),
    )


if __name__ == "__main__":
    main()
