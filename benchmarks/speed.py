"""Time large fits, and time the coders and serving beside their peers in the same run."""

import multiprocessing
import resource
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import onnxruntime
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.linear_model import orthogonal_mp

import export
from benchmarks import peers
from benchmarks.data import DatasetLoader
from benchmarks.features import make_word_counts
from benchmarks.harness import (
    create_parser,
    load_labeled_npz,
    print_table,
    time_call,
    time_cold_calls,
    time_warm_calls,
)
from serving import Clusterer
from ssc_keras import SubspaceClustering, coders, omp
from ssc_keras._utils.blocks import to_csr
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras.datasets import make_subspaces
from ssc_keras.metrics import accuracy

N_REFERENCE_POINTS = 50
TOLERANCES = (0.2, 0.15, 0.1, 0.075, 0.05, 0.02)
MIN_REPORTED_STAGE_FRACTION = 0.03
SPARSE_SETS = ("cora", "re1", "wap", "hitech", "tr31")
LARGE_FITS = [  # Points per cluster, n_clusters, noise.
    (5000, 20, 0.2),
    (50_000, 20, 0.2),
    (200, 100, 0.3),
    (40, 500, 0.3),
    (20, 1000, 0.3),
]


def format_comparison(
    name: str, seconds: float, peer_name: str, peer_seconds: float, note: str = ""
) -> list[str]:
    """Return a table row with both timings and the speedup."""
    speedup = peer_seconds / seconds
    return [name, f"{seconds:.3g}", peer_name, f"{peer_seconds:.3g}", f"{speedup:.2f}", note]


def measure_first_call_overhead(n_points: int, n_atoms: int) -> float:
    """Return how many more seconds the first `omp` call in a process takes than the second."""
    rows = f"numpy.random.default_rng(0).standard_normal(({n_points + n_atoms}, 500), 'f4')"
    setup = f"import numpy, ssc_keras; rows = {rows}"
    expression = f"ssc_keras.omp(rows[{n_atoms}:], rows[:{n_atoms}])"
    timings = [time_cold_calls(setup, expression) for _ in range(3)]
    return float(np.median([first - second for first, second in timings]))


def measure_omp(
    points: NDArray, all_atoms: NDArray, spams_seconds: dict[int, float]
) -> Iterator[list[str]]:
    """Yield a table row for each dictionary size, and record SPAMS's time in `spams_seconds`."""
    sample = points[:N_REFERENCE_POINTS]
    for n_atoms in (500, 2000, 6000, 20_000):
        atoms = all_atoms[:n_atoms]
        n_repeats = 3 if n_atoms > 10_000 else 7
        seconds, codes = time_warm_calls(partial(omp, points, atoms, peers.N_NONZERO), n_repeats)
        overhead = measure_first_call_overhead(len(points), n_atoms)
        reference_codes = orthogonal_mp(atoms.T, sample.T, n_nonzero_coefs=peers.N_NONZERO).T
        residual = peers.compute_mean_residual(sample, to_csr(codes)[: len(sample)], atoms)
        reference_residual = peers.compute_mean_residual(sample, reference_codes, atoms)
        spams_seconds[n_atoms] = peers.time_spams("omp", points, atoms, 1.2 * residual)[0]
        note = (
            f"residual {residual / reference_residual:.4f} of scikit-learn's; "
            f"first call {overhead:+.2f} s"
        )
        name = f"`omp`, 6,000 points, {n_atoms:,} atoms"
        yield format_comparison(name, seconds, "`spams.omp`", spams_seconds[n_atoms], note)


def measure_convex_coders(all_points: NDArray, all_atoms: NDArray) -> Iterator[list[str]]:
    """Yield table rows for `ista` and `ensc`, at the loosest `tol` that reaches SPAMS's loss."""
    for coder, solver_name, compute_objective in (
        (coders.ista, "lasso", peers.compute_lasso_objective),
        (coders.ensc, "elastic", peers.compute_elastic_net_objective),
    ):
        for size in (2000, 6000):
            points = all_points[:size]
            atoms = all_atoms[:size]
            peer_seconds, peer_objective = peers.time_spams(solver_name, points, atoms, 0.2)
            for tol in TOLERANCES:
                solve = partial(coder, points, dictionary=atoms, lam=peers.LAM, tol=tol)
                objective = compute_objective(points, solve().codes, atoms)
                if objective <= peer_objective:
                    break
            seconds = time_warm_calls(solve, 3)[0]
            name = f"`{coder.__name__}`, {size:,} points and atoms"
            note = f"objective {objective / peer_objective:.4f} of theirs at tol={tol}"
            yield format_comparison(name, seconds, "`spams.lasso`", peer_seconds, note)


def measure_against_ista(points: NDArray) -> Iterator[list[str]]:
    """Yield table rows for `knn_lp` and unpenalized `ista`, beside the default `ista`."""
    knn_seconds = time_warm_calls(partial(coders.knn_lp, points), 3)[0]
    ista_seconds = time_warm_calls(partial(coders.ista, points), 3)[0]
    yield format_comparison("`knn_lp`, 6,000 points", knn_seconds, "our `ista`", ista_seconds)
    seconds = time_warm_calls(partial(coders.ista, points, lam=0), 3)[0]
    yield format_comparison("`ista`, 6,000 points, `lam=0`", seconds, "`lam=0.05`", ista_seconds)


