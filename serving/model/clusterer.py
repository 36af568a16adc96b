"""Inference with an exported model."""

import json
import math
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serving._utils import matrices
from serving._utils.forks import ForkSafeSession
from serving._utils.onnx_runtime import create_session
from serving._utils.resources import get_core_count
from serving._utils.threads import map_in_threads
from serving._utils.types import StrPath
from serving.model import file_format
from serving.model.drift import Drift
from serving.model.empty_rows import MISSING, EmptyRowCounter, fill_missing_outputs, find_empty_rows
from serving.model.label_map import LabelMap
from serving.model.prototypes import read_prototypes
from serving.model.serial_graph import GraphFunction, SerialGraph, compute_labels
from serving.model.session import load_model
from serving.model.sparse_graph import SparseGraph, create_sparse_graph
from serving.preprocessing import featurization
from serving.preprocessing.column_selection import ColumnSelection
from serving.preprocessing.conversion import convert_to_rows
from serving.preprocessing.count_data import check_count_scale
from serving.preprocessing.schema import Schema

# These two keep a block's activations, such as its n_rows x n_clusters votes, in the CPU cache.
_MAX_BLOCK_ROWS = 512
_MAX_BLOCK_VOTES = 2**17
_MAX_SPARSE_BLOCK_ROWS = 1024  # SciPy holds the GIL for about a millisecond in each block.
_MAX_BLOCK_VALUES = 2**23  # Keeps a block of very wide rows under 32 MiB.
_MIN_PARALLEL_ROWS = 2048  # Fewer rows do not amortize the creation of a second session.
_OUTLIER_RATE_OUTPUTS = (file_format.CONFIDENCE, file_format.NOVELTY, file_format.NEAREST)


class Scores(NamedTuple):
    """Each row's label, confidence and outlier score, each of shape (n_rows,)."""

    label: NDArray[np.int64]
    confidence: NDArray[np.float32]
    outlier_score: NDArray[np.float32]


class Codes(NamedTuple):
    """The atom indices and values of each row's k largest coefficients, shape (n_rows, k)."""

    indices: NDArray[np.int32]
    values: NDArray[np.float32]


