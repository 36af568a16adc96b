"""For each stage of the default clustering, data that is clustered incorrectly without it.

`benchmarks/ablation.py` shows how to disable a stage. Its test must then fail.
"""

import numpy as np

from ssc_keras import cluster_points
from ssc_keras.datasets import make_subspaces
from ssc_keras.metrics import accuracy
from tests.ssc_keras.cluster.helpers import fit_estimator

STRONG_NUISANCE_SCALES = np.r_[np.geomspace(60, 5, 10), np.ones(100)]


def compute_accuracy(points, labels):
    return accuracy(labels, cluster_points(points, labels.max() + 1).labels)


def make_blobs(noise_scales, center_scale, offset=33, cluster_size=60):
    """Return six classes whose means differ in the last 60 features, with noise in all features."""
    rng = np.random.default_rng(0)
    labels = np.arange(6 * cluster_size) % 6
    centers = center_scale * rng.standard_normal((6, len(noise_scales)))
    centers[:, :-60] = 0
    noise = noise_scales * rng.standard_normal((len(labels), len(noise_scales)))
    return offset + centers[labels] + noise, labels


def test_whitened_pca_suppresses_strong_nuisance_directions():
    points, labels = make_blobs(STRONG_NUISANCE_SCALES, 1.6)
    assert compute_accuracy(points, labels) > 0.95


def test_within_cluster_whitening_suppresses_nuisance_that_pca_leaves():
    points, labels = make_blobs(np.r_[np.geomspace(20, 3, 20), np.ones(100)], 1.2)
    assert compute_accuracy(points, labels) > 0.9


def test_centered_pca_suppresses_isotropic_noise():
    points, labels = make_blobs(np.ones(300), 0.55, offset=3, cluster_size=150)
    assert compute_accuracy(points, labels) > 0.85


def test_paris_linkage_separates_closed_curves():
    rng = np.random.default_rng(0)
    labels = np.arange(1500) % 3
    angles = rng.uniform(0, 2 * np.pi, (1500, 1)) * np.arange(1, 4)
    harmonics = np.c_[np.cos(angles), np.sin(angles)]
    points = np.einsum("nw,nwd->nd", harmonics, rng.standard_normal((3, 6, 10))[labels])
    points += 0.35 * rng.standard_normal((1500, 10)) + 9
    assert compute_accuracy(points, labels) > 0.98


def test_ward_linkage_groups_disconnected_subclusters():
    rng = np.random.default_rng(0)
    subclusters = np.arange(480) % 24
    centers = np.eye(20)[np.arange(24) % 3] + 0.17 * rng.standard_normal((24, 20))
    points = centers[subclusters] + 0.04 * rng.standard_normal((480, 20)) * 0.8 ** np.arange(20)
    assert compute_accuracy(points, subclusters % 3) > 0.97


def test_spectral_candidate_finds_very_noisy_subspaces():
    points, labels, _ = make_subspaces([1000] * 4, 8, 20, noise=1.0, seed=0)
    assert compute_accuracy(points, labels) > 0.6


def test_subspace_recovery_separates_intersecting_subspaces():
    points, labels, _ = make_subspaces([200] * 5, 6, 9, seed=0)
    assert compute_accuracy(points, labels) == 1


def test_screening_excludes_outliers_from_graph():
    points, labels, _ = make_subspaces([150] * 4, 4, 200, noise=0.1, n_outliers=200, seed=0)
    model = fit_estimator(points)
    assert model.n_clusters_ == 4
    outlier_codes = model.representation_matrix_[labels < 0]
    assert np.mean(outlier_codes.count_nonzero(axis=1) == 0) > 0.95
    assert "Outliers that were excluded" in model.summary()


def test_noise_cluster_is_reassigned():
    """Rows of every class share one corruption, and so are each other's nearest neighbors."""
    points, labels = make_blobs(STRONG_NUISANCE_SCALES, 1.6)
    rng = np.random.default_rng(0)
    corruption = 0.8 * rng.standard_normal(100) + 1.5 * rng.standard_normal((54, 100))
    points[:54, 10:] = 33 + 0.5 * (points[:54, 10:] - 33) + corruption
    assert compute_accuracy(points, labels) > 0.94


def test_weak_nodes_are_reassigned_to_nearest_mean():
    points, labels = make_blobs(np.ones(100), 0.5, offset=0, cluster_size=50)
    assert compute_accuracy(points, labels) > 0.875


def test_label_propagation_corrects_impure_communities():
    points, labels, _ = make_subspaces([20] * 40, 3, 20, noise=0.5, seed=0)
    assert compute_accuracy(points, labels) > 0.675
