"""Compare all methods through the estimator, on four of the SSC-LOMP paper's tasks. It resumes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import DatasetLoader
from benchmarks.harness import (
    ResultCache,
    count_classes,
    create_parser,
    format_mean_percent,
    print_table,
    time_call,
    time_warm_calls,
)
from benchmarks.reproduce import Task
from ssc_keras import SubspaceClustering, coders, metrics
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras.cluster.spectral import cluster_spectral

TASKS = [Task("MNIST", 100), Task("MNIST", 600), Task("Yale B", 10), Task("Yale B", 38)]
TIMED_TASK = Task("MNIST", 600)
N_TRIALS = {
    "lomp": 5,
    "omp": 5,
    "lista": 2,
    "ista": 2,
    "lrr": 2,
    "lsr": 2,
    "ensc": 2,
    "knn-lp": 5,
    "auto": 5,
}
PUBLISHED_ACCURACIES = {  # For TASKS.
    "lista": [85.78, 84.63, 89.89, 68.26],
    "ista": [84.62, 85.23, 89.97, 67.20],
    "lrr": [79.23, 81.48, 68.30, 67.74],
    "lsr": [78.83, 80.42, 62.68, 58.62],
}

# Tuned on seeds from 1000 up; the reported seeds start at 0. Other parameters keep their defaults.
HYPERPARAMETERS: dict[str, dict[str, dict[str, Any]]] = {
    "MNIST": {"ista": {"lam": 0.02}, "ensc": {"lam": 0.02}, "lrr": {"lam": 0.3}},
    "Yale B": {
        "lomp": {"n_nonzero": 5, "hidden_units": 500, "ridge": 0.01, "theta": 0.03},
        "omp": {"n_nonzero": 5},
        "ista": {"lam": 0.01},
        "ensc": {"lam": 0.01},
        "lista": {"lam": 0.01, "hidden_units": 500, "theta": 0.03},
        "lrr": {"lam": 0.3},
    },
}
TASK_HYPERPARAMETERS: dict[tuple[str, Task], dict[str, Any]] = {
    ("lomp", Task("Yale B", 10)): {"theta": 0.05},
}


@dataclass
class TrialRunner:
    """Run the trials of a method on a task, or load them from the cache."""

    loader: DatasetLoader
    cache: ResultCache
    first_seed: int

    def collect_scores(
        self, metric: str, method: str, task: Task, n_trials: int | None = None, **overrides: Any
    ) -> list[float]:
        """Return the value of `metric` in each trial."""
        options = {
            "method": method,
            **HYPERPARAMETERS[task.dataset].get(method, {}),
            **TASK_HYPERPARAMETERS.get((method, task), {}),
            **overrides,
        }
        seeds = range(self.first_seed, self.first_seed + (n_trials or N_TRIALS[method]))
        trials = (
            self.cache.get_or_compute([task, seed, options], self._run_trial, task, seed, options)
            for seed in seeds
        )
        return [trial[metric] for trial in trials]

    def _run_trial(self, task: Task, seed: int, options: dict[str, Any]) -> dict[str, float]:
        """Fit one random sample, and return its timings and metrics."""
        if task.dataset == "MNIST":
            points, true_labels = self.loader.sample_mnist(task.size, seed)[0]
        else:
            points, true_labels = self.loader.sample_yale_subjects(task.size, seed)
        model = SubspaceClustering(count_classes(true_labels), random_state=seed, **options)
        scores = {"fit": time_call(lambda: model.fit(points))[0]}
        graph = model.affinity_matrix_
        spectral_labels = cluster_spectral(graph, model.n_clusters_, seed)
        for step, labels in {"voted": model.labels_, "own": spectral_labels}.items():
            scores[f"ACC {step}"] = metrics.accuracy(true_labels, labels)
        if options["method"] not in ("lsr", "lrr"):
            scores["SPRE"] = metrics.spre(true_labels, model.representation_matrix_)
        return scores


def measure_methods(runner: TrialRunner) -> Iterator[list[str]]:
    """Yield table rows for each method: its published, own and voted accuracies."""
    for method in N_TRIALS:
        if method in PUBLISHED_ACCURACIES:
            published = (f"{value:.2f}" for value in PUBLISHED_ACCURACIES[method])
            yield [method, "printed", *published, ""]
        seconds = np.median(runner.collect_scores("fit", method, TIMED_TASK))
        for step, timing in (("own", ""), ("voted", f"{seconds:.1f}")):
            scores = (runner.collect_scores(f"ACC {step}", method, task) for task in TASKS)
            yield [method, step, *map(format_mean_percent, scores), timing]


def measure_knn_lp(runner: TrialRunner) -> Iterator[list[Any]]:
    """Yield a table row for each `p` and `n_neighbors` of kNN-lp, and one for ISTA."""
    task = Task("MNIST", 600)
    (points, _), _ = runner.loader.sample_mnist(task.size, seed=0)
    points = normalize_rows(points)
    configurations: list[tuple[str, dict[str, Any]]] = [
        ("knn-lp", {"p": p, "n_neighbors": n_neighbors})
        for p in (0, 0.5, 1)
        for n_neighbors in (5, 8, 16)
    ]
    configurations.append(("ista", {"lam": 0.02}))
    for method, options in configurations:
        scores = [
            format_mean_percent(runner.collect_scores(metric, method, task, 2, **options))
            for metric in ("ACC own", "ACC voted", "SPRE")
        ]
        coder = getattr(coders, method.replace("-", "_"))
        seconds = time_warm_calls(partial(coder, points, **options), 1)[0]
        parameters = options.get("p", 1), options.get("n_neighbors", "all")
        yield [method, *parameters, *scores, f"{seconds:.2f}"]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--first-draw", type=int, default=0, help="the seed of the first trial")
    args = parser.parse_args()
    loader = DatasetLoader(args.data, args.results)
    runner = TrialRunner(loader, ResultCache(args.results / "methods.jsonl"), args.first_draw)
    header = ["method", "step", *(f"{task.dataset} {task.size}" for task in TASKS), "fit, s"]
    print_table("Accuracy, %", header, measure_methods(runner))
    header = ["method", "p", "k", "ACC own", "ACC voted", "SPRE", "coder, s"]
    print_table("kNN-lp on MNIST 6,000, %", header, measure_knn_lp(runner))


if __name__ == "__main__":
    main()
