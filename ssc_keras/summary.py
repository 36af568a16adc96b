"""The text of `SubspaceClustering.summary`, and the notes on the data that it includes."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ssc_keras.cluster.levels import count_level_clusters
from ssc_keras.clustering import ALL_KNOWN, Clustering
from ssc_keras.result import FitResult
from ssc_keras.validation import InputSpec

_DOMINANT_ENERGY_FRACTION = 0.9
_ENERGY_SAMPLE_SIZE = 1000
_REFIT_GROWTH_FACTOR = 3
# The minimum clarity of each grade, its name and its explanation.
_CLARITY_GRADES = (
    (0.9, "clear", "the clusters stand well apart"),
    (0.5, "overlapping", "the clusters are real, but points between them are ambiguous"),
    (0.0, "weak", "the clusters overlap heavily, and other partitions would fit about as well"),
)


def format_summary(result: FitResult, n_clusters: int | tuple[int, int] | None) -> str:
    """Describe a fit in a few lines. `n_clusters` is the estimator's parameter."""
    clarity = result.diagnostics.clarity
    is_supervised = result.diagnostics.choice == ALL_KNOWN
    cluster_sizes = result.label_map.cluster_sizes
    has_several_clusters = len(cluster_sizes) > 1
    clusters = _format_clusters(cluster_sizes)
    if is_supervised:
        lines = [f"Learned the known labels: {clusters}."]
    elif clarity > 0:
        lines = [f"Found {clusters}.", _format_clarity(clarity)]
    elif not has_several_clusters and np.max(n_clusters or 2) == 1:
        lines = [f"Made {clusters}, as asked."]
    else:
        caveat = ", so these labels may be arbitrary" if has_several_clusters else ""
        lines = [
            f"Made {clusters}.",
            f"Clarity 0.00 (no clusters): a single Gaussian explains the data as well{caveat}.",
        ]
    if clarity > 0 and len(result.rows.levels) > 1:
        counts = ", ".join(f"{count:,}" for count in count_level_clusters(result.rows.levels))
        lines.append(f"Levels, coarse to fine: {counts} clusters.")
    if has_several_clusters and result.agreement is not None and (clarity or is_supervised):
        lines.append(f"The model gives {result.agreement:.0%} of held-out rows their own label.")
    lines += _describe_preparation(result.spec)
    return "\n".join([*lines, *result.diagnostics.notes])


def generate_notes(clustering: Clustering, n_sampled: int, spec: InputSpec) -> Iterator[str]:
    """Yield a sentence on each automatic preprocessing step, and on a dominant column."""
    if clustering.preprocessor.idf is not None:
        yield "The values were taken as word counts, and rare words weigh more."
    n_nodes = len(clustering.nodes)
    n_represented = clustering.nodes.multiplicities.sum()
    n_outliers = n_sampled - n_represented
    if n_outliers:
        yield f"Outliers that were excluded from the clustering: {n_outliers:,}."
    n_duplicates = n_represented - n_nodes
    if n_duplicates > n_nodes / 10:
        yield f"Near-duplicate rows that share the label of another row: {n_duplicates:,}."
    if spec.preparation.changes_columns:
        return
    column_names = spec.schema.columns
    index, energy_fraction = _find_dominant_column(clustering)
    if energy_fraction > _DOMINANT_ENERGY_FRACTION:
        column = f"{index} (counting from 0)" if column_names is None else repr(column_names[index])
        yield (
            f"Column {column} holds {energy_fraction:.0%} of the data's sum of squares, and may "
            "dominate the others. If the columns have different units, pass standardize=True "
            "(--standardize)."
        )


def generate_refit_notes(n_clustered: int, n_rows: int) -> Iterator[str]:
    """Yield the advice to refit, if updates have grown `n_clustered` rows to far more `n_rows`."""
    if n_rows >= _REFIT_GROWTH_FACTOR * n_clustered:
        yield (
            f"The model was fitted on {n_clustered:,} of its {n_rows:,} rows, and an update never "
            "revises its clusters. A refit on all the rows may find better ones."
        )


def _describe_preparation(spec: InputSpec) -> list[str]:
    """Return one sentence if the model converts a table or counts, and otherwise none."""
    table, counts = spec.preparation.table, spec.preparation.counts
    if counts is not None:
        values = "logged counts" if counts.log_base else "counts: normalized for depth, logged,"
        n_selected, n_components = counts.projection.shape
        return [
            f"The values were taken as {values} and reduced to {n_components} components of the "
            f"{n_selected:,} most variable columns."
        ]
    if table is None:
        return []
    is_measurement = np.isnan(table.categories)
    if not is_measurement.any():
        return ["The data was taken as a table, and its columns were encoded as categories."]
    treatment = "standardized" if (table.scales[is_measurement] != 1).any() else "centered"
    n_categorical = len(np.unique(table.sources[~is_measurement]))
    return [
        f"The data was taken as a table. Columns {treatment}: {is_measurement.sum():,}; encoded "
        f"as categories: {n_categorical:,}."
    ]


def _find_dominant_column(clustering: Clustering) -> tuple[int, float]:
    """Return the input column with the largest sum of squares, and its fraction of the total."""
    preprocessor = clustering.preprocessor
    points = clustering.nodes.points[:_ENERGY_SAMPLE_SIZE]
    squares = points.power(2) if sp.issparse(points) else np.square(points)
    energies = squares.sum(axis=0)
    if preprocessor.homogenizer is not None:
        energies = energies[:-1]  # The homogeneous coordinate is not an input column.
    index = energies.argmax()
    if preprocessor.column_selection:
        index = preprocessor.column_selection.column_indices[index]
    return index, energies.max() / (energies.sum() or 1)


def _format_clusters(sizes: NDArray) -> str:
    """Return a phrase such as "3 clusters of 40 to 60 points"."""
    noun = "cluster" if len(sizes) == 1 else "clusters"
    size_range = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
    return f"{len(sizes):,} {noun} of {size_range} points"


def _format_clarity(clarity: float) -> str:
    _, name, explanation = next(grade for grade in _CLARITY_GRADES if clarity >= grade[0])
    return f"Clarity {clarity:.2f} ({name}): {explanation}."
