"""Rewrite the sums over each cluster's columns: as products, they are quadratic in clusters."""

from collections import Counter

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import make_node

_MIN_SAVING = 128  # A gathered value costs about as much as this many multiplications.


def rewrite_segment_sums(model: onnx.ModelProto) -> onnx.ModelProto:
    """Replace each product with a large one-hot matrix by gathers and a sum, in place."""
    graph = model.graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    use_counts = Counter(name for node in graph.node for name in node.input)
    nodes = []
    for node in graph.node:
        tensor = tensors.get(node.input[1]) if node.op_type == "MatMul" else None
        members = None
        if tensor is not None and use_counts[tensor.name] == 1:
            members = _list_members(onnx.numpy_helper.to_array(tensor))
        if tensor is None or members is None:
            nodes.append(node)
            continue
        if np.array_equal(members, [np.arange(tensor.dims[0])]):
            nodes.append(make_node("Identity", node.input[:1], node.output))
        else:
            nodes += _build_nodes(node.input[0], members, node.output[0])
        graph.initializer.remove(tensor)
    del graph.node[:]
    graph.node.extend(nodes)
    return model


def _list_members(matrix: NDArray) -> NDArray | None:
    """Return the rows that are 1 in each column, shape (max_size, n_columns), padded with -1.

    Return None unless `matrix` holds only 0 and 1, and gathering would be faster.
    """
    if matrix.ndim != 2 or len(matrix) < _MIN_SAVING or not np.isin(matrix[0], (0, 1)).all():
        return None
    columns, rows = np.nonzero(matrix.T)
    ranks = np.arange(len(columns)) - np.searchsorted(columns, columns)
    max_size = ranks.max(initial=0) + 1
    if (matrix[rows, columns] != 1).any() or _MIN_SAVING * max_size > len(matrix):
        return None
    members = np.full((max_size, matrix.shape[1]), -1, np.int64)
    members[ranks, columns] = rows
    return members


def _build_nodes(source: str, members: NDArray, target: str) -> list[onnx.NodeProto]:
    """Return nodes that sum the columns `members` of `source`, ignoring the index -1.

    They work on the transpose, because whole rows are gathered far faster than single values.
    `Sum` adds several such terms faster than `ReduceSum` reduces one tensor of them all.
    """

    def make_constant(name: str, values: NDArray) -> onnx.NodeProto:
        return make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(values))

    transposed = f"{target}/transposed"
    nodes = [make_node("Transpose", [source], [transposed])]
    terms = []
    for rank, indices in enumerate(members):
        term = f"{target}/term_{rank}"
        nodes.append(make_constant(f"{term}/indices", indices))
        nodes.append(make_node("Gather", [transposed, f"{term}/indices"], [term]))
        if (indices < 0).any():
            mask = (indices[:, None] >= 0).astype(np.float32)
            nodes.append(make_constant(f"{term}/mask", mask))
            nodes.append(make_node("Mul", [term, f"{term}/mask"], [f"{term}/masked"]))
            term += "/masked"
        terms.append(term)
    nodes.append(make_node("Sum", terms, [f"{target}/sums"]))
    nodes.append(make_node("Transpose", [f"{target}/sums"], [target]))
    return nodes
