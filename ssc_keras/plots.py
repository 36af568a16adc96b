"""Matplotlib plots of a fitted `SubspaceClustering`.

Each function draws on the given Axes, or on a new one, and returns it. Large fits are subsampled
or binned.

>>> plots.exemplars(model, points, image_shape=(28, 28), clusters=[3, 7])
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from sklearn.preprocessing import minmax_scale, normalize

from serving._utils.matrices import find_label_indices
from ssc_keras._utils.blocks import to_dense
from ssc_keras._utils.labels import compact_labels, group_indices
from ssc_keras.cluster.spectral import compute_spectral_embedding
from ssc_keras.explain.diagnostics import bin_affinity, compute_eigenvalues, extract_graph
from ssc_keras.explain.exemplars import select_exemplars
from ssc_keras.explain.layout import compute_layout
from ssc_keras.explain.scored_rows import ScoredRows, subsample_indices

_N_DEFAULT_CLUSTERS = 10
_N_IMAGES_PER_CLUSTER = 8
_N_CURVES_PER_CLUSTER = 3
_EMBEDDING_SAMPLE_SIZE = 1000
_MIN_POINTS_PER_CLUSTER = 5
_MAX_AFFINITY_BINS = 200
_MAX_ANNOTATED_CLUSTERS = 50
_PALETTE = colormaps["tab20"](np.r_[0:20:2, 1:20:2])[:, :3]  # Saturated colors first.


def affinity(model: Any, ax: Axes | None = None) -> Axes:
    """Plot the affinity matrix sorted by cluster. Separate clusters form diagonal blocks.

    Args:
        model: A fitted `SubspaceClustering`.
        ax: The Axes to draw on and return; by default a new one.
    """
    ax = _ensure_axes(ax)
    graph, labels = _require_graph(model)
    n_points = len(labels)
    weights, color_limit = bin_affinity(graph, labels, _MAX_AFFINITY_BINS)
    norm = PowerNorm(0.5, 0, color_limit)
    ax.imshow(weights, cmap="Blues", norm=norm, extent=(0, n_points, n_points, 0))
    cluster_labels, sizes = np.unique(labels, return_counts=True)
    centers = np.cumsum(sizes) - sizes / 2
    tick_indices = _select_ticks(centers, min_spacing=n_points / 16)
    ax.set_yticks(centers[tick_indices], cluster_labels[tick_indices])
    ax.set(title="Affinity", xlabel="points, sorted by cluster", ylabel="cluster")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return ax


def eigenvalues(model: Any, ax: Axes | None = None) -> Axes:
    """Plot the smallest eigenvalues of the graph Laplacian, with a line at `n_clusters_`.

    An eigengap at the line supports that number of clusters.

    Args:
        model: A fitted `SubspaceClustering`.
        ax: The Axes to draw on and return; by default a new one.
    """
    ax = _ensure_axes(ax)
    n_clusters = model.n_clusters_
    values = compute_eigenvalues(_require_graph(model)[0], n_clusters)
    ax.plot(np.arange(1, len(values) + 1), values, ".-")
    ax.axvline(n_clusters + 0.5, color="grey", linestyle="--", label=f"clusters: {n_clusters}")
    ax.set(title="Eigenvalues", xlabel="rank", ylabel="eigenvalue of the Laplacian")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(loc="upper left")
    return ax


def embedding(model: Any, ax: Axes | None = None) -> Axes:
    """Plot a 2-D layout of the graph's spectral embedding, colored by cluster.

    It shows a stratified sample of about 1,000 points. Clusters are further apart in the spectral
    embedding than in the data.

    Args:
        model: A fitted `SubspaceClustering`.
        ax: The Axes to draw on and return; by default a new one.
    """
    ax = _ensure_axes(ax)
    graph, labels = _require_graph(model)
    # With only n_clusters eigenvectors, a disconnected cluster would collapse to one point.
    eigenvectors = compute_spectral_embedding(graph, min(model.n_clusters_ + 2, len(labels)))[1]
    sample = _sample_stratified(labels)
    labels = labels[sample]
    points = normalize(eigenvectors[sample]).astype(np.float32)
    coordinates = compute_layout(points, model.n_clusters_)[0]
    colors = _get_colors(labels, model.cluster_labels_)
    ax.scatter(coordinates[:, 0], coordinates[:, 1], c=colors, s=12, linewidths=0)
    if model.n_clusters_ <= _MAX_ANNOTATED_CLUSTERS:
        _annotate_clusters(coordinates, labels, ax)
    ax.margins(0.08)
    ax.set(title="Embedding", xlabel="2-D layout of the graph's eigenvectors", xticks=[], yticks=[])
    return ax


def exemplars(
    model: Any,
    points: Any,
    image_shape: tuple[int, ...] | None = None,
    clusters: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each cluster's exemplars, as `describe` selects them, as images or as curves.

    Args:
        model: A fitted `SubspaceClustering`.
        points: The training data, shape (n, n_features).
        image_shape: Show each row as an image of this shape; by default `model.image_shape_`.
            If both are None, rows are drawn as curves.
        clusters: The labels of the clusters to show; by default the first ten.
        ax: The Axes to draw on and return; by default a new one.
    """
    n_points = np.shape(points)[0]
    if n_points != len(model.labels_):
        raise ValueError(
            f"points must be the {len(model.labels_):,} fitted points; got {n_points:,}."
        )
    rows = ScoredRows.from_model(model, points)

    def get_exemplars(cluster_index: int) -> NDArray:
        member_indices = np.flatnonzero(rows.labels == model.cluster_labels_[cluster_index])
        indices = select_exemplars(rows, member_indices, _N_IMAGES_PER_CLUSTER)
        return to_dense(rows.points[np.array(indices, int)])

    image_shape = image_shape or model.image_shape_
    return _draw_gallery(model, get_exemplars, image_shape, clusters, "Exemplars", ax)


