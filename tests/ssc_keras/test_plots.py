"""The Matplotlib plots, checked through the artists of their Axes."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from sklearn.metrics import silhouette_score

from ssc_keras import SubspaceClustering, plots
from ssc_keras.datasets import make_subspaces
from ssc_keras.preprocessing.preparation import Preparation
from tests.helpers.raw_samples import make_table
from tests.helpers.relabeled_estimator import RelabeledEstimator


def create_axes():
    return Figure().subplots()


def get_tick_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_affinity_is_block_diagonal(fitted_estimator):
    ax = plots.affinity(fitted_estimator, create_axes())
    weights = ax.images[0].get_array()
    bin_size = len(fitted_estimator.labels_) // len(weights)
    bin_labels = np.sort(fitted_estimator.labels_)[::bin_size]
    assert weights[bin_labels[:, None] == bin_labels].sum() > 0.9 * weights.sum()
    assert get_tick_labels(ax) == list("0123")


@pytest.mark.parametrize("plot", [plots.affinity, plots.eigenvalues, plots.embedding])
def test_graph_plot_rejects_model_without_edges(plot):
    model = SimpleNamespace(
        affinity_matrix_=sp.csr_array((6, 6)), labels_=np.arange(6) % 2, n_clusters_=2
    )
    with pytest.raises(ValueError, match="every label known"):
        plot(model, create_axes())


def test_eigenvalues_marks_eigengap(clean_subspaces):
    model = SubspaceClustering(3, random_state=0).fit(clean_subspaces.points)
    curve, marker_line = plots.eigenvalues(model, create_axes()).lines
    is_before_line = curve.get_xdata() < marker_line.get_xdata()[0]
    assert np.array_equal(curve.get_ydata() < 1e-4, is_before_line)


def test_embedding_separates_clusters(fitted_estimator):
    scatter = plots.embedding(fitted_estimator, create_axes()).collections[0]
    color_indices = np.unique(scatter.get_facecolors(), axis=0, return_inverse=True)[1]
    assert silhouette_score(np.asarray(scatter.get_offsets()), color_indices) > 0.4


def test_embedding_subsamples_but_keeps_small_cluster(monkeypatch):
    monkeypatch.setattr(plots, "_EMBEDDING_SAMPLE_SIZE", 20)
    model = SubspaceClustering(3, random_state=0).fit(make_subspaces([500, 500, 12], seed=0).points)
    scatter = plots.embedding(model, create_axes()).collections[0]
    counts = np.unique(scatter.get_facecolors(), axis=0, return_counts=True)[1]
    assert sorted(counts) == [5, 10, 10]


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sp.coo_array])
def test_exemplars_match_describe(fitted_estimator, noisy_subspaces, container):
    points = noisy_subspaces[0]
    ax = plots.exemplars(fitted_estimator, container(points), (5, 6), [2], create_axes())
    exemplar = points[fitted_estimator.describe(points).loc[2, "exemplars"][0]]
    expected = (exemplar - exemplar.min()) / np.ptp(exemplar)
    (mosaic,) = ax.images
    assert np.allclose(mosaic.get_array()[:5, :6].ravel(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("n_points", "options", "message"),
    [
        (50, {}, "400 fitted points; got 50"),
        (400, {"image_shape": (4, 4)}, "30 features"),
        (400, {"clusters": [4]}, "from 0 to 3"),
    ],
)
def test_exemplars_rejects_invalid_arguments(
    fitted_estimator, noisy_subspaces, n_points, options, message
):
    points = noisy_subspaces[0][:n_points]
    with pytest.raises(ValueError, match=message):
        plots.exemplars(fitted_estimator, points, ax=create_axes(), **options)


def test_bases_preserves_narrow_peak():
    model = SimpleNamespace(
        subspace_bases_=[np.eye(5000, 1, -1234)],
        image_shape_=None,
        n_features_in_=5000,
        preparation_=Preparation(),
        cluster_labels_=np.arange(1),
    )
    ax = plots.bases(model, ax=create_axes())
    features, heights = ax.lines[0].get_data()
    assert ax.yaxis_inverted()
    assert features[heights.argmin()] == 1234


def test_bases_of_table_model_are_curves_over_prepared_columns():
    model = SubspaceClustering(3, random_state=0).fit(make_table()[0])
    ax = plots.bases(model, ax=create_axes())
    assert len(ax.lines[0].get_xdata()) == len(model.subspace_bases_[0]) != model.n_features_in_
    with pytest.raises(ValueError, match="image_shape must be None"):
        plots.bases(model, (model.n_features_in_, 1), ax=create_axes())


@pytest.mark.parametrize("plot", [plots.exemplars, plots.bases])
def test_gallery_supports_arbitrary_labels(fitted_estimator, noisy_subspaces, plot):
    model = RelabeledEstimator(fitted_estimator, [70, 3, 10**9, 23])
    args = [noisy_subspaces[0]] if plot is plots.exemplars else []
    expected_ax = plot(fitted_estimator, *args, (5, 6), [0, 2], create_axes())
    ax = plot(model, *args, (5, 6), [70, 5, 10**9], create_axes())
    assert get_tick_labels(ax) == ["70", str(10**9)]
    for image, expected in zip(ax.images, expected_ax.images, strict=True):
        assert np.array_equal(image.get_array(), expected.get_array())
    assert len(plot(model, *args, ax=create_axes()).get_yticks()) == 4


@pytest.mark.parametrize("labels", [[0, 1, -1], [20, 40, -1]])
def test_label_map_legend_matches_pixels(labels):
    ax = plots.label_map(labels * 2, (2, 3), create_axes())
    handles = ax.get_legend().legend_handles
    colors = {handle.get_label(): handle.get_facecolor()[:3] for handle in handles}
    assert np.allclose(ax.images[0].get_array()[0], [colors[str(label)] for label in labels])
    assert len(set(colors.values())) == 3
