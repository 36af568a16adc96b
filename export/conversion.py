"""Convert a Keras model to an ONNX graph with the names in `serving.model.file_format`."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from serving.model import file_format

_OPSET_VERSION = 17
_IR_VERSION = 8

type ForwardPass = Callable[[tf.Tensor], dict[str, tf.Tensor]]


def build_forward_pass(network: Any, row_shape: tuple[int, ...], top_codes: int) -> ForwardPass:
    """Build the function that the exported graph computes.

    Args:
        network: A built `Labeller` or `SHNN`.
        row_shape: The shape in which `network` takes one row.
        top_codes: The number of largest code entries to output for each row; 0 for none.

    Returns:
        A function from points of shape (n_rows, n_features) to the graph's outputs by name.
    """
    # Without an outlier rule the label equals `nearest`, so `Clusterer.predict` can skip the
    # outlier score. This excludes a backbone, whose overflow only the outlier score detects.
    is_label_nearest = getattr(network, "has_prototypes", False) and not network.has_outlier_rule

    def compute_outputs(points: tf.Tensor) -> dict[str, tf.Tensor]:
        if len(row_shape) > 1:
            points = tf.reshape(points, [-1, *row_shape])
        network_outputs = network(points)
        if not isinstance(network_outputs, dict):
            network_outputs = {"codes": network_outputs}
        if is_label_nearest:
            network_outputs[file_format.LABEL] = network_outputs[file_format.NEAREST]

        names: tuple[str, ...] = file_format.SCORE_OUTPUTS
        if file_format.NOVELTY in network_outputs:
            names += (*file_format.NOVELTY_OUTPUTS, file_format.EMBEDDING)
        outputs = {name: network_outputs[name] for name in names if name in network_outputs}

        codes = network_outputs["codes"]
        n_entries = min(top_codes, codes.shape[1])
        if n_entries:
            indices = tf.math.top_k(tf.abs(codes), n_entries).indices
            outputs[file_format.CODE_INDICES] = indices
            outputs[file_format.CODE_VALUES] = tf.gather(codes, indices, batch_dims=1)
        return outputs

    return compute_outputs


def convert_to_onnx(
    forward_pass: ForwardPass, n_features: int, weights: list[keras.Variable]
) -> onnx.ModelProto:
    """Trace `forward_pass` and convert it to an ONNX model without metadata.

    Args:
        forward_pass: The result of `build_forward_pass`.
        n_features: The width of the graph's input.
        weights: Every variable that `forward_pass` reads.
    """
    # tf2onnx copies constants many times, so the weights are traced as inputs instead.
    weights_by_name = {f"weight_{index}": weight for index, weight in enumerate(weights)}
    signature = [tf.TensorSpec([None, n_features], tf.float32, name=file_format.POINTS)]
    for name, weight in weights_by_name.items():
        signature.append(tf.TensorSpec(weight.shape, weight.dtype, name))

    @tf.function(input_signature=signature, autograph=False)
    def run_stateless(points: tf.Tensor, *weight_values: tf.Tensor) -> dict[str, tf.Tensor]:
        with keras.StatelessScope(list(zip(weights, weight_values, strict=True))):
            return forward_pass(points)

    model, _ = tf2onnx.convert.from_function(run_stateless, signature, opset=_OPSET_VERSION)
    model.ir_version = _IR_VERSION
    _replace_inputs_with_initializers(model.graph, weights_by_name)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    return model


def _replace_inputs_with_initializers(
    graph: onnx.GraphProto, weights_by_name: dict[str, keras.Variable]
) -> None:
    """Remove the weights from the graph's inputs, and store those that a node reads."""
    used_names = {name for node in graph.node for name in node.input}
    weight_inputs = [value for value in graph.input if value.name in weights_by_name]
    for value in weight_inputs:
        graph.input.remove(value)
        if value.name in used_names:
            array = np.asarray(weights_by_name[value.name].numpy())
            graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
