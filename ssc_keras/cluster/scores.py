"""The criterion that ranks partitions."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import rel_entr

from ssc_keras.cluster.affinity import sum_edge_weights

# At 0 the criterion cuts large clusters to equalize sizes; at 1 it splits off tiny ones.
_ENTROPY_EXPONENT = 0.8
_EPSILON = 1e-9
_MIN_UNCUT_MODULARITY = 0.995  # Above this normalized modularity, almost no edge is cut.


class Coverage(NamedTuple):
    """The fraction of a graph's weight inside clusters. Fields are scalars or arrays."""

    actual: Any
    expected: Any
    """The same fraction if edges were rewired at random, keeping the degrees."""

    @classmethod
    def from_labels(cls, graph: sp.csr_array, labels: NDArray) -> Coverage:
        """Measure the partition `labels` of `graph`."""
        weights = sum_edge_weights(graph, labels)
        weights /= weights.sum() or 1
        volumes = weights.sum(axis=1)
        return cls(np.trace(weights), volumes @ volumes)

    @property
    def normalized_modularity(self) -> Any:
        """1 if no edge is cut, and 0 for random labels."""
        return (self.actual - self.expected) / np.maximum(1 - self.expected, _EPSILON)

    @property
    def is_uncut(self) -> bool:
        """Whether almost no edge joins two clusters. The fields must be scalars."""
        return bool(self.normalized_modularity > _MIN_UNCUT_MODULARITY)

    @property
    def surprise(self) -> Any:
        """Asymptotic surprise (Traag, Aldecoa and Delvenne 2015): KL(actual || expected)."""
        expected = np.clip(self.expected, _EPSILON, 1 - _EPSILON)
        actual = np.clip(self.actual, expected, 1)
        return np.maximum(rel_entr(actual, expected) + rel_entr(1 - actual, 1 - expected), _EPSILON)

    @property
    def score(self) -> Any:
        """The criterion: surprise, relative to that of these cluster sizes if no edge were cut."""
        entropy = -np.log(np.clip(self.expected, _EPSILON, 1 - _EPSILON))
        return self.surprise / entropy**_ENTROPY_EXPONENT
