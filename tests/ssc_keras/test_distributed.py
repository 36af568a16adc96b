import os
import signal

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

from serving import Clusterer
from ssc_keras import SubspaceClustering
from ssc_keras.datasets import make_subspaces
from ssc_keras.metrics import accuracy, spre
from tests.helpers.commands import run_ssc  # noqa: F401

MEMORY_LIMIT = 400 * 10**6
POINTS, LABELS, _ = make_subspaces([15_000, 15_000, 40], 4, 40, noise=0.1, seed=0)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": MEMORY_LIMIT}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def make_estimator():
    return SubspaceClustering(3, max_samples=2000, random_state=0)


def test_fit_is_invariant_to_workers_and_chunks(client):
    results = []
    for n_workers, chunk_size in ((1, 7000), (2, 2500)):
        client.cluster.scale(n_workers)
        client.sync(client.cluster._correct_state)
        assert len(client.nthreads()) == n_workers
        model = make_estimator().fit(da.from_array(POINTS, (chunk_size, 25)))
        results.append(model.labels_.compute())
    assert_array_equal(*results)
    assert accuracy(results[0], make_estimator().fit(POINTS).labels_) == 1
    assert accuracy(LABELS, results[0]) == 1
    assert not any(client.run(lambda: "tensorflow" in __import__("sys").modules).values())


def test_predict_recovers_from_killed_worker(client, tmp_path):
    marker_path = tmp_path / "killed"

    def kill_worker_once(block, block_id=None):
        if block_id == (5, 0) and not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    model = make_estimator().fit(POINTS)
    points = da.from_array(POINTS, (3000, -1)).map_blocks(kill_worker_once, meta=POINTS[:0])
    assert_array_equal(model.predict(points).compute(), model.predict(POINTS))
    assert marker_path.exists()


def test_fit_handles_data_three_times_total_worker_memory(client):
    chunk_size = 10_000
    bases = np.float32(make_subspaces([1] * 3, 4, 400, seed=0).bases)

    def generate_block(block_id=None):
        weights = np.random.default_rng(block_id[0]).standard_normal((chunk_size, 4), np.float32)
        return weights @ bases[block_id[0] % 3].T

    points = da.map_blocks(generate_block, chunks=((chunk_size,) * 150, (400,)), meta=POINTS[:0])
    assert points.nbytes >= 3 * 2 * MEMORY_LIMIT
    labels = make_estimator().fit(points).labels_.compute()
    assert accuracy(np.arange(150).repeat(chunk_size) % 3, labels) == 1


def test_infinity_error_gives_global_row_index(client):
    points = POINTS.copy()
    points[12_345, 3] = np.inf
    with pytest.raises(ValueError, match="row 12345, column 3"):
        make_estimator().fit(da.from_array(points, (5000, -1)))
    with pytest.raises(ValueError, match="row 12345, column 3"):
        make_estimator().fit(POINTS).predict(da.from_array(points, (5000, -1))).compute()


@pytest.mark.parametrize("extension", ["npy", "parquet"])
def test_commands_accept_scheduler_and_multiple_files(client, run_python, tmp_path, extension):
    file_names = [f"{number}.{extension}" for number in range(3)]
    file_indices = np.array_split(np.arange(len(POINTS)), 3)
    for name, indices in zip(file_names, file_indices, strict=True):
        if extension == "npy":
            np.save(tmp_path / name, POINTS[indices])
        else:
            table = pd.DataFrame(POINTS[indices]).add_prefix("band").assign(id=indices)
            table.to_parquet(tmp_path / name)
    arguments = [*file_names, "--scheduler", client.scheduler.address]
    run_python(
        "-m", "ssc_keras", "fit", *arguments, "-k", 3, "--max-samples", 2000, "-o", "fit.csv"
    )
    run_python("-m", "serving.cluster", *arguments, "-o", "workers.csv")
    run_python("-m", "serving.cluster", *file_names, "-o", "local.csv")
    labels = pd.read_csv(tmp_path / "fit.csv")
    assert accuracy(LABELS, labels.label) == 1
    if extension == "parquet":
        assert labels.id.tolist() == list(range(len(POINTS)))
    for name in ("workers.csv", "local.csv"):
        assert (tmp_path / name).read_text() == (tmp_path / "fit.csv").read_text()


def test_fit_command_counts_zero_rows_of_multiple_files_if_affine(run_ssc, tmp_path):  # noqa: F811
    rng = np.random.default_rng(0)
    points = np.repeat([[0, 0, 0], [9, 5, 1]], 200, axis=0) + rng.standard_normal((400, 3))
    points[:100] = 0
    for number in range(2):
        np.save(tmp_path / f"{number}.npy", points[number::2])
    run_ssc("fit 0.npy 1.npy -k 2 --affine -o labels.csv")
    assert Clusterer(tmp_path / "model.onnx").label_map.cluster_sizes.tolist() == [200, 200]


def test_representation_matrix_matches_sample_rows_despite_zero_rows():
    points = POINTS.copy()
    points[::3] = 0
    with pytest.warns(UserWarning, match="All-zero"):
        model = make_estimator().fit(da.from_array(points, (7000, -1)))
    assert model.representation_matrix_.shape == 2 * model.sample_rows_.shape
    assert spre(LABELS[model.sample_rows_], model.representation_matrix_) < 0.01


@pytest.mark.parametrize("method_name", ["fit", "predict", "novelty"])
def test_array_of_unknown_length_gets_advice(fitted_estimator, noisy_subspaces, method_name):
    points = da.from_array(noisy_subspaces[0], chunks=100)
    with pytest.raises(ValueError, match=r"compute_chunk_sizes\(\)"):
        getattr(fitted_estimator, method_name)(points[points[:, 0] > 0])
