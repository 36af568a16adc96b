import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from ssc_keras import RidgeSolve
from tests.ssc_keras.encoder.helpers import build_eager_network, fit_network


@pytest.mark.parametrize(
    ("activation", "apply_activation"), [("tanh", np.tanh), ("relu", lambda z: z.clip(0))]
)
def test_ridge_solve_matches_scikit_learn_and_loss_precedes_shrinkage(
    points, codes, dense_codes, activation, apply_activation
):
    solver = RidgeSolve(points, codes, beta=0.7)
    network = fit_network(points, codes, solver=solver, hidden_activation=activation)
    hidden = apply_activation(points.astype(float) @ network.w1.numpy())
    reference = Ridge(0.7, fit_intercept=False).fit(hidden, dense_codes)
    assert_allclose(network.w2.numpy(), reference.coef_.T, atol=1e-5)
    expected_loss = np.square(reference.predict(hidden) - dense_codes).sum(axis=1).mean()
    assert solver.losses[-1] == pytest.approx(expected_loss, rel=1e-4)
    loss = network.evaluate(points, codes, batch_size=400, verbose=0)
    assert loss == pytest.approx(expected_loss, rel=1e-4)


@pytest.mark.parametrize("case", ["fit", "callback", "dataset", "validation_split"])
def test_ridge_solve_uses_sample_weight_and_excludes_validation_rows(points, dense_codes, case):
    weights = np.random.default_rng(0).exponential(size=400).astype("float32")
    data = (points, dense_codes)
    if case == "dataset":
        data = (tf.data.Dataset.from_tensor_slices((points, dense_codes, weights)).batch(200),)
    fit_options = {
        "fit": {"sample_weight": weights, "batch_size": 400},
        "validation_split": {"sample_weight": weights, "batch_size": 400, "validation_split": 0.25},
    }.get(case, {})
    solver = RidgeSolve(*data, beta=0.5, sample_weight=weights if case == "callback" else None)
    network = build_eager_network()
    network.fit(*data, callbacks=[solver], shuffle=False, verbose=0, **fit_options)
    rows = slice(300 if case == "validation_split" else 400)
    hidden = np.tanh(points.astype(float) @ network.w1.numpy())
    reference = Ridge(0.5, fit_intercept=False).fit(hidden[rows], dense_codes[rows], weights[rows])
    assert_allclose(network.w2.numpy(), reference.coef_.T, atol=1e-4)


def test_ridge_solve_rejects_points_that_may_include_validation_rows(points, dense_codes):
    solver = RidgeSolve(points, dense_codes)
    validation_data = points[300:], dense_codes[300:]
    for options in ({"validation_data": validation_data}, {"validation_split": 0.1}):
        with pytest.raises(ValueError, match="validation rows"):
            build_eager_network().fit(
                points[:300], dense_codes[:300], callbacks=[solver], **options
            )


def test_ridge_solve_rejects_mismatched_row_counts(points, codes):
    with pytest.raises(ValueError, match="10 points but 400 codes"):
        RidgeSolve(points[:10], codes)


@pytest.mark.parametrize(
    "wrap_callback", [lambda solver: solver, lambda solver: keras.callbacks.CallbackList([solver])]
)
def test_fit_finds_ridge_solve_outside_a_list(points, dense_codes, wrap_callback):
    callbacks = wrap_callback(RidgeSolve(points, dense_codes))
    with pytest.raises(ValueError, match="validation rows"):
        build_eager_network().fit(
            points[:300], dense_codes[:300], callbacks=callbacks, validation_split=0.1
        )
