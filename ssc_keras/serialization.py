"""Save and load a `FitResult` as one `.keras` archive, without pickle.

docs/reference/model-files.md specifies the format. `serving.model.archive` parses and migrates it.
"""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import scipy.sparse as sp

from serving import Schema, __version__
from serving.io.atomic_writes import check_outputs, write_atomically
from serving.model import file_format
from serving.model.archive import (
    ARRAYS_MEMBER,
    CODES_MEMBER,
    HEADER_MEMBER,
    RESERVOIR_MEMBER,
    EstimatorArchive,
    open_archive,
)
from serving.model.migrations import LABEL_MAP_UPDATES
from ssc_keras._utils.forks import check_not_forked
from ssc_keras.incremental.reservoir import Reservoir
from ssc_keras.preprocessing.preparation import Preparation
from ssc_keras.result import Diagnostics, FitResult, RowResults
from ssc_keras.validation import InputSpec

# The stored key of each dense field of `RowResults`.
_ROW_ARRAY_KEYS = {
    "labels": "labels_",
    "levels": "levels_",
    "confidence": "confidence_",
    "outlier_scores": "outlier_scores_",
    "novelty": "novelty_",
    "sample_indices": "sample_rows_",
    "fingerprint": "_fingerprint",
}


def save_result(
    result: FitResult,
    parameters: dict[str, Any],
    metadata: dict[str, str],
    path: str | os.PathLike[str],
) -> None:
    """Write the labeller's `.keras` archive with the rest of `result` added, atomically.

    Args:
        result: The fit to save.
        parameters: The estimator's constructor parameters.
        metadata: The entries that an exported `.onnx` file would have.
        path: The output file, which must end in `.keras`.
    """
    check_outputs([path], [], (".keras",))
    header = _build_header(result, parameters, metadata)
    header_json = json.dumps(header, default=lambda numpy_value: numpy_value.tolist())
    with write_atomically(path, private=True) as temporary_path:
        result.bind_labeller().save(temporary_path)
        with zipfile.ZipFile(temporary_path, "a") as zip_file:
            zip_file.writestr(HEADER_MEMBER, header_json)
            _write_arrays(zip_file, ARRAYS_MEMBER, _collect_arrays(result))
            with zip_file.open(CODES_MEMBER, "w", force_zip64=True) as member:
                sp.save_npz(member, result.rows.codes, compressed=False)
            if result.reservoir is not None:
                _write_arrays(zip_file, RESERVOIR_MEMBER, _flatten_reservoir(result.reservoir))


def load_result(path: str | os.PathLike[str]) -> tuple[FitResult, dict[str, Any]]:
    """Load a file that `save_result` wrote, in this or any earlier format version.

    Returns:
        The stored result, and the constructor parameters of the estimator that saved it.
    """
    check_not_forked()
    with open_archive(path) as archive:
        archive.check_integrity()
        result = _read_result(archive, Path(path))
        return result, _restore_parameters(archive.header["parameters"], result)


def _build_header(
    result: FitResult, parameters: dict[str, Any], metadata: dict[str, str]
) -> dict[str, Any]:
    """Return the contents of the JSON member: the parameters, scalar attributes and metadata."""
    parameters = parameters | {"backbone": None}  # The labeller holds the trained backbone.
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = None  # Its state has advanced since the fit.
    diagnostics = {f"{name}_": value for name, value in asdict(result.diagnostics).items()}
    fitted = diagnostics | {
        "n_features_in_": result.spec.n_features,
        "image_shape_": result.spec.image_shape,
        "n_clusters_": len(result.label_map.cluster_labels),
        "agreement_": result.agreement,
        "stage_seconds_": result.stage_seconds,
        "_changes": result.changes,
    }
    return {
        file_format.VERSION_KEY: file_format.FORMAT_VERSION,
        "parameters": parameters,
        "fitted": fitted,
        "feature_names": result.spec.schema.columns or None,
        "metadata": metadata | {file_format.RELEASE_KEY: __version__},
    }


