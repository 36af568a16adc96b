"""The accuracy without each component of the default fit, on a directory of `.npz` files."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.harness import (
    ResultCache,
    compute_digest,
    count_classes,
    create_parser,
    load_labeled_npz,
    print_table,
)
from ssc_keras import cluster_points, clustering
from ssc_keras.cluster import decision, graph, search, selection
from ssc_keras.metrics import accuracy
from ssc_keras.preprocessing import preprocessor, projections

BASELINE = "nothing"


def create_ablations() -> dict[str, AbstractContextManager]:
    """Return, for each component, a context manager in which a fit runs without it."""
    select_partition = search.select_partition
    build_linkages = selection._build_linkages
    build_affinity = graph.build_affinity
    replacements: dict[str, tuple[Any, str, Any]] = {
        "TF-IDF weights": (preprocessor, "detect_word_counts", lambda rows: False),
        "screening": (clustering, "screen_nodes", lambda nodes, known: np.arange(len(nodes))),
        "whitened PCA": (
            search,
            "select_partition",
            lambda graphs, *args: select_partition(graphs[-1:], *args),
        ),
        "centered PCA": (
            search,
            "select_partition",
            lambda graphs, *args: select_partition(graphs[:1], *args),
        ),
        "shrinkage": (projections, "_SHRINKAGE_EXPONENT", 0),
        "adaptation": (
            graph,
            "fit_within_cluster_whitening",
            lambda points, *_: np.eye(points.shape[1], dtype=np.float32),
        ),
        "edge weights": (graph, "build_affinity", lambda codes, weights: build_affinity(codes)),
        "Paris": (selection, "_build_linkages", lambda graph: 2 * build_linkages(graph)[1:]),
        "Ward": (selection, "_build_linkages", lambda graph: 2 * build_linkages(graph)[:1]),
        "label propagation": (selection, "propagate_labels", lambda graph, labels: labels),
        "reassigning weak nodes": (search, "reassign_weak_nodes", lambda partition: partition),
        "reassigning noise clusters": (selection, "_reassign_noise_cluster", lambda *_: None),
        "subspace recovery": (decision, "_recover_subspaces", lambda nodes, *_: (nodes, None)),
    }
    patches = {name: patch.object(*args) for name, args in replacements.items()}
    return {BASELINE: nullcontext(), **patches}


def measure_accuracy(path: Path, seed: int) -> float:
    """Return the accuracy on one dataset, given its number of classes."""
    points, true_labels = load_labeled_npz(path)
    return accuracy(true_labels, cluster_points(points, count_classes(true_labels), seed).labels)


def measure_ablations(paths: list[Path], cache: ResultCache, n_seeds: int) -> Iterator[list[str]]:
    """Yield a table row for each component: the mean accuracy without it, and the losses."""
    accuracies = {}
    for component, ablation in create_ablations().items():
        scores = np.empty((len(paths), n_seeds))
        with ablation:
            for index, path in enumerate(paths):
                for seed in range(n_seeds):
                    key = [compute_digest([path]), component, seed]
                    scores[index, seed] = cache.get_or_compute(key, measure_accuracy, path, seed)
        accuracies[component] = 100 * scores.mean(axis=1)
        losses = accuracies[BASELINE] - accuracies[component]
        worst = losses.argmax()
        largest_loss = f"{paths[worst].stem}, {losses[worst]:.1f}" if losses[worst] > 0 else ""
        mean_other_loss = np.delete(losses, worst).mean()
        mean_accuracy = accuracies[component].mean()
        yield [component, f"{mean_accuracy:.1f}", largest_loss, f"{mean_other_loss:.1f}"]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=2, help="the number of random seeds")
    args = parser.parse_args()
    paths = sorted(args.data.glob("*.npz"))
    cache = ResultCache(args.results / "ablation.jsonl")
    print_table(
        "Ablation, with the count given",
        ["without", "accuracy, %", "largest loss", "mean loss on the other sets"],
        measure_ablations(paths, cache, args.seeds),
    )


if __name__ == "__main__":
    main()