def bases(
    model: Any,
    image_shape: tuple[int, ...] | None = None,
    clusters: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each cluster's leading basis vectors, as images or as curves with the first in bold.

    The bases of a table or of counts are in the prepared columns, and are always drawn as curves.

    Args:
        model, image_shape, clusters, ax: As for `exemplars`.
    """
    if not model.preparation_.changes_columns:
        image_shape = image_shape or model.image_shape_
    elif image_shape is not None:
        raise ValueError(
            f"image_shape must be None for bases in prepared columns; got {image_shape}."
        )

    def get_basis_vectors(cluster_index: int) -> NDArray:
        return to_dense(model.subspace_bases_[cluster_index].T[:_N_IMAGES_PER_CLUSTER])

    return _draw_gallery(model, get_basis_vectors, image_shape, clusters, "Bases", ax)


def residuals(model: Any, ax: Axes | None = None) -> Axes:
    """Plot a histogram of `outlier_scores_`. Outliers form a second mode on the right.

    Args:
        model: A fitted `SubspaceClustering`.
        ax: The Axes to draw on and return; by default a new one.
    """
    ax = _ensure_axes(ax)
    ax.hist(np.asarray(model.outlier_scores_), bins=50, range=(0, 1), log=True)
    threshold = model.outlier_threshold
    if threshold is not None:
        ax.axvline(threshold, color="grey", linestyle="--", label=f"threshold: {threshold:g}")
        ax.legend()
    ax.set(
        title="Outlier scores",
        xlabel="fraction of squared norm outside the subspace",
        ylabel="points",
    )
    ax.set_ylim(0.5, max(ax.get_ylim()[1], 10))  # A count of 1 must be visible on the log scale.
    return ax


def label_map(labels: ArrayLike, map_shape: tuple[int, ...], ax: Axes | None = None) -> Axes:
    """Plot the labels of a cube's pixels as an image. Colors repeat after 20 clusters.

    Args:
        labels: Shape (height * width,), in row-major order; -1 is drawn black.
        map_shape: (height, width).
        ax: The Axes to draw on and return; by default a new one.
    """
    ax = _ensure_axes(ax)
    label_image = np.reshape(labels, map_shape)
    if label_image.max() < len(_PALETTE):
        # A label has the same color as in the other plots, even if some labels are absent.
        cluster_labels = np.arange(len(_PALETTE))
    else:
        cluster_labels = np.unique(label_image[label_image >= 0])
    ax.imshow(_get_colors(label_image, cluster_labels), interpolation="nearest")
    if len(cluster_labels) <= len(_PALETTE):
        handles = [
            Patch(color=_get_colors(label, cluster_labels), label=str(label))
            for label in np.unique(label_image)
        ]
        ax.legend(
            handles=handles,
            title="cluster",
            frameon=False,
            labelspacing=0.2,
            loc="center left",
            bbox_to_anchor=(1, 0.5),
        )
    ax.set(title="Label map", xlabel="column", ylabel="row")
    return ax


def training(history: Any, solver: Any, ax: Axes | None = None) -> Axes:
    """Plot the loss of each epoch, and the loss after each closed-form solve.

    Args:
        history: The `History` that the Keras model's `fit` returned.
        solver: The `RidgeSolve` callback of that fit.
        ax: The Axes to draw on and return; by default a new one.
    """
    ax = _ensure_axes(ax)
    epochs = np.array(history.epoch) + 1
    ax.plot(epochs - 0.5, history.history["loss"], ".-", label="during the epoch")
    if "val_loss" in history.history:
        ax.plot(epochs, history.history["val_loss"], ".-", label="validation")
    ax.plot([epochs[0] - 1, *epochs], solver.losses, "v", label="after a ridge solve")
    ax.set(title="Training", xlabel="epoch", ylabel="squared error of a code")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax


def _ensure_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the Axes of a new figure if it is None."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _require_graph(model: Any) -> tuple[sp.csr_array, NDArray]:
    """Return the result of `extract_graph`, or raise a ValueError if the graph has no edges."""
    graph, labels = extract_graph(model)
    if graph.nnz == 0:
        raise ValueError(
            "model.affinity_matrix_ must have edges; got none, as after a fit with every label "
            "known."
        )
    return graph, labels


def _select_ticks(positions: NDArray, min_spacing: float) -> list[int]:
    """Return indices into the ascending `positions` that are at least `min_spacing` apart."""
    selected = [0]
    for index, position in enumerate(positions):
        if position - positions[selected[-1]] >= min_spacing:
            selected.append(index)
    return selected


def _sample_stratified(labels: NDArray) -> NDArray:
    """Return the indices of a proportional sample that has a few points of every cluster."""
    fraction = _EMBEDDING_SAMPLE_SIZE / len(labels)
    samples = []
    for member_indices in group_indices(compact_labels(labels)):
        sample_size = max(round(fraction * len(member_indices)), _MIN_POINTS_PER_CLUSTER)
        samples.append(subsample_indices(member_indices, sample_size))
    return np.concatenate(samples)


def _annotate_clusters(coordinates: NDArray, labels: NDArray, ax: Axes) -> None:
    """Write each label beside the cluster's point that is nearest to its median."""
    outline = [withStroke(linewidth=2.5, foreground="white")]
    for label in np.unique(labels[labels >= 0]):
        members = coordinates[labels == label]
        distances = np.abs(members - np.median(members, axis=0)).sum(axis=1)
        anchor = members[distances.argmin()]
        ax.annotate(str(label), anchor, (4, 4), textcoords="offset points", path_effects=outline)


def _get_colors(labels: Any, cluster_labels: NDArray) -> Any:
    """Return the RGB color of a label or an array of labels, on a new last axis; -1 is black."""
    colors = _PALETTE[find_label_indices(labels, cluster_labels) % len(_PALETTE)]
    return np.where(np.expand_dims(labels >= 0, -1), colors, 0)


def _draw_gallery(
    model: Any,
    get_vectors: Callable[[int], NDArray],
    image_shape: tuple[int, ...] | None,
    clusters: Sequence[int] | None,
    title: str,
    ax: Axes | None,
) -> Axes:
    """Draw `get_vectors(cluster_index)` for each of `clusters` that the model has, one a row."""
    n_features = model.n_features_in_
    if image_shape is not None and math.prod(image_shape) != n_features:
        raise ValueError(
            f"The product of image_shape must be the model's {n_features:,} features; "
            f"got {image_shape}."
        )
    cluster_labels = model.cluster_labels_
    if clusters is None:
        selected_labels = cluster_labels[:_N_DEFAULT_CLUSTERS]
    else:
        selected_labels = np.compress(np.isin(clusters, cluster_labels), clusters)
    if len(selected_labels) == 0:
        raise ValueError(
            f"clusters must be among the model's labels, from {cluster_labels.min()} to "
            f"{cluster_labels.max()}; got {clusters}."
        )

    ax = _ensure_axes(ax)
    for y, label in enumerate(selected_labels):
        cluster_index = int(find_label_indices(label, cluster_labels))
        vectors = get_vectors(cluster_index)
        if len(vectors) == 0:
            continue
        if image_shape is None:
            color = _get_colors(label, cluster_labels)
            _draw_curves(vectors[:_N_CURVES_PER_CLUSTER], y, color, ax)
        else:
            _draw_images(vectors, image_shape, y, ax)
    ax.set(title=title, ylabel="cluster", ylim=(len(selected_labels) - 0.5, -0.5))
    ax.set_yticks(range(len(selected_labels)), [str(label) for label in selected_labels])
    return ax


def _draw_curves(vectors: NDArray, y: int, color: NDArray, ax: Axes) -> None:
    """Draw normalized `vectors` as curves on one scale, centered vertically on `y`."""
    heights = minmax_scale(normalize(vectors).ravel(), (-0.42, 0.42)).reshape(vectors.shape)
    lines = ax.plot(y - heights.T, color=color, linewidth=0.7, alpha=0.5)
    lines[0].set(linewidth=1.4, alpha=1)
    ax.set(xlabel="feature", xmargin=0.01)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _draw_images(vectors: NDArray, image_shape: tuple[int, ...], y: int, ax: Axes) -> None:
    """Draw `vectors` as a row of min-max scaled grayscale images, centered vertically on `y`."""
    images = minmax_scale(vectors, axis=1).reshape(len(vectors), *image_shape[:2], -1).mean(axis=3)
    padding = image_shape[0] // 24 + 1
    mosaic = np.concatenate(np.pad(images, [(0, 0), (0, padding), (0, padding)]), axis=1)
    image_width = (image_shape[1] + padding) / len(mosaic)
    extent = (0, len(vectors) * image_width, y + 0.5, y - 0.5)
    ax.imshow(mosaic, cmap="gray", vmin=0, vmax=1, extent=extent)
    ax.set(xticks=[], xlim=(0, _N_IMAGES_PER_CLUSTER * image_width), frame_on=False)
