"""The held-out log-likelihood ratio of clusters against a single-Gaussian null model."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from ssc_keras._utils.labels import group_indices
from ssc_keras._utils.linalg import normalize_rows
from ssc_keras.preprocessing.nodes import Nodes
from ssc_keras.preprocessing.pca import compute_principal_components

_WIDTHS = 4, 24  # Few points are best modelled on few components.
_MAX_CLUSTERS = 40  # They estimate the mean over clusters well enough.
_RIDGES = np.geomspace(3, 3e-4, 5)  # Relative to the mean eigenvalue; the best is used.


def compute_likelihood_ratio(nodes: Nodes, labels: NDArray) -> float:
    """Return a pilot node's log-likelihood gain from its cluster's model, less its label's cost.

    It is the mean over clusters, so that a large one does not dominate.
    """
    widths = {min(width, len(labels) // 2 + 1) for width in _WIDTHS}
    return max(_compute_ratio(nodes.coordinates[:, :width], labels) for width in widths)


def _compute_ratio(coordinates: NDArray, labels: NDArray) -> float:
    points = originals = normalize_rows(coordinates)
    inverse = np.eye(points.shape[1])
    for _ in range(4):  # Tyler's iteration, after which any single Gaussian is isotropic.
        eigenvalues, components = compute_principal_components(points, points.shape[1])
        points = normalize_rows(points @ (components / np.sqrt(eigenvalues)))
        inverse = inverse @ (components * np.sqrt(eigenvalues / eigenvalues[0]))

    def score_rows(rows: NDArray | slice) -> NDArray:
        normal = normalize_rows(originals[rows].mean(axis=0)[None] @ inverse)
        return _compute_log_densities(points[rows].astype(np.float64), normal)

    null = score_rows(slice(None))
    clusters = [members for members in group_indices(labels) if len(members) > 2]
    ratios = [
        np.mean(score_rows(members) - null[members]) + np.log(len(members) / len(points))
        for members in clusters[:_MAX_CLUSTERS]
    ]
    return float(np.mean(ratios)) if len(ratios) > 1 else -np.inf


def _compute_log_densities(points: NDArray, normal: NDArray) -> NDArray:
    """Return each unit point's leave-one-out log density, under the model that fits best.

    Points around the origin are an angular Gaussian. Points on one side of it are a Gaussian in
    the hyperplane through their mean, whose `normal` has shape (1, d).
    """
    n_points, width = points.shape
    distances, log_volumes = _compute_leave_one_out(points, 1)
    log_sphere_area = np.log(2) + width / 2 * np.log(np.pi) - gammaln(width / 2)
    models = [*(-log_volumes - width / 2 * np.log(distances) - log_sphere_area)]
    if width > 1 and (heights := points @ normal[0]).min() > 0:
        planar = points / heights[:, None] @ np.linalg.svd(normal)[2][1:].T
        planar -= planar.mean(axis=0)
        distances, log_volumes = _compute_leave_one_out(planar, n_points / (n_points - 1))
        log_jacobians = width * np.log(heights) + (width - 1) / 2 * np.log(2 * np.pi)
        models += [*(-log_volumes - distances / 2 - log_jacobians)]
    return max(models, key=np.sum)


def _compute_leave_one_out(points: NDArray, inflation: float) -> tuple[NDArray, NDArray]:
    """Return squared Mahalanobis norms and log volumes without each point: (n_ridges, n) each.

    If the mean was fitted too, a point lies `inflation` times farther from the mean of the others.
    """
    eigenvalues, components = np.linalg.eigh(points.T @ points)
    ridged = np.abs(eigenvalues) + _RIDGES[:, None] * (eigenvalues.mean() + 1e-12)
    leverages = np.clip((inflation / ridged) @ np.square(points @ components).T, 1e-12, 1 - 1e-9)
    counts = max(len(points) - 1, 1) * (1 + _RIDGES[:, None])
    log_determinants = np.log(ridged / counts).sum(axis=1, keepdims=True) + np.log1p(-leverages)
    # The Sherman-Morrison formula.
    return inflation * counts * leverages / (1 - leverages), log_determinants / 2
