import keras
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import export
from serving import Clusterer
from ssc_keras import Labeller, RidgeSolve
from tests.ssc_keras.encoder.helpers import build_eager_network


def test_from_network_builds_calibrated_exportable_labeller(noisy_subspaces, dense_codes, tmp_path):
    points, labels, new_points, new_labels = noisy_subspaces
    names = np.array(["a", "b", "c", "d"])
    network = build_eager_network(hidden_units=128)
    solver = RidgeSolve(points, dense_codes)
    network.fit(points, dense_codes, batch_size=400, callbacks=[solver], verbose=0)
    trained_w2 = network.w2.numpy()
    labeller = Labeller.from_network(network, points, names[labels])
    assert_array_equal(network.w2.numpy(), trained_w2)
    labeller.save(tmp_path / "labeller.keras")
    loaded = keras.models.load_model(tmp_path / "labeller.keras")
    clusterer = Clusterer(export.to_onnx(loaded, tmp_path / "model.onnx"))
    assert_array_equal(clusterer.names_of(clusterer.predict(new_points)), names[new_labels])
    assert 0.35 < clusterer.novelty(new_points).mean() < 0.65


def test_from_network_accepts_backbone_and_fewer_atoms_than_rows(
    digit_images, convolutional_backbone, tmp_path
):
    images, labels = digit_images
    targets = np.eye(10)[labels[:500]]
    network = build_eager_network(n_atoms=10, hidden_units=128, backbone=convolutional_backbone)
    solver = RidgeSolve(images[:500], targets)
    network.fit(images[:500], targets, batch_size=250, callbacks=[solver], verbose=0)
    labeller = Labeller.from_network(network, images[:500], labels[:500])
    clusterer = Clusterer(export.to_onnx(labeller, tmp_path / "model.onnx"))
    assert np.mean(clusterer.predict(images[500:]) == labels[500:]) > 0.8
    exported_network = Clusterer(export.to_onnx(network, tmp_path / "network.onnx"))
    assert exported_network.top_codes(images)[0].shape == (700, 10)


def test_from_network_rejects_empty_input(points):
    network = build_eager_network()
    network(points[:1])
    with pytest.raises(ValueError, match="X must have at least two rows; got shape"):
        Labeller.from_network(network, points[:0], [])
