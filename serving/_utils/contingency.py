"""A contingency table for arbitrary labels, and the clustering scores computed from it."""

from collections import Counter
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


class ContingencyTable:
    """Counts of (true label, cluster) pairs, accumulated block by block in constant memory.

    Attributes:
        pair_counts: The number of points with each (true label, cluster) pair.
    """

    def __init__(self) -> None:
        self.pair_counts: Counter[tuple[object, object]] = Counter()

    def add(self, truth: ArrayLike, labels: ArrayLike) -> Self:
        """Add one block of points to the counts.

        Args:
            truth: True labels of any sortable type, shape (n_samples,).
            labels: Cluster labels, shape (n_samples,); -1 means unassigned.

        Returns:
            This table.
        """
        truth = np.ravel(truth)
        labels = np.ravel(labels)
        if len(truth) != len(labels):
            raise ValueError(
                "Expected truth and labels of equal length; "
                f"got {len(labels):,} labels but {len(truth):,} true labels."
            )
        classes, class_indices = np.unique(truth, return_inverse=True)
        clusters, cluster_indices = np.unique(labels, return_inverse=True)
        flat_indices = class_indices * len(clusters) + cluster_indices
        nonzero_indices, counts = np.unique(flat_indices, return_counts=True)
        rows, columns = np.divmod(nonzero_indices, len(clusters))
        pairs = zip(classes[rows].tolist(), clusters[columns].tolist(), strict=True)
        self.pair_counts.update(dict(zip(pairs, counts.tolist(), strict=True)))
        return self

    def to_array(self) -> tuple[NDArray, NDArray, NDArray]:
        """Return the table as a dense array, with its row and column labels.

        Returns:
            The counts, shape (n_classes, n_clusters); the sorted true labels, shape (n_classes,);
            and the sorted cluster labels, shape (n_clusters,).
        """
        classes, rows = np.unique([label for label, _ in self.pair_counts], return_inverse=True)
        clusters, columns = np.unique([label for _, label in self.pair_counts], return_inverse=True)
        counts = np.zeros((len(classes), len(clusters)), np.int64)
        np.add.at(counts, (rows, columns), list(self.pair_counts.values()))
        return counts, classes, clusters

    def compute_scores(self) -> tuple[float, float]:
        """Return the clustering accuracy (ACC) and the normalized mutual information (NMI)."""
        if not self.pair_counts:
            raise ValueError("No point has a true label; scoring needs at least one.")
        counts, _, clusters = self.to_array()
        match_count = _count_matches(counts[:, clusters != -1])
        return match_count / self.pair_counts.total(), _compute_nmi(counts)

    def format_scores(self) -> str:
        """Return ACC and NMI as one line for the console, or advice if SciPy is not installed."""
        try:
            accuracy_score, nmi_score = self.compute_scores()
        except ModuleNotFoundError:
            return "To score against the true labels: pip install scipy"
        return (
            f"ACC {accuracy_score:.2%}, NMI {nmi_score:.2%} "
            f"on {self.pair_counts.total():,} points with true labels."
        )


def accuracy(truth: ArrayLike, labels: ArrayLike) -> float:
    """Compute the accuracy (ACC) under the best one-to-one matching of clusters to classes.

    Args:
        truth: True labels of any sortable type, shape (n_samples,).
        labels: Cluster labels, shape (n_samples,). A label of -1 counts as an error.

    Returns:
        The fraction of correctly labeled points, from 0 to 1.
    """
    return ContingencyTable().add(truth, labels).compute_scores()[0]


def nmi(truth: ArrayLike, labels: ArrayLike) -> float:
    """Compute the mutual information, normalized by the arithmetic mean of the two entropies.

    Args:
        truth: True labels of any sortable type, shape (n_samples,).
        labels: Cluster labels, shape (n_samples,). The points labeled -1 form one cluster.

    Returns:
        The NMI, from 0 to 1.
    """
    return ContingencyTable().add(truth, labels).compute_scores()[1]


def _count_matches(counts: NDArray) -> int:
    """Return the largest sum of `counts` over one-to-one assignments of columns to rows."""
    from scipy.optimize import linear_sum_assignment

    return int(counts[linear_sum_assignment(counts, maximize=True)].sum())


def _compute_nmi(counts: NDArray) -> float:
    """Return the normalized mutual information between the rows and columns of `counts`."""
    from scipy.special import entr

    if counts.size == 1:  # Both entropies are 0, and the two labelings are identical.
        return 1.0
    probabilities = counts / counts.sum()
    entropy_sum = entr(probabilities.sum(axis=0)).sum() + entr(probabilities.sum(axis=1)).sum()
    joint_entropy = entr(probabilities).sum()
    return float(2 * max(1 - joint_entropy / entropy_sum, 0))