def _collect_arrays(result: FitResult) -> dict[str, Any]:
    """Return the dense arrays of `result` under their stored keys."""
    row_arrays = {key: getattr(result.rows, name) for name, key in _ROW_ARRAY_KEYS.items()}
    return (
        row_arrays
        | result.spec.preparation.to_arrays()
        | {
            "offset_": result.offset,
            "bases": np.hstack(result.subspace_bases),
            "subspace_dims_": [basis.shape[1] for basis in result.subspace_bases],
            "subspace_offsets_": result.subspace_offsets,
        }
    )


def _flatten_reservoir(reservoir: Reservoir) -> dict[str, Any]:
    """Return the reservoir as dense arrays. Sparse rows become their three CSR arrays."""
    rows = reservoir.rows
    arrays = reservoir._asdict() | {"shape": rows.shape}
    if sp.issparse(rows):
        arrays |= {"rows": rows.data, "columns": rows.indices, "starts": rows.indptr}
    return arrays


def _write_arrays(zip_file: zipfile.ZipFile, member_name: str, arrays: dict[str, Any]) -> None:
    """Write the `arrays` that are not None as an `.npz` member."""
    with zip_file.open(member_name, "w", force_zip64=True) as member:
        np.savez(member, **{key: array for key, array in arrays.items() if array is not None})


def _read_result(archive: EstimatorArchive, path: Path) -> FitResult:
    """Build the `FitResult` from the open `archive` and the Keras model at `path`."""
    header = archive.header
    fitted = header["fitted"]
    arrays = archive.arrays

    # The path is absolute because Keras would download a name that looks like a hub address.
    labeller = keras.models.load_model(path.resolve(), compile=False, safe_mode=True)
    labeller.label_map = replace(labeller.label_map, **header[LABEL_MAP_UPDATES])

    schema = Schema.from_json(header["metadata"][file_format.SCHEMA_KEY])
    image_shape = tuple(fitted["image_shape_"]) if fitted["image_shape_"] else None
    basis_boundaries = np.cumsum(arrays["subspace_dims_"])[:-1]
    codes = sp.csr_array(sp.load_npz(archive.open_member(CODES_MEMBER)))
    row_arrays: dict[str, Any] = {name: arrays.get(key) for name, key in _ROW_ARRAY_KEYS.items()}
    reservoir = None
    if archive.has_member(RESERVOIR_MEMBER):
        reservoir = _restore_reservoir(archive.open_arrays(RESERVOIR_MEMBER))
    return FitResult(
        spec=InputSpec(
            schema, fitted["n_features_in_"], image_shape, Preparation.from_arrays(arrays)
        ),
        labeller=labeller,
        label_map=labeller.label_map,
        offset=arrays.get("offset_"),
        subspace_bases=np.split(arrays["bases"], basis_boundaries, axis=1),
        subspace_offsets=arrays["subspace_offsets_"],
        rows=RowResults(codes=codes, **row_arrays),
        reservoir=reservoir,
        diagnostics=Diagnostics(*(fitted[f"{field.name}_"] for field in fields(Diagnostics))),
        agreement=fitted.get("agreement_"),
        changes=fitted.get("_changes"),
        stage_seconds=fitted["stage_seconds_"],
    )


def _restore_reservoir(arrays: Mapping[str, Any]) -> Reservoir:
    """Rebuild the reservoir from the result of `_flatten_reservoir`."""
    rows = arrays["rows"]
    if "columns" in arrays:
        rows = sp.csr_array((rows, arrays["columns"], arrays["starts"]), tuple(arrays["shape"]))
        rows.check_format()
    n_clustered = int(arrays["n_clustered"])
    return Reservoir(rows, arrays["labels"], arrays["weights"], n_clustered, arrays.get("levels"))


def _restore_parameters(stored_parameters: dict[str, Any], result: FitResult) -> dict[str, Any]:
    """Restore the constructor parameters that JSON cannot represent: tuples and the backbone."""
    parameters = dict(stored_parameters)
    if isinstance(parameters["n_clusters"], list):
        parameters["n_clusters"] = tuple(parameters["n_clusters"])
    backbone_wrapper = result.labeller.encoder.backbone
    if backbone_wrapper is not None:
        parameters["backbone"] = backbone_wrapper.layers[0]
    return parameters
