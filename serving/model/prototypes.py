"""Read an exported model's prototypes: centroids of its training rows, and the encoder's W1."""

import numpy as np
from numpy.typing import NDArray

from serving.model import file_format
from serving.model.onnx_messages import parse_model


def read_prototypes(file_bytes: bytes) -> NDArray | None:
    """Return the prototypes, shape (n_prototypes, width), or None if the graph has none."""
    graph = parse_model(file_bytes).graph
    embedding_names = {file_format.EMBEDDING}
    embedding_names.update(
        node.input[0]
        for node in graph.node
        if node.op_type == "Identity" and node.output[0] == file_format.EMBEDDING
    )
    # The hidden activation, z |z|, is the only Abs of a product with the embedding.
    abs_inputs = {node.input[0] for node in graph.node if node.op_type == "Abs"}
    weight_names = {
        node.input[1]
        for node in graph.node
        if node.op_type == "MatMul"
        and node.input[0] in embedding_names
        and node.output[0] in abs_inputs
    }
    for tensor in graph.initializer:
        if tensor.name in weight_names:
            return np.frombuffer(tensor.raw_data, "<f4").reshape(tensor.dims).T
    return None
