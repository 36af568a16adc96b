import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ssc_keras import SHNN, LpShrinkage, RidgeSolve, Shrinkage, metrics, omp
from ssc_keras._utils.blocks import to_csr
from ssc_keras.datasets import make_subspaces
from tests.ssc_keras.encoder.helpers import build_eager_network, fit_network


def test_shnn_fit_trains_only_w1_and_lowers_loss(points, codes):
    solver = RidgeSolve(points, codes)
    network = fit_network(points, codes, epochs=8, solver=solver)
    assert [weight.name for weight in network.trainable_weights] == ["w1"]
    assert network.history.history["ridge_loss"] == solver.losses[1:]
    assert (np.diff(solver.losses) < 0).all()
    assert solver.losses[-1] < 0.99 * solver.losses[0]


@pytest.mark.parametrize("trainable_theta", [False, True])
def test_shnn_fit_updates_theta_only_if_trainable(points, codes, trainable_theta):
    network = fit_network(points, codes, theta=0.05, trainable_theta=trainable_theta)
    theta = float(network.output_activation.theta.numpy())
    assert theta >= 0
    assert (theta != pytest.approx(0.05)) == trainable_theta


@pytest.mark.parametrize("container", ["dense", "scipy", "tensor", "dataset"])
def test_shnn_fit_accepts_target_container_with_validation_and_callbacks(
    points, codes, dense_codes, container, tmp_path
):
    targets = {"dense": dense_codes, "scipy": to_csr(codes)}.get(container, codes)
    training_data = validation_data = (points, targets)
    if container == "dataset":
        validation_data = tf.data.Dataset.from_tensor_slices((points, targets)).batch(50)
        training_data = (validation_data,)
    network = SHNN(400, 16, seed=0)
    network.compile(optimizer="adam", metrics=["mae"])
    callbacks = [
        RidgeSolve(*training_data),
        keras.callbacks.EarlyStopping("ridge_loss", min_delta=1, patience=1, mode="min"),
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras"),
    ]
    history = network.fit(
        *training_data,
        epochs=9,
        callbacks=callbacks,
        shuffle=False,
        verbose=0,
        validation_data=validation_data,
        validation_batch_size=50,
    )
    assert len(history.epoch) == 2
    assert_allclose(history.history["val_loss"], history.history["ridge_loss"], rtol=1e-4)


def test_shnn_fit_calls_backbone_once_per_step(points, dense_codes):
    batch_norm = keras.layers.BatchNormalization(momentum=0.5)
    shifted = points + 1
    build_eager_network(backbone=batch_norm).fit(shifted, dense_codes, batch_size=400, verbose=0)
    assert_allclose(batch_norm.moving_mean.numpy(), shifted.mean(axis=0) / 2, rtol=1e-4)


def test_saved_models_load_in_new_process(points, codes, run_python, tmp_path):
    backbone = keras.Sequential([keras.layers.Dense(8), LpShrinkage(0.01, 0.3)])
    activations = {"hidden_activation": "shrinkage", "output_activation": "relu"}
    models = [
        fit_network(points, codes, trainable_theta=True),
        fit_network(points, codes, backbone=backbone, **activations),
        keras.Sequential([keras.Input((30,)), Shrinkage(0.1)]),
    ]
    np.save(tmp_path / "points.npy", points)
    for index, model in enumerate(models):
        model.save(tmp_path / f"{index}.keras")
    run_python(
        "-c",
        "import ssc_keras, keras, numpy as np\n"
        "for n in range(3):\n"
        "    np.save(str(n), keras.models.load_model(f'{n}.keras')(np.load('points.npy')))",
    )
    for index, model in enumerate(models):
        assert_allclose(np.load(tmp_path / f"{index}.npy"), model(points), atol=1e-6)


def test_loaded_shnn_restores_optimizer_state(points, codes, tmp_path):
    fit_network(points, codes).save(tmp_path / "network.keras")
    assert keras.models.load_model(tmp_path / "network.keras").optimizer.iterations.numpy() == 13


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([0.02, 0.1]))
def test_shnn_codes_within_theta_of_omp_are_subspace_preserving(seed, theta):
    """Theorem 1 of the SSC-LOMP paper."""
    points, labels, _ = make_subspaces([25] * 3, 3, 20, seed=seed)
    codes = to_csr(omp(points, n_nonzero=20))
    codes = codes.multiply(abs(codes) > 1e-4).tocsr()  # Remove rounding error.
    assert metrics.sprp(labels, codes) == 1
    network = SHNN(75, 300, theta=theta, seed=seed)
    solver = RidgeSolve(points, codes, ridge=1e-7)
    solver.set_model(network)
    solver.solve()
    preactivations = network.compute_hidden(points).numpy() @ network.w2.numpy()
    is_within_theta = np.abs(preactivations - codes.toarray()).max(axis=1) < theta
    is_other_subspace = (labels[:, None] != labels)[is_within_theta]
    assert preactivations[is_within_theta][is_other_subspace].any()
    assert not network(points).numpy()[is_within_theta][is_other_subspace].any()


@pytest.mark.parametrize("is_dataset", [False, True])
def test_shnn_fit_without_targets_raises_and_shows_how_to_compute_them(points, is_dataset):
    network = SHNN(len(points), hidden_units=8)
    network.compile()
    inputs = tf.data.Dataset.from_tensor_slices(points).batch(100) if is_dataset else points
    with pytest.raises(ValueError, match=r"codes = ssc_keras\.omp\(X\)"):
        network.fit(inputs, shuffle=False, verbose=0)


def test_network_accepts_numpy_integer_seed(points):
    expected = SHNN(4, 4, seed=3)(points)
    np.testing.assert_array_equal(SHNN(4, 4, seed=np.int64(3))(points), expected)
