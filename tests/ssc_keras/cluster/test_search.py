import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ssc_keras import cluster_points
from ssc_keras.metrics import accuracy
from tests.ssc_keras.cluster.helpers import fit_estimator

N_FRAMES = 25
N_TRACKS = 100


def make_trajectories(seed, region_offset):
    """Return noisy image tracks of two rigid bodies, which both lie in two regions of the image."""
    rng = np.random.default_rng(seed)
    times = np.linspace(0, 1, N_FRAMES)[:, None]
    bodies = []
    for _ in range(2):
        positions = 15 * rng.standard_normal((N_TRACKS, 3))
        positions[:, 0] += np.resize([region_offset, -region_offset], N_TRACKS)
        cameras = Rotation.from_rotvec(0.1 * times * rng.standard_normal(3)).as_matrix()[:, :2]
        shifts = 5 * (times * rng.standard_normal(2) + times**2 * rng.standard_normal(2))
        tracks = np.einsum("fij,pj->pfi", cameras, positions) + shifts
        bodies.append(tracks.reshape(N_TRACKS, -1))
    points = np.vstack(bodies) + 0.1 * rng.standard_normal((2 * N_TRACKS, 2 * N_FRAMES))
    return points, np.repeat([0, 1], N_TRACKS)


@pytest.mark.parametrize("seed", range(3))
def test_search_motion_separates_overlapping_rigid_bodies(seed):
    points, labels = make_trajectories(seed, region_offset=0)
    assert accuracy(labels, cluster_points(points, 2, affine=True).labels) > 0.95


def test_search_motion_keeps_its_graph_although_regions_are_cheaper_to_cut():
    points, _ = make_trajectories(0, region_offset=200)
    assert "whitened components" in fit_estimator(points, 2, affine=True).choice_
