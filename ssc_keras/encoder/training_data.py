"""The data on which a labeller is trained."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ssc_keras._utils.blocks import Matrix, to_dense
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras.config import FitConfig
from ssc_keras.encoder.geometry import estimate_bases, fit_encoder_projection
from ssc_keras.encoder.network import SHNN
from ssc_keras.encoder.redaction import redact_points
from ssc_keras.preprocessing.nodes import Nodes
from ssc_keras.preprocessing.pca import PrincipalComponents
from ssc_keras.preprocessing.preprocessor import Preprocessor

_DEFAULT_THETA = 0.01  # Removes the noise from a code, whose l1 norm is about one.


def get_theta(config: FitConfig) -> float:
    """Return the threshold of the encoder's output shrinkage."""
    return _DEFAULT_THETA if config.theta is None else config.theta


class Pretrained(NamedTuple):
    """A network that a coder or a user has trained."""

    network: SHNN
    atom_clusters: NDArray
    """Shape (n_atoms,): the cluster that each atom votes for, or -1."""
    projection: NDArray | None
    """The principal components whose coordinates are its input; None if it takes raw rows."""

    @property
    def takes_rows(self) -> bool:
        """Whether the network takes the input rows without preprocessing."""
        return self.projection is None


class ProjectedNodes(NamedTuple):
    """The labeller's projection, and the n nodes that it was fitted to."""

    points: Matrix
    """The unit points before redaction, shape (n, n_features)."""
    labels: NDArray
    support: NDArray
    """The number of distinct rows that each node counts as."""
    pca: PrincipalComponents
    coordinates: NDArray
    """The redacted points in the components of `pca`."""
    projection: NDArray
    """Orthogonal columns, shape (n_features, width)."""
    projected: NDArray
    """The redacted points after `projection`, at unit norm."""

    def estimate_bases(self) -> tuple[list[NDArray], list[NDArray]]:
        """Return the clusters' subspace bases in the input space, and in the projected space."""
        return estimate_bases(
            self.pca, self.points, self.coordinates, self.projected, self.labels, self.support
        )


class TrainingData(NamedTuple):
    """The input rows, and the labeled nodes: the deduplicated sample that was clustered."""

    preprocessor: Preprocessor
    rows: Matrix
    row_shape: tuple[int, ...]
    nodes: Nodes
    labels: NDArray
    """Each node's cluster index."""
    signed: bool
    """Whether y and -y are different points."""
    codes: sp.csr_array | None
    """The nodes' codes over each other, or over the atoms of `pretrained`."""
    pretrained: Pretrained | None = None

    @property
    def has_signed_votes(self) -> bool:
        """Whether a negative coefficient lowers a cluster's score. Not so if `pretrained`."""
        return self.signed and self.pretrained is None

    def exclude_rows(self, rows: NDArray) -> NDArray:
        """Return the indices of the training points (nodes) that remain if `rows` are held out.

        A cluster that would become empty keeps all of its nodes.
        """
        nodes = self.nodes.node_indices[rows]
        excluded_counts = np.bincount(nodes[nodes >= 0], minlength=len(self.nodes))
        remaining_counts = self.nodes.multiplicities - excluded_counts
        is_empty_cluster = np.bincount(self.labels, remaining_counts) == 0
        return np.flatnonzero((remaining_counts > 0) | is_empty_cluster[self.labels])

    def get_codes(self, nodes: NDArray) -> sp.csr_array | None:
        """Return the square submatrix of the sparse codes for the point indices `nodes`."""
        return None if self.codes is None else self.codes[nodes][:, nodes]

    def get_network_inputs(self, rows: NDArray) -> NDArray:
        """Return the input rows at the indices `rows`, minus any offset, in `row_shape`."""
        values = self.rows[rows]
        if self.preprocessor.offset is not None:
            values = to_dense(values, np.float64) - self.preprocessor.offset
        return to_dense(values).reshape(-1, *self.row_shape)

    def project_nodes(self, nodes: NDArray, pca: PrincipalComponents | None) -> ProjectedNodes:
        """Fit the encoder's linear projection to a subset of the training points.

        `redact_points` first alters the points that the projection would reveal.

        Args:
            nodes: Ascending node indices.
            pca: The components to use if redaction changes no point; None to fit new ones.
        """
        original_points = self.nodes.points[nodes]
        labels = self.labels[nodes]
        points, support = redact_points(
            original_points, labels, self.nodes.multiplicities[nodes], self.signed
        )
        if self.pretrained is not None:
            points = original_points  # The network was trained on these.
        if pca is None or points is not original_points:
            pca = PrincipalComponents.fit(points, self.nodes.n_components)
        if pca is self.nodes.pca and nodes[-1] < self.nodes.pilot_size:
            coordinates = self.nodes.coordinates[nodes]
        else:
            coordinates = pca.transform(points)
        if self.pretrained is None or self.pretrained.projection is None:
            projection, projected = fit_encoder_projection(
                pca, coordinates, labels, self.signed, support.sum()
            )
        else:
            projection = self.pretrained.projection
            projected = normalize_rows(coordinates)
        return ProjectedNodes(
            original_points, labels, support, pca, coordinates, projection, projected
        )
