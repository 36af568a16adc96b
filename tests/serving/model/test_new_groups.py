import numpy as np
import pytest
import scipy.sparse as sp

import export
from serving import Clusterer, Drift, Schema
from serving.model import row_sample
from serving.model.label_map import LabelMap
from serving.model.new_groups import add_to_sample, find_groups_in_sample
from tests.helpers.tiny_model import build_model_bytes

LABEL_MAP = LabelMap.from_labels([3, 5, 8, 9]).with_names({5: "billing"})
CENTERS = np.random.default_rng(0).normal(size=(6, 60))


def find_new_groups(points, outputs, label_map, prototypes=None):
    sample = row_sample.RowSample()
    add_to_sample(sample, points, outputs, texts=None)
    return find_groups_in_sample(sample, label_map, vocabulary=None, prototypes=prototypes)


def make_batch(n_rows, new_sizes=(), seed=0):
    """Return rows of four known blobs after those of the new blobs, and the model's outputs."""
    rng = np.random.default_rng(seed)
    blobs = rng.integers(4, size=n_rows)
    n_new = sum(new_sizes)
    blobs[:n_new] = np.repeat([4, 5][: len(new_sizes)], new_sizes)
    novelty = rng.random(n_rows)
    novelty[:n_new] = rng.uniform(0.9, 1, n_new)
    outputs = {
        "novelty": novelty,
        "outlier_score": novelty,
        "confidence": np.full(n_rows, 0.9),
        "nearest": np.array([3, 5, 8, 9, 5, 8])[blobs],
    }
    return CENTERS[blobs] + rng.normal(size=(n_rows, 60)), outputs


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_matrix])
def test_find_new_groups_separates_two_groups(convert):
    points, outputs = make_batch(500, (25, 60))
    outputs["confidence"][0] = 0
    large, small = find_new_groups(convert(points), outputs, LABEL_MAP)
    assert large.row_indices.tolist() == list(range(25, 85))
    assert small.row_indices.tolist() == list(range(1, 25))
    assert (small.size, small.nearest_label, large.nearest_label) == (24, 5, 8)
    assert set(small.example_indices) < set(small.row_indices)
    assert str(small).startswith("New group of 24 rows, nearest to cluster 5 ('billing').")


@pytest.mark.parametrize("n_rows", [0, 1, 15, 40, 500])
def test_find_new_groups_ignores_in_distribution_rows(n_rows):
    assert find_new_groups(*make_batch(n_rows), LABEL_MAP) == []


@pytest.mark.parametrize("n_noise_rows", [25, 250, 500])
def test_find_new_groups_ignores_incoherent_novel_rows(n_noise_rows):
    points, outputs = make_batch(500, (n_noise_rows,))
    points[:n_noise_rows] -= CENTERS[4]
    assert find_new_groups(points, outputs, LABEL_MAP) == []


def test_find_new_groups_ignores_cluster_that_is_usually_novel():
    points, outputs = make_batch(500, (25,))
    outputs["nearest"][:25] = 1
    label_map = LabelMap.from_labels([1, 3, 5, 8, 9])
    assert find_new_groups(points, outputs, label_map)
    config = label_map.get_config() | {"novelties": (0.95, 0.5, 0.5, 0.5, 0.5)}
    assert find_new_groups(points, outputs, LabelMap.from_config(config)) == []


def test_drift_estimates_group_size_from_bounded_sample(monkeypatch):
    monkeypatch.setattr(row_sample, "_MAX_ROWS", 2500)
    points, outputs = make_batch(20_000, (2000,))
    model = Clusterer(
        build_model_bytes(
            60, outputs=("label", *outputs), labels=(3, 5, 8), cluster_sizes="[1, 1, 1]"
        )
    )
    outputs["nearest"] = outputs["nearest"].clip(max=8)
    drift = Drift(model)
    for block in np.array_split(np.arange(20_000), 7):
        drift.add_outputs({name: values[block] for name, values in outputs.items()}, points[block])
    (group,) = drift.new_groups
    assert group.size == pytest.approx(2000, rel=0.15)
    assert len(group.row_indices) == pytest.approx(250, rel=0.15)
    assert group.row_indices.max() < 2000
    assert "New group of about" in str(drift)
    (unbatched_group,) = find_new_groups(points, outputs, model.label_map)
    assert unbatched_group.row_indices.tolist() == group.row_indices.tolist()


def test_drift_gives_keywords_and_examples_for_texts():
    # The model's novelty is the count of the vocabulary's last word.
    vocabulary = (*(f"word{index}" for index in range(40)), "parcel")
    outputs = ("label", "confidence", "outlier_score", "novelty", "nearest")
    file_bytes = build_model_bytes(
        41, Schema(vocabulary=vocabulary), outputs, cluster_sizes="[1, 1, 1]"
    )
    rng = np.random.default_rng(0)
    texts = [f"the {' '.join(rng.choice(vocabulary[:-1], 3))}" for _ in range(300)]
    texts[100:130] = [f"the parcel lost {index}" for index in range(30)]
    drift = Clusterer(file_bytes).drift(texts)
    (group,) = drift.new_groups
    assert group.row_indices.tolist() == list(range(100, 130))
    assert group.keywords == ("lost", "parcel")
    assert group.example_texts == tuple(texts[index] for index in group.example_indices)
    assert "lost, parcel" in str(drift)


@pytest.fixture(scope="module")
def exported_clusterer(fitted_estimator, tmp_path_factory):
    return Clusterer(export.to_onnx(fitted_estimator, tmp_path_factory.mktemp("model") / "m.onnx"))


def test_drift_reports_new_subspace_for_exported_model(exported_clusterer, noisy_subspaces):
    rng = np.random.default_rng(0)
    new_rows = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 30))
    drift = exported_clusterer.drift(noisy_subspaces[2])
    assert drift.new_groups == []
    (group,) = drift.add(new_rows).new_groups
    assert len(set(group.row_indices) ^ set(range(200, 230))) <= 3


@pytest.mark.parametrize("seed", range(3))
def test_drift_reports_tight_group_next_to_diffuse_cluster(
    exported_clusterer, noisy_subspaces, seed
):
    rng = np.random.default_rng(seed)
    new_rows = rng.normal(size=30) + 0.01 * rng.normal(size=(20, 30))
    (group,) = exported_clusterer.drift(np.vstack([noisy_subspaces[2], new_rows])).new_groups
    assert len(set(group.row_indices) ^ set(range(200, 220))) <= 2


def test_find_new_groups_uses_prototypes_for_rows_of_low_novelty():
    points, outputs = make_batch(500, (25,))
    rng = np.random.default_rng(1)
    outputs["novelty"][:25] = rng.random(25)
    outputs["embedding"] = points / np.linalg.norm(points, axis=1, keepdims=True)
    prototypes = CENTERS[:5].repeat(20, axis=0) + 0.3 * rng.normal(size=(100, 60))
    assert find_new_groups(points, outputs, LABEL_MAP) == []
    assert find_new_groups(points, outputs, LABEL_MAP, prototypes=prototypes) == []
    (group,) = find_new_groups(points, outputs, LABEL_MAP, prototypes=prototypes[:80])
    assert len(set(group.row_indices) ^ set(range(25))) <= 2


def test_get_prototypes_reads_the_hidden_weights(exported_clusterer, fitted_estimator):
    expected = fitted_estimator.labeller_.encoder.w1.numpy().T
    np.testing.assert_array_equal(exported_clusterer.get_prototypes(), expected)
    assert Clusterer(build_model_bytes(60)).get_prototypes() is None
