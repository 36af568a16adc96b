"""Describe a stored model's inputs, outputs and clusters, without loading TensorFlow."""

import json
import os
from collections.abc import Mapping
from typing import Any

from serving._utils.formatting import format_list, format_shape
from serving._utils.limits import format_bytes
from serving._utils.types import StrPath
from serving.model import file_format
from serving.model.archive import open_archive
from serving.model.clusterer import Clusterer
from serving.model.label_map import LabelMap
from serving.model.stored_metadata import is_estimator_path
from serving.preprocessing.schema import Schema

type Description = dict[str, Any]

_LAYOUT_SOURCES = {"cube": "the pixels of a cube", "trajectories": "trajectories"}
_PREPARATION_STEPS = {
    "table": "encodes a table's units and categories",
    "counts": "normalizes counts and reduces them to principal components",
    "imputer": "imputes missing entries",
}


def describe(path: StrPath) -> Description:
    """Describe an exported model or a saved estimator.

    Args:
        path: An `.onnx` or `.keras` file.

    Returns:
        The JSON-serializable dict that `ssc inspect --json` prints. A value that the file does
        not record is None. A vocabulary is omitted, since its words come from the training texts.
    """
    if is_estimator_path(path):
        description = _describe_estimator(path)
    else:
        description = describe_model(Clusterer(path))
    return description | {"bytes": os.path.getsize(path)}


def describe_model(model: Clusterer) -> Description:
    """Describe a loaded model as `describe` does, with its own outlier rate and no file size."""
    kind = "model" if file_format.LABEL in model.output_names else "bare encoder"
    description = _describe_metadata(kind, model.n_features, model.metadata)
    description["outputs"] = list(model.output_names)
    if model.outlier_rate is not None:
        description["outlier_rate"] = model.outlier_rate
    return description


def format_description(description: Description) -> str:
    """Format the result of `describe` as a summary followed by a table of the clusters."""
    schema = description["schema"]
    outlier_rate = description["outlier_rate"]
    entries = {
        "File": _format_file(description),
        "Method": description["method"],
        "Expects": _format_input(description["n_features"], schema),
        "Embedder": schema["embedder"] and _format_embedder(schema["embedder"]),
        "Columns": format_list(schema["columns"]) if schema["columns"] else schema["text_column"],
        "No data": schema["no_data"] is not None and f"entries equal to {schema['no_data']:g}",
        "Prepares": _format_preparation(description["preparation"]),
        "Batches": schema["batch_column"] and f"corrected for column {schema['batch_column']}",
        "Outputs": ", ".join(description.get("outputs", ())),
        "Outliers": outlier_rate
        and f"the most anomalous {100 * outlier_rate:g}% of in-distribution rows get -1",
        "Clusters": len(description["clusters"]),
    }
    lines = [f"{heading + ':':10}{value}" for heading, value in entries.items() if value]
    lines += _format_cluster_table(description["clusters"])
    return "\n".join(_escape_control_characters(line) for line in lines)


def _describe_estimator(path: StrPath) -> Description:
    """Describe a `.keras` archive from its header."""
    with open_archive(path) as archive:
        header = archive.header
        metadata = header["metadata"] | {
            file_format.VERSION_KEY: header[file_format.VERSION_KEY],
            file_format.METHOD_KEY: header["parameters"]["method"],
        }
        description = _describe_metadata("estimator", header["fitted"]["n_features_in_"], metadata)
        return description | {"parameters": header["parameters"]}