def measure_serving(points: NDArray, spams_seconds: float, directory: Path) -> Iterator[list[str]]:
    """Yield table rows for `Clusterer.predict` on a batch and on a single row."""
    model = SubspaceClustering(10, random_state=0).fit(points)
    model_path = export.to_onnx(model, directory / "model.onnx")
    clusterer = Clusterer(model_path)
    seconds = time_warm_calls(lambda: clusterer.predict(points), 21)[0]
    name = "`Clusterer.predict`, 6,000 points"
    yield format_comparison(name, seconds, "`spams.omp`, 6,000 atoms", spams_seconds)
    seconds = time_warm_calls(lambda: clusterer.predict_scores(points), 21)[0]
    name = "`Clusterer.predict_scores`, 6,000 points"
    yield format_comparison(name, seconds, "`spams.omp`, 6,000 atoms", spams_seconds)

    session = onnxruntime.InferenceSession(model_path)
    row = points[:1]
    calls = [lambda: clusterer.predict(row), lambda: session.run(None, {"points": row})]
    timings = np.array([[time_call(call)[0] for call in calls] for _ in range(5000)])
    seconds, session_seconds = np.median(timings, axis=0)
    note = "99th percentiles {:.0f} and {:.0f} µs".format(*1e6 * np.quantile(timings, 0.99, axis=0))
    name = "`Clusterer.predict`, one row"
    yield format_comparison(name, seconds, "`session.run`", session_seconds, note)


def measure_sparse_serving(name: str, counts: sp.csr_array, directory: Path) -> list[str]:
    """Return a table row for 6,000 sparse rows, beside their product with the projection."""
    model = SubspaceClustering(10, random_state=0).fit(counts)
    clusterer = Clusterer(export.to_onnx(model, directory / "sparse.onnx"))
    rows = counts[np.arange(6000) % counts.shape[0]].sorted_indices()
    selection = model.labeller_.column_selection
    selected = selection.transform(rows).astype(np.float32) if selection else rows
    projection = model.labeller_.projection.numpy()
    seconds = time_warm_calls(lambda: clusterer.predict(rows), 21)[0]
    product_seconds = time_warm_calls(lambda: selected @ projection, 21)[0]
    timings = (f"{1e6 * total / rows.shape[0]:.1f}" for total in (seconds, product_seconds))
    ratio = f"{seconds / product_seconds:.1f}"
    return [name, f"{rows.shape[1]:,}", f"{rows.nnz / rows.shape[0]:.0f}", *timings, ratio]


def format_stage_fractions(stage_seconds: dict[str, float]) -> str:
    total_seconds = sum(stage_seconds.values())
    return ", ".join(
        f"{stage} {seconds / total_seconds:.0%}"
        for stage, seconds in stage_seconds.items()
        if seconds / total_seconds >= MIN_REPORTED_STAGE_FRACTION
    )


def measure_large_fit(
    cluster_size: int, n_clusters: int, noise: float
) -> tuple[list[str], Clusterer, NDArray]:
    """Return a table row for one fit, its exported model, and 6,000 of its points.

    The peak memory is valid only in a new process.
    """
    sizes = [cluster_size] * n_clusters
    points, true_labels, _ = make_subspaces(sizes, 5, 100, noise=noise, seed=0)
    SubspaceClustering(3).fit(make_subspaces(noise=0.1).points)  # Warm-up.
    seconds, model = time_call(lambda: SubspaceClustering(n_clusters, random_state=0).fit(points))
    extra_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - points.nbytes
    with tempfile.TemporaryDirectory() as directory:
        clusterer = Clusterer(export.to_onnx(model, Path(directory, "model.onnx")))
    row = [
        f"{len(points):,}",
        str(n_clusters),
        f"{seconds:.1f}",
        f"{accuracy(true_labels, model.labels_):.2%}",
        f"{extra_bytes / 1e9:.1f}",
        format_stage_fractions(model.stage_seconds_),
    ]
    return row, clusterer, points[:6000]


def measure_large_fits() -> Iterator[list[str]]:
    """Yield a table row for each of `LARGE_FITS`, each fitted in a new process."""
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        fits = list(pool.map(measure_large_fit, *zip(*LARGE_FITS, strict=True)))
    # The timings are interleaved, so that variation in the machine's speed affects all models.
    calls = [partial(clusterer.predict, points) for _, clusterer, points in fits]
    timings = [[time_warm_calls(call, 1)[0] for call in calls] for _ in range(21)]
    for (row, _, _), seconds in zip(fits, np.median(timings, axis=0), strict=True):
        yield [*row, f"{1e3 * seconds:.1f}"]


def main() -> None:
    args = create_parser(__doc__).parse_args()
    header = ["points x 100", "clusters", "fit, s", "right", "GB beyond the data"]
    print_table("Large fits", [*header, "stages", "6,000 served, ms"], measure_large_fits())

    loader = DatasetLoader(args.data, args.results)
    (points, _), (atoms, _) = loader.sample_mnist(600, seed=0, n_test=20_000)
    points = normalize_rows(points)
    atoms = normalize_rows(atoms)
    spams_seconds: dict[int, float] = {}
    header = ["work", "ours, s", "peer", "theirs, s", "speed-up", "notes"]
    coder_rows = chain(
        measure_omp(points, atoms, spams_seconds),
        measure_convex_coders(points, atoms),
        measure_against_ista(points),
    )
    print_table("Coders", header, coder_rows)
    with tempfile.TemporaryDirectory() as directory:
        serving_rows = measure_serving(points, spams_seconds[6000], Path(directory))
        print_table("Serving", header, serving_rows)
        count_matrices = {"synthetic": make_word_counts(6000)} | {
            name: load_labeled_npz(args.data / "suite" / f"{name}.npz")[0] for name in SPARSE_SETS
        }
        header = ["set", "columns", "entries a row", "`predict`, µs", "product, µs", "ratio"]
        rows = (measure_sparse_serving(*item, Path(directory)) for item in count_matrices.items())
        print_table("Serving sparse rows", header, rows)


if __name__ == "__main__":
    main()
