"""Single-threaded inference, for blocks of rows that run in parallel.

The graph's operators are too small for onnxruntime to divide well among threads.
"""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serving._utils.onnx_runtime import create_session
from serving.model import file_format
from serving.model.onnx_messages import parse_model

_LABEL_ONLY = (file_format.LABEL,)

type GraphFunction = Callable[[Any, tuple[str, ...]], list[NDArray]]
"""Takes a block of rows and the names of outputs, and returns those outputs."""


class SerialGraph:
    """A graph that runs on the calling thread. It has no thread pool, so it survives a fork.

    Args:
        model_bytes: A serialized ONNX model.
    """

    def __init__(self, model_bytes: bytes) -> None:
        self._model_bytes = model_bytes
        self._sessions: dict[bool, Any] = {}
        # A forked child needs its own lock, because the parent's may be held during the fork.
        self._locks_by_pid: dict[int, threading.Lock] = {}

    def run(self, names: tuple[str, ...], feed: Mapping[str, NDArray]) -> list[NDArray]:
        """Compute the outputs `names`. For the label alone, run only the nodes that it needs."""
        is_label_only = names == _LABEL_ONLY
        with self._locks_by_pid.setdefault(os.getpid(), threading.Lock()):
            if is_label_only not in self._sessions:
                model_bytes = self._model_bytes
                if is_label_only:
                    model_bytes = prune_model(model_bytes, names)
                self._sessions[is_label_only] = create_session(model_bytes, threads=1)
        return self._sessions[is_label_only].run(names, feed)


def compute_labels(run: GraphFunction, rows: Any, names: tuple[str, ...]) -> list[NDArray]:
    """Compute the label of every row, and the scores only of those whose label is -1.

    Their scores distinguish outliers from empty or invalid rows. All other scores are set to 1.

    Args:
        run: Runs the graph.
        rows: A dense or CSR matrix.
        names: The label, and then the scores.
    """
    (labels,) = run(rows, _LABEL_ONLY)
    scores = np.ones((len(names) - 1, len(labels)), np.float32)
    unlabeled = np.flatnonzero(labels < 0)
    if len(unlabeled):
        scores[:, unlabeled] = run(rows[unlabeled], names[1:])
    return [labels, *scores]


def prune_model(model_bytes: bytes, names: tuple[str, ...]) -> bytes:
    """Return the model with only the outputs `names`, and the nodes that they depend on.

    onnxruntime runs every node, whichever outputs are requested.
    """
    model = parse_model(model_bytes)
    graph = model.graph
    for index in reversed(range(len(graph.output))):
        if graph.output[index].name not in names:
            del graph.output[index]
    required_names = set(names)
    for index in reversed(range(len(graph.node))):  # ONNX requires a topological order.
        node = graph.node[index]
        if required_names.isdisjoint(node.output):
            del graph.node[index]
        else:
            required_names.update(_iter_input_names(node))
    return model.SerializeToString()


def _iter_input_names(node: Any) -> Iterator[str]:
    """Yield the names that `node` reads, also within its branches."""
    yield from node.input
    for attribute in node.attribute:
        for branch_node in attribute.g.node:
            yield from _iter_input_names(branch_node)
