"""The single-hidden-layer network that predicts sparse codes."""

import inspect
import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import keras
import tensorflow as tf

from ssc_keras._utils.blocks import to_dense
from ssc_keras._utils.configs import construct_from_config
from ssc_keras.encoder.callbacks import RidgeSolve
from ssc_keras.encoder.layers.shrinkage import Shrinkage

_HIDDEN_ACTIVATIONS = ("tanh", "relu", "shrinkage", "square")
_OUTPUT_ACTIVATIONS = ("shrinkage", "relu", "linear")


@keras.saving.register_keras_serializable("ssc_keras")
class SHNN(keras.Model):
    """The single-hidden-layer network x = f(g(y W1) W2), from a point y to its sparse code x.

    >>> model = SHNN(n_atoms=len(points), hidden_units=512)
    >>> model.compile(optimizer="adam")
    >>> model.fit(points, codes, epochs=5, callbacks=[RidgeSolve(points, codes)])

    The input has shape (n, d), or any shape (n, ...) that the backbone accepts. The output and
    the targets have shape (n, n_atoms). Inputs and targets may be sparse.

    The loss is computed before f, as in Eq. 7 of the SSC-LOMP paper; by default it is the squared
    error of a code. The optimizer does not update W2: `RidgeSolve` solves it. The network computes
    in float32, whatever the dtype policy of Keras is.

    Args:
        n_atoms: The length of a code.
        hidden_units: The width of the hidden layer. Keep it well below the number of points, or
            the network memorizes them.
        theta: The threshold of f, if that is "shrinkage".
        hidden_activation: g: "tanh", "relu", "shrinkage" or "square", which is z |z|. W1 is
            initialized at a scale that suits rows of unit norm.
        output_activation: f: "shrinkage", "relu" or "linear".
        trainable_theta: Whether the optimizer updates `theta`, to lower the error after f.
        hidden_theta: The threshold of g, if that is "shrinkage".
        backbone: A Keras layer or model in front of W1, trained with it. Its output is flattened.
        seed: The seed of the initial weights.
        **kwargs: The arguments of `keras.Model`, such as `name`.

    Attributes:
        w1: The input weights, shape (d, hidden_units), once the model is built.
        w2: The output weights, shape (hidden_units, n_atoms).
    """

    def __init__(
        self,
        n_atoms: int,
        hidden_units: int = 512,
        *,
        theta: float = 0.01,
        hidden_activation: str = "tanh",
        output_activation: str = "shrinkage",
        trainable_theta: bool = False,
        hidden_theta: float = 0.5,
        backbone: keras.Layer | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        if n_atoms < 1:
            raise ValueError(f"n_atoms must be at least 1; got {n_atoms}.")
        if hidden_units < 1:
            raise ValueError(f"hidden_units must be at least 1; got {hidden_units}.")
        if hidden_activation not in _HIDDEN_ACTIVATIONS:
            raise ValueError(
                f"hidden_activation must be one of {_HIDDEN_ACTIVATIONS}; "
                f"got {hidden_activation!r}."
            )
        if output_activation not in _OUTPUT_ACTIVATIONS:
            raise ValueError(
                f"output_activation must be one of {_OUTPUT_ACTIVATIONS}; "
                f"got {output_activation!r}."
            )
        self.n_atoms = int(n_atoms)
        self.hidden_units = int(hidden_units)
        self._config: dict[str, Any] = {
            "n_atoms": self.n_atoms,
            "hidden_units": self.hidden_units,
            "theta": float(theta),
            "hidden_activation": hidden_activation,
            "output_activation": output_activation,
            "trainable_theta": trainable_theta,
            "hidden_theta": float(hidden_theta),
            "seed": int(seed) if isinstance(seed, Integral) else seed,
        }
        # Keras stores the weights of these sublayers under their attribute names.
        self.backbone = backbone
        self.hidden_activation = _build_activation("hidden", hidden_activation, hidden_theta)
        self.output_activation: keras.Layer = _build_activation(
            "output", output_activation, theta, trainable_theta
        )

    def build(self, input_shape: Any) -> None:
        if self.backbone is not None:
            input_shape = self.backbone(keras.Input(input_shape[1:], dtype="float32")).shape
        seed = self._config["seed"]
        self.w1 = self.add_weight(
            (math.prod(input_shape[1:]), self.hidden_units),
            keras.initializers.RandomNormal(stddev=1.0, seed=seed),
            name="w1",
        )
        self.w2 = self.add_weight(
            (self.hidden_units, self.n_atoms),
            keras.initializers.GlorotUniform(seed),
            trainable=False,
            name="w2",
        )

    def compute_hidden(self, points: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Compute the hidden activations g(y W1), the paper's H.

        Args:
            points: A batch of n inputs, dense or sparse.
            training: Whether the backbone runs in training mode.

        Returns:
            Shape (n, hidden_units).
        """
        features = to_dense(points)
        if self.backbone is not None:
            features = to_dense(self.backbone(features, training=training))
        features = tf.reshape(features, [-1, self.w1.shape[0]])
        return self.hidden_activation(tf.matmul(features, self.w1))

    def call(self, points: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Return the codes of a batch of `points`, shape (n, n_atoms)."""
        preactivations = tf.matmul(self.compute_hidden(points, training), self.w2)
        codes = self.output_activation(preactivations)
        codes._preactivations = preactivations  # For the loss; Keras's softmax keeps logits so.
        return codes

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """Run `keras.Model.fit`, after passing its arguments to each `RidgeSolve` callback."""
        arguments = inspect.signature(super().fit).bind(*args, **kwargs).arguments
        callbacks = arguments.get("callbacks")
        if isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks = callbacks.callbacks
        for callback in keras.tree.flatten(callbacks):
            if isinstance(callback, RidgeSolve):
                callback.set_fit_arguments(arguments)
        return super().fit(*args, **kwargs)

    def compile(self, optimizer: Any = "adam", loss: Any = None, **kwargs: Any) -> None:
        """Run `keras.Model.compile`, with the squared error of a code as the default `loss`."""
        super().compile(optimizer=optimizer, loss=squared_error if loss is None else loss, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Restore the optimizer, which Keras skips for a model that overrides `compile`."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built:
            self.optimizer.build(self.trainable_variables)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        """Compute the compiled loss between the targets and the outputs before f."""
        if y is None:
            raise ValueError(
                "SHNN expects a target code for each point; got y=None. To learn the points' own "
                "OMP codes: codes = ssc_keras.omp(X), then "
                "network.fit(X, codes, callbacks=[ssc_keras.RidgeSolve(X, codes)])."
            )
        targets = to_dense(y)
        preactivations = y_pred._preactivations
        loss = super().compute_loss(x, targets, preactivations, sample_weight, training)
        if self.output_activation.trainable_weights:
            # The loss does not depend on theta. This term is zero, but gives theta the gradient
            # of the error after shrinkage.
            codes = self.output_activation(tf.stop_gradient(preactivations))
            error = tf.reduce_mean(squared_error(targets, codes))
            loss += error - tf.stop_gradient(error)
        return loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        return super().compute_metrics(x, to_dense(y), y_pred, sample_weight)

    def get_config(self) -> dict[str, Any]:
        backbone = keras.saving.serialize_keras_object(self.backbone)
        return super().get_config() | dict(self._config) | {"backbone": backbone}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> SHNN:
        backbone = keras.saving.deserialize_keras_object(config["backbone"])
        config = config | {"backbone": backbone}
        if cls is SHNN:
            return construct_from_config(cls, config)
        # A subclass may forward **kwargs, so its signature cannot be used to filter the keys.
        return cls(**config)


@keras.saving.register_keras_serializable("ssc_keras")
def squared_error(codes: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    """Return the squared error of each code, summed over atoms.

    For long codes, the gradient of a mean would fall below the optimizer's epsilon.
    """
    return tf.reduce_sum(tf.square(codes - predicted), axis=-1)


def square_signed(values: tf.Tensor) -> tf.Tensor:
    """Return z |z| for each z in `values`."""
    return values * tf.abs(values)


def _build_activation(
    layer_name: str, activation: str, theta: float, trainable_theta: bool = False
) -> Callable[..., tf.Tensor]:
    if activation == "square":
        return square_signed
    if activation == "shrinkage":
        return Shrinkage(theta, trainable_theta, dtype="float32", name=f"{layer_name}_shrinkage")
    return keras.layers.Activation(activation, dtype="float32")