class Clusterer:
    """Assign rows to clusters with an exported model. It is thread-safe and can be pickled.

    >>> labels = Clusterer("model.onnx").predict(points)  # doctest: +SKIP

    `X` may be an array, a list, one row, a tensor, a pandas, Arrow or polars table (matched by
    column name), a SciPy sparse matrix, a stack of images, or a `Dataset`. A model that was fitted
    on texts or embedded photos also takes a list of texts, or of images or their paths.

    Args:
        model: The path of an `.onnx` file, or its bytes.
        threads: The maximum number of threads that one call uses.
        outlier_rate: Replaces the file's outlier rule: rows whose novelty exceeds
            `1 - outlier_rate` get the label -1. With 0, no row is an outlier.
        embed: The model's embedder; required if it is a directory or is not in the hub's cache.

    Attributes:
        cluster_labels: The labels that the model can output, except -1, shape (n_clusters,).
        cluster_names: Each cluster's name, by default its label as a string, shape (n_clusters,).
        label_map: The labels and names, with the training statistics of each cluster.
        n_features: The number of columns that the model expects.
        output_names: The names of the graph's outputs.
        schema: How the training data was converted to rows.
        metadata: The file's metadata, migrated to the current format.
        embedder: The `Embedder` that `embed` named, or None.
    """

    def __init__(
        self,
        model: StrPath | bytes,
        threads: int | None = None,
        outlier_rate: float | None = None,
        embed: featurization.EmbedderSpec = None,
    ) -> None:
        if outlier_rate is not None and not 0 <= outlier_rate < 1:
            raise ValueError(f"outlier_rate must be in [0, 1); got {outlier_rate}.")
        self.outlier_rate = outlier_rate
        self._threads = threads

        # Other processes open the model from these bytes, because the file may have changed.
        session, self.metadata, self._file_bytes = load_model(model, threads)
        self._session = ForkSafeSession(session, partial(create_session, self._file_bytes, threads))
        self._serial_graph = SerialGraph(self._file_bytes)
        self._graph_width: int = session.get_inputs()[0].shape[1]
        self.output_names = tuple(output.name for output in session.get_outputs())

        self.label_map = LabelMap.from_metadata(self.metadata)
        self.cluster_labels = self.label_map.cluster_labels
        self.cluster_names = self.label_map.cluster_names

        self.schema = Schema.from_json(self.metadata.get(file_format.SCHEMA_KEY, "{}"))
        self.embedder = None
        if embed is not None:
            self.embedder = featurization.get_model_embedder(self.schema, embed, threads)

        selection = ColumnSelection.from_json(self.metadata.get(file_format.COLUMN_SELECTION_KEY))
        self._column_selection = selection
        self.n_features = selection.n_features if selection else self._graph_width
        offset = json.loads(self.metadata.get(file_format.OFFSET_KEY, "null"))
        self._offset = None if offset is None else np.array(offset, np.float64)

        # Every preparation imputes missing entries.
        self._allows_nan = bool(json.loads(self.metadata.get(file_format.PREPARATION_KEY, "[]")))

        if outlier_rate is not None:
            self.require_outputs(_OUTLIER_RATE_OUTPUTS)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._file_bytes, self._threads, self.outlier_rate, self.embedder)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Predict the cluster of each row.

        Args:
            X: The rows, shape (n_rows, n_features), or any other input that the class lists.

        Returns:
            The labels, shape (n_rows,); -1 for an outlier or an empty row.
        """
        if self.outlier_rate is None:
            self.require_outputs(file_format.SCORE_OUTPUTS)
            points = convert_to_rows(X, self.schema, self.n_features, self.embedder)
            outputs = self._run_graph(points, file_format.SCORE_OUTPUTS, 0, is_label_only=True)
        else:
            outputs = self.compute_outputs(X)
        EmptyRowCounter().add_outputs(outputs).warn()
        return outputs[file_format.LABEL]

    def predict_scores(self, X: Any, *, first_row: int = 0) -> Scores:
        """Predict the label, confidence and outlier score of each row.

        Args:
            X: The rows, as for `predict`.
            first_row: The index that warnings and errors give to the first row.

        Returns:
            Three arrays of shape (n_rows,). An empty row has a confidence of 0.
        """
        outputs = self.compute_outputs(X, first_row=first_row)
        EmptyRowCounter().add_outputs(outputs).warn(first_row)
        return Scores(*(outputs[name] for name in file_format.SCORE_OUTPUTS))

    def novelty(self, X: Any) -> NDArray[np.float32]:
        """Compute each row's novelty: the fraction of in-distribution rows that are less anomalous.

        Args:
            X: The rows, as for `predict`.

        Returns:
            Values from 0 to 1, shape (n_rows,).
        """
        outputs = self.compute_outputs(X, (*file_format.SCORE_OUTPUTS, file_format.NOVELTY))
        EmptyRowCounter().add_outputs(outputs).warn()
        return outputs[file_format.NOVELTY]

    def drift(self, X: Any) -> Drift:
        """Test whether new rows follow the distribution of the training rows.

        Args:
            X: The new rows, as for `predict`.

        Returns:
            The result. Print it, read its `new_groups`, or `add` further batches to it.
        """
        return Drift(self).add(X)

    def names_of(self, labels: NDArray) -> NDArray:
        """Look up the cluster name of each label.

        Args:
            labels: Labels that this model predicted, shape (n_rows,).

        Returns:
            An object array of shape (n_rows,), with None for -1.
        """
        labels = np.asarray(labels)
        indices = self.label_map.get_indices(labels)
        is_assigned = labels >= 0
        is_unknown = is_assigned & (self.cluster_labels[indices] != labels)
        if is_unknown.any():
            raise ValueError(
                f"labels must be -1 or in cluster_labels; got {labels[is_unknown][0]}."
            )
        names = self.cluster_names[indices]
        names[~is_assigned] = None
        return names

    def top_codes(self, X: Any) -> Codes:
        """Compute the largest coefficients of each row's code.

        Args:
            X: The rows, as for `predict`.

        Returns:
            Two arrays of shape (n_rows, k), where the model was exported with `top_codes=k`.
        """
        outputs = self.compute_outputs(X, file_format.CODE_OUTPUTS)
        return Codes(*(outputs[name] for name in file_format.CODE_OUTPUTS))

    def compute_outputs(
        self,
        X: Any,
        names: tuple[str, ...] = file_format.SCORE_OUTPUTS,
        first_row: int = 0,
        *,
        include_points: bool = False,
    ) -> dict[str, NDArray]:
        """Compute graph outputs without warning of empty rows, so that a caller can warn once.

        Args:
            X: The rows, as for `predict`.
            names: The outputs to compute, from `output_names`.
            first_row: The index that errors give to the first row.
            include_points: Whether to return the feature rows of `X` too, under `POINTS`.

        Returns:
            The outputs by name and, under `MISSING`, the mask of rows with too many NaN.
        """
        self.require_outputs(names)
        points = convert_to_rows(X, self.schema, self.n_features, self.embedder)
        outlier_rate = self.outlier_rate if file_format.LABEL in names else None
        graph_names = names if outlier_rate is None else names + _OUTLIER_RATE_OUTPUTS
        if include_points and file_format.PREPARED in self.output_names:
            graph_names += (file_format.PREPARED,)
        outputs = self._run_graph(points, tuple(dict.fromkeys(graph_names)), first_row)
        if outlier_rate is not None:
            is_inlier = outputs[file_format.NOVELTY] <= 1 - outlier_rate
            is_inlier &= outputs[file_format.CONFIDENCE] > 0
            outputs[file_format.LABEL] = np.where(is_inlier, outputs[file_format.NEAREST], -1)
        results = {name: outputs[name] for name in (*names, MISSING)}
        if include_points:
            results[file_format.POINTS] = outputs.get(file_format.PREPARED, points)
        return results

    def get_prototypes(self) -> NDArray | None:
        """Return the prototypes, shape (n_prototypes, embedding width), or None if it has none."""
        has_prototypes = file_format.EMBEDDING in self.output_names
        return read_prototypes(self._file_bytes) if has_prototypes else None

    def require_outputs(self, names: tuple[str, ...]) -> None:
        """Raise a ValueError that gives the reason if the graph lacks any output in `names`."""
        absent_names = set(names).difference(self.output_names)
        if not absent_names:
            return
        if absent_names.issubset(file_format.CODE_OUTPUTS):
            raise ValueError("This model was exported without codes; export it with top_codes=k.")
        if file_format.LABEL not in self.output_names:
            raise ValueError(
                "This model is a bare encoder: it outputs codes (top_codes) but no labels."
            )
        raise ValueError(
            "This model, first saved in format version 1, has no novelty output, which "
            "outlier_rate and drift also require. Fit it again with this release."
        )

    @cached_property
    def _sparse_graph(self) -> SparseGraph | None:
        """The graph that takes sparse rows, or None if they must be made dense."""
        if self._offset is not None or self._allows_nan:
            return None
        return create_sparse_graph(self._file_bytes, self._session.get_session())

    def _run_graph(
        self, points: Any, names: tuple[str, ...], first_row: int, is_label_only: bool = False
    ) -> dict[str, NDArray]:
        """Validate a dense or CSR matrix, and compute the outputs `names` block by block.

        With `is_label_only`, the scores are valid only for the rows whose label is -1.
        """
        matrices.check_numeric(points)
        matrices.check_width(points.shape, self.n_features)
        check_count_scale(points, self.schema.count_scale)
        if self._allows_nan and file_format.OUTLIER_SCORE not in names:
            names += (file_format.OUTLIER_SCORE,)  # It marks the rows that lack too many entries.

        n_rows = points.shape[0]
        if not n_rows:
            # Some operators reject an empty batch, so one dummy row supplies shapes and dtypes.
            dummy_row = np.ones((1, self.n_features))
            outputs = self._run_block(self._run_threaded, dummy_row, names, 0)
            return {name: values[:0] for name, values in outputs.items()}

        is_large = n_rows >= _MIN_PARALLEL_ROWS
        n_threads = self._threads or get_core_count()
        run: GraphFunction
        if matrices.is_sparse(points) and self._sparse_graph:
            run = self._sparse_graph.compute_outputs
        elif is_large and file_format.EMBEDDING in self.output_names:
            run = self._run_serial
        else:
            # A model without an embedding may have a large backbone, which threads do speed up.
            run = self._run_threaded
            n_threads = 1
        if is_label_only and is_large and run != self._run_threaded:
            run = partial(compute_labels, run)

        block_size = self._compute_block_size(matrices.is_sparse(points))
        if n_rows <= block_size:
            return self._run_block(run, points, names, first_row)

        def run_block(start: int) -> dict[str, NDArray]:
            block = points[start : start + block_size]
            return self._run_block(run, block, names, first_row + start)

        block_outputs = map_in_threads(run_block, range(0, n_rows, block_size), n_threads)
        return {
            name: np.concatenate([outputs[name] for outputs in block_outputs])
            for name in (*names, MISSING)
        }

    def _compute_block_size(self, is_sparse: bool) -> int:
        """Return the number of rows per block, which must not depend on the thread count."""
        max_rows = _MAX_SPARSE_BLOCK_ROWS if is_sparse else _MAX_BLOCK_ROWS
        max_rows = matrices.compute_block_size(len(self.cluster_labels), max_rows, _MAX_BLOCK_VOTES)
        if is_sparse and self._sparse_graph:
            return max_rows
        # Sparse rows are made dense only after the column selection.
        width = self._graph_width if is_sparse else self.n_features
        return matrices.compute_block_size(width, max_rows, _MAX_BLOCK_VALUES)

    def _run_threaded(self, rows: NDArray, names: tuple[str, ...]) -> list[NDArray]:
        return self._session.get_session().run(names, {file_format.POINTS: rows})

    def _run_serial(self, rows: NDArray, names: tuple[str, ...]) -> list[NDArray]:
        return self._serial_graph.run(names, {file_format.POINTS: rows})

    def _run_block(
        self, run: GraphFunction, block: Any, names: tuple[str, ...], first_row: int
    ) -> dict[str, NDArray]:
        """Compute the outputs `names` and the `MISSING` mask for one block of rows."""
        graph_input = self._convert_to_graph_input(block)
        outputs = dict(zip(names, run(graph_input, names), strict=True))

        # A non-finite row has a NaN outlier score, so finite input needs no separate scan.
        scores = outputs.get(file_format.OUTLIER_SCORE)
        if scores is not None and not math.isnan(scores.dot(scores)):
            outputs[MISSING] = np.zeros(len(scores), bool)
            return outputs
        columns = self.schema.columns
        _, is_missing = find_empty_rows(block, True, first_row, columns, self._allows_nan)
        is_empty = is_missing
        if self._allows_nan and scores is not None:
            is_missing = np.isnan(scores) & np.isnan(graph_input).any(axis=1)
            # Counts that are all 0 have no depth to divide by.
            is_empty = is_missing | (np.isnan(scores) & ~graph_input.any(axis=1))
        if scores is not None and (has_overflow := np.isnan(scores) & ~is_empty).any():
            raise ValueError(
                f"Row {first_row + has_overflow.argmax()} (counting from 0) has values so large "
                "that their sum is outside the range of float32."
            )
        return fill_missing_outputs(outputs, is_empty) | {MISSING: is_missing}

    def _convert_to_graph_input(self, block: Any) -> Any:
        """Apply the column selection and the offset; return sparse or dense float32 rows."""
        if self._column_selection:
            block = self._column_selection.transform(block)
        if self._offset is not None:
            block = (block.toarray() if matrices.is_sparse(block) else block) - self._offset
        if matrices.is_sparse(block) and self._sparse_graph:
            return block
        if block.dtype != np.float32:
            with np.errstate(over="ignore"):
                block = block.astype(np.float32)
        # Densify last, so that the cast touches only the stored entries.
        return block.toarray() if matrices.is_sparse(block) else block
