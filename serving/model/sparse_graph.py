"""Inference on sparse rows, in time proportional to their number of nonzero entries.

The exported graph takes dense rows, but reduces each at once to two norms and a projection. This
module computes those three from the sparse rows, and runs only the remainder of the graph.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from serving.model import file_format
from serving.model.onnx_messages import parse_model
from serving.model.serial_graph import SerialGraph

_REDUCTIONS = ["ReduceSum", "ReduceSum", "MatMul"]  # The l1 norm, the squared norm, the projection
_TINY = 1e-37  # The graph's lower bound on a divisor.
_N_TEST_ROWS = 8
_N_TEST_ENTRIES = 32
_TEST_TOLERANCE = 1e-3
_FLOAT_TENSOR_TYPE = b"\x0a\x02\x08\x01"  # TypeProto(tensor_type={elem_type: FLOAT}), serialized


class SparseGraph:
    """An exported graph whose operations on full-width rows are replaced by sparse ones.

    Args:
        file_bytes: The exported file.
        n_features: The width of the graph's input.

    Raises:
        ValueError: The graph does not start with two norms and a projection.
    """

    def __init__(self, file_bytes: bytes, n_features: int) -> None:
        model = parse_model(file_bytes)
        self._input_names, weights = _remove_wide_nodes(model.graph, n_features)
        match sorted(weights, key=np.ndim):
            case [projection] if projection.ndim == 2:
                self._idf = None
            case [idf, projection] if (idf.ndim, projection.ndim) == (1, 2):
                self._idf = idf
            case _:
                raise ValueError("Expected a projection, and at most one vector of column weights.")
        self._projection = projection
        self._remainder = SerialGraph(model.SerializeToString())

    def compute_outputs(self, rows: Any, names: tuple[str, ...]) -> list[NDArray]:
        """Compute the outputs `names` for a CSR matrix of shape (n_rows, n_features)."""
        # As in the graph, a row that is not finite gets NaN outputs.
        with np.errstate(over="ignore", invalid="ignore"):
            rows = rows.copy()
            rows.sum_duplicates()
            values = rows.data.astype(np.float32, copy=False)
            if self._idf is not None:
                values = np.copysign(np.log1p(np.abs(values)), values) * self._idf[rows.indices]
            l1_norms = _sum_rows(np.abs(values), rows.indptr)
            rows.data = values / np.repeat(np.maximum(l1_norms, _TINY), np.diff(rows.indptr))
            squared_norms = _sum_rows(np.square(rows.data), rows.indptr)
        inputs = l1_norms[:, None], squared_norms[:, None], rows @ self._projection
        feed = dict(zip(self._input_names, inputs, strict=True))
        return self._remainder.run(names, feed)

    def matches_session(self, session: Any) -> bool:
        """Return whether the scores equal those of the original graph on synthetic rows."""
        from scipy.sparse import csr_array

        # The largest entries of a component make a row whose scores are not saturated.
        components = self._projection[:, :_N_TEST_ROWS].T
        thresholds = np.sort(np.abs(components))[:, -_N_TEST_ENTRIES:][:, :1]
        rows = components * (np.abs(components) >= thresholds) / np.maximum(thresholds, _TINY)
        names = (file_format.OUTLIER_SCORE, file_format.CONFIDENCE)
        expected = session.run(names, {file_format.POINTS: rows})
        actual = self.compute_outputs(csr_array(rows), names)
        return np.allclose(actual, expected, rtol=0, atol=_TEST_TOLERANCE)


def create_sparse_graph(file_bytes: bytes, session: Any) -> SparseGraph | None:
    """Create the sparse form of a model, or return None if the model needs dense rows.

    A model needs dense rows if it centers them, has a backbone, or is a bare encoder.

    Args:
        file_bytes: The exported file.
        session: An onnxruntime session of that file, with which the result is compared.
    """
    try:
        graph = SparseGraph(file_bytes, session.get_inputs()[0].shape[1])
        return graph if graph.matches_session(session) else None
    except ValueError:
        return None


def _remove_wide_nodes(graph: Any, n_features: int) -> tuple[list[str], list[NDArray]]:
    """Remove the nodes that read full-width rows, and make their reductions the graph's inputs.

    Returns:
        The names of the new inputs, and the per-column weights of the removed nodes.
    """
    wide_names = {file_format.POINTS}
    removed_input_names = set()
    reductions = []
    for node in list(graph.node):  # ONNX requires a topological order.
        if wide_names.isdisjoint(node.input):
            continue
        removed_input_names.update(node.input)
        if node.op_type in _REDUCTIONS:
            reductions.append((node.op_type, node.output[0]))
        else:
            wide_names.update(node.output)
        graph.node.remove(node)
    reductions.sort(key=lambda reduction: reduction[0] == "MatMul")
    operators = [operator for operator, _ in reductions]
    if operators != _REDUCTIONS:
        raise ValueError(f"Expected the reductions {_REDUCTIONS}; got {operators}.")

    weights = []
    for index, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.name in removed_input_names and tensor.dims[:1] == [n_features]:
            weights.append(np.frombuffer(tensor.raw_data, "<f4").reshape(tensor.dims))
            del graph.initializer[index]
    input_names = [name for _, name in reductions]
    del graph.input[:]
    for name in input_names:
        graph.input.add(name=name, type=_FLOAT_TENSOR_TYPE)
    return input_names, weights


def _sum_rows(values: NDArray, indptr: NDArray) -> NDArray:
    """Sum the stored `values` of each row of a CSR matrix."""
    sums = np.zeros(len(indptr) - 1, values.dtype)
    has_entries = np.diff(indptr) > 0
    sums[has_entries] = np.add.reduceat(values, indptr[:-1][has_entries])
    return sums