def _describe_metadata(kind: str, n_features: int, metadata: Mapping[str, str]) -> Description:
    """Return the entries that the descriptions of both file types have."""
    schema = Schema.from_json(metadata.get(file_format.SCHEMA_KEY, "{}"))
    label_map = LabelMap.from_metadata(metadata)
    has_sizes = file_format.SIZES_KEY in metadata
    clusters = zip(label_map.labels, label_map.names, label_map.sizes, strict=True)
    return {
        "kind": kind,
        "format_version": int(metadata[file_format.VERSION_KEY]),
        "release": metadata.get(file_format.RELEASE_KEY),
        "method": metadata.get(file_format.METHOD_KEY),
        "n_features": n_features,
        "schema": _describe_schema(schema),
        "preparation": json.loads(metadata.get(file_format.PREPARATION_KEY, "[]")),
        "outlier_rate": json.loads(metadata.get(file_format.OUTLIER_RATE_KEY, "null")),
        "clusters": [
            {"label": label, "name": name, "size": size if has_sizes else None}
            for label, name, size in clusters
        ],
    }


def _describe_schema(schema: Schema) -> Description:
    """Return the fields of `schema`, with the size of any vocabulary instead of its words."""
    fields = json.loads(schema.to_json())
    if schema.vocabulary:
        fields |= {"vocabulary": None, "vocabulary_size": len(schema.vocabulary)}
    return fields


def _format_file(description: Description) -> str:
    """Format the file's kind, size, format version and release."""
    parts = [
        description["kind"],
        format_bytes(description["bytes"]),
        f"format version {description['format_version']}",
    ]
    if description["release"]:
        parts.append(f"written by {file_format.FORMAT} {description['release']}")
    return ", ".join(parts)


def _format_input(n_features: int, schema: dict[str, Any]) -> str:
    """Format the input that the model expects, and how it is converted to rows."""
    rows = f"rows of {n_features:,} numbers"
    if "vocabulary_size" in schema:
        return f"text, which becomes counts of {n_features:,} words"
    if schema["embedder"]:
        return f"{schema['embedder']['kind']}, embedded as {rows}"
    if schema["image_shape"]:
        size = format_shape(schema["image_shape"])
        if schema["resize"]:
            size = f"any size, resized to {size}"
        return f"images of {size}, which become {rows} ({schema['features']} features)"
    if schema["categories"]:
        categorical_columns = format_list(list(schema["categories"]))
        rows = f"rows of {n_features:,} values (categories in {categorical_columns})"
    if schema["count_scale"]:
        scale = "logged" if schema["count_scale"] == "log" else "raw"
        rows = f"rows of {n_features:,} {scale} counts"
    if schema["layout"] in _LAYOUT_SOURCES:
        rows += f", from {_LAYOUT_SOURCES[schema['layout']]}"
    if schema["columns"]:
        rows += ", matched by column name"
    return rows


def _format_preparation(steps: list[str]) -> str:
    """Format what the model does to its input before it compares rows."""
    return "; ".join(_PREPARATION_STEPS[step] for step in steps if step in _PREPARATION_STEPS)


def _format_embedder(identity: dict[str, Any]) -> str:
    """Format the embedder's name and where it comes from."""
    revision = identity["revision"]
    source = f"revision {revision[:12]}" if revision else "a directory; pass it with --embed"
    return f"{identity['name']} ({source})"


def _format_cluster_table(clusters: list[Description]) -> list[str]:
    """Return the table's lines, or none if the clusters have neither sizes nor names."""
    n_rows = sum(cluster["size"] or 0 for cluster in clusters)
    has_names = any(_has_custom_name(cluster) for cluster in clusters)
    if not n_rows and not has_names:
        return []

    heading = f"{'label':>6}"
    if n_rows:
        heading += f"{'rows':>12}{'fraction':>10}"
    if has_names:
        heading += "  name"
    lines = ["", heading]
    for cluster in clusters:
        line = f"{cluster['label']:6}"
        if n_rows:
            line += f"{cluster['size']:12,}{cluster['size'] / n_rows:10.1%}"
        if _has_custom_name(cluster):
            line += f"  {cluster['name']}"
        lines.append(line)
    return lines


def _has_custom_name(cluster: Description) -> bool:
    return cluster["name"] != str(cluster["label"])


def _escape_control_characters(line: str) -> str:
    """Escape unprintable characters, so that a stored name cannot send terminal commands."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
