"""The nodes of the graph: the sampled rows as unit points, less outliers and near-duplicates."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ssc_keras._utils.blocks import Matrix
from ssc_keras.preprocessing.pca import PrincipalComponents


@dataclass(frozen=True)
class Nodes:
    """Unit points in canonical order. The *pilot* is their first rows, a uniform sample."""

    points: Matrix
    row_indices: NDArray
    """For each node, its row of the input."""
    node_indices: NDArray
    """For each row of the input, the node that represents it, or -1."""
    pca: PrincipalComponents
    """Fitted to the pilot, or to all nodes."""
    coordinates: NDArray
    """The pilot's principal coordinates, shape (pilot size, rank)."""
    n_components: int

    @classmethod
    def from_points(
        cls,
        points: Matrix,
        row_indices: NDArray,
        node_indices: NDArray,
        n_components: int,
        pilot_size: int,
    ) -> Nodes:
        """Fit PCA to the first `pilot_size` of the `points`."""
        pilot = points[:pilot_size]
        pca = PrincipalComponents.fit(pilot, n_components)
        return cls(points, row_indices, node_indices, pca, pca.transform(pilot), n_components)

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def pilot_size(self) -> int:
        """The number of nodes in the pilot."""
        return len(self.coordinates)

    @property
    def multiplicities(self) -> NDArray:
        """The number of rows that each node represents."""
        return np.bincount(self.node_indices + 1)[1:]

    def refit_pca(self) -> Nodes:
        """Return the same nodes and pilot, with PCA fitted to all nodes."""
        if self.pca.n_points == len(self):
            return self
        pca = PrincipalComponents.fit(self.points, self.n_components)
        return replace(self, pca=pca, coordinates=pca.transform(self.points[: self.pilot_size]))

    def grow_pilot(self, size: int) -> Nodes:
        """Return the same nodes with a pilot of at least `size`, and PCA fitted to it."""
        if min(size, len(self)) <= self.pilot_size:
            return self
        return self.from_points(
            self.points, self.row_indices, self.node_indices, self.n_components, size
        )
