"""The table of clusters: sizes, exemplars, borderline rows and distinguishing features."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ssc_keras._utils.blocks import iter_row_blocks
from ssc_keras.explain.category_markers import CategoryMarkerFinder
from ssc_keras.explain.column_statistics import compute_mean, detect_curves, find_markers
from ssc_keras.explain.corpus import Corpus
from ssc_keras.explain.count_markers import CountMarkerFinder, find_count_log_base
from ssc_keras.explain.exemplars import select_exemplars
from ssc_keras.explain.group_by import parse_group_by
from ssc_keras.explain.keywords import KeywordFinder
from ssc_keras.explain.naming import choose_names
from ssc_keras.explain.scored_rows import ScoredRows, group_by_cluster, subsample_indices

_RESIDUAL_SAMPLE_SIZE = 20_000  # Over all clusters.
_MIN_RESIDUAL_SAMPLE_PER_CLUSTER = 30


def describe(
    model: Any,
    X: Any,
    texts: Sequence[str] | None = None,
    *,
    columns: Sequence[str] | None = None,
    curves: bool | None = None,
    group_by: Any = None,
    n_exemplars: int = 5,
    n_terms: int = 8,
) -> pd.DataFrame:
    """Describe each cluster of a fitted `model` by its rows in `X`.

    >>> describe(model, embeddings, texts).loc[7, "keywords"]

    Args:
        model: A fitted `SubspaceClustering`.
        X: Shape (n, n_features). The training data keeps its `labels_`; other rows are predicted.
        texts: The text of each row; by default the texts that `X` consists of or was made from.
        columns: The name of each column; by default those of the fitted DataFrame.
        curves: Whether each row is a curve, such as a spectrum; None decides by smoothness.
        group_by: A DataFrame of categories or dates, with a row for each row of `X`.
        n_exemplars: The maximum number of exemplars, and of borderline rows, per cluster.
        n_terms: The maximum number of keywords or markers per cluster.

    Returns:
        A DataFrame indexed by `model.cluster_labels_`. Rows of `X` labelled -1 are ignored.

        | column | meaning |
        |---|---|
        | label, name, size | the cluster's label, name and number of rows |
        | confidence | the mean confidence of its rows |
        | exemplars | the indices in `X` of representative rows, the most typical first |
        | borderline | the indices of the rows with the lowest confidence |
        | rival | the most frequent second-nearest cluster of its rows; -1 if there is none |
        | examples | the texts of the exemplars, given `texts` |
        | keywords | overrepresented words, given `texts` or word counts with named columns |
        | markers | a dict from column or category to its standardized difference from other rows |
        | fold_change | for counts, each marker's mean over that of other rows, at equal depth |
        | fraction_expressing | for counts, the fraction of its rows in which each marker is not 0 |
        | suggested_name | the name that `suggest_names` gives |
        | curve | the mean row, for curves |
        | by_NAME | for each column of `group_by`, a dict from category or period to row count |
        | trend_NAME | for dates, its fraction of the later half of the rows over the earlier half |
    """
    for parameter, value in {"n_exemplars": n_exemplars, "n_terms": n_terms}.items():
        if value < 1:
            raise ValueError(f"{parameter} must be at least 1; got {value}.")
    rows = ScoredRows.from_model(model, X, texts, columns)
    describer = ClusterDescriber(model, rows, curves, n_terms)
    table = describer.describe_clusters(n_exemplars)
    for grouping in parse_group_by(group_by, len(rows.labels)):
        table[f"by_{grouping.name}"] = list(map(grouping.count_values, describer.clusters))
        if grouping.halves is not None:
            table[f"trend_{grouping.name}"] = grouping.compute_trends(describer.clusters)
    return table


def suggest_names(
    model: Any, X: Any, texts: Sequence[str] | None = None, *, columns: Sequence[str] | None = None
) -> dict[int, str]:
    """Suggest a short, distinct name for each cluster, from its keywords or its markers.

    >>> model.rename(suggest_names(model, embeddings, texts))

    Args:
        model, X, texts, columns: As for `describe`.

    Returns:
        The name for each label. A cluster keeps its current name if the user gave it, or if the
        cluster has no keywords and no named markers.
    """
    table = describe(model, X, texts, columns=columns, curves=False, n_exemplars=1)
    return table["suggested_name"].to_dict()


class ClusterDescriber:
    """Describe several partitions of the same rows, tokenizing their texts only once."""

    def __init__(
        self,
        model: Any,
        rows: ScoredRows,
        curves: bool | None,
        n_terms: int,
        has_images: bool = False,
    ) -> None:
        self.model = model
        self.rows = rows
        self.n_terms = n_terms
        self.clusters = group_by_cluster(rows.labels, model.cluster_labels_)
        corpus = Corpus.from_rows(rows, self.clusters)
        self.keyword_finder = None if corpus is None else KeywordFinder(corpus)
        is_tabular = (
            rows.texts is None and not model.image_shape_ and not model.schema_.input_modality
        )
        table_encoder = model.preparation_.table
        has_categories = table_encoder is not None and np.isfinite(table_encoder.categories).any()
        if curves is None:
            curves = is_tabular and not has_categories and detect_curves(rows)
        self.has_curves = curves
        # The index of a pixel, or of an embedding dimension, is not interpretable.
        has_interpretable_indices = is_tabular and not curves and not has_images
        self.has_markers = rows.column_names is not None or has_interpretable_indices
        self.count_marker_finder = None
        self.category_marker_finder = None
        log_base = find_count_log_base(model, rows) if self.has_markers and not curves else None
        if log_base is not None:
            self.count_marker_finder = CountMarkerFinder(rows, log_base)
        elif has_categories and rows.column_names is not None:
            self.category_marker_finder = CategoryMarkerFinder(rows, table_encoder, model.schema_)

    def describe_clusters(self, n_exemplars: int) -> pd.DataFrame:
        """Return the table of `describe` for the model's own clusters."""
        table = self._build_table(self.model.cluster_labels_, self.clusters, n_exemplars)
        table["name"] = list(self.model.cluster_names_)
        borderline = []
        for member_indices, exemplars in zip(self.clusters, table["exemplars"], strict=True):
            candidates = np.setdiff1d(member_indices, exemplars)
            order = np.argsort(self.rows.confidence[candidates], kind="stable")
            borderline.append(candidates[order[:n_exemplars]].tolist())
        column_index = table.columns.get_loc("exemplars") + 1
        table.insert(column_index, "borderline", borderline)
        table.insert(column_index + 1, "rival", self._find_second_nearest_clusters())
        table["suggested_name"] = choose_names(table)
        return table

    def describe_level(
        self, labels: NDArray, names: Mapping[int, str], n_exemplars: int
    ) -> pd.DataFrame:
        """Return the table for another partition, without `borderline` and `rival`.

        Those two columns rest on the model's scores, which apply only to its own clusters.
        `names` has the name of each label that has one.
        """
        cluster_labels = np.unique(labels[labels >= 0])
        clusters = group_by_cluster(labels, cluster_labels)
        table = self._build_table(cluster_labels, clusters, n_exemplars)
        table["name"] = [names.get(label, str(label)) for label in cluster_labels]
        table["suggested_name"] = choose_names(table)
        return table

    def _build_table(
        self, cluster_labels: NDArray, clusters: list[NDArray], n_exemplars: int
    ) -> pd.DataFrame:
        """Return the columns that apply to any partition."""
        rows = self.rows
        exemplars = [select_exemplars(rows, indices, n_exemplars) for indices in clusters]
        table = {
            "label": cluster_labels,
            "name": cluster_labels.astype(str),
            "size": [len(indices) for indices in clusters],
            "confidence": [
                rows.confidence[indices].mean() if len(indices) else np.nan for indices in clusters
            ],
            "exemplars": exemplars,
        }
        if rows.texts is not None:
            table["examples"] = [[rows.texts[index] for index in indices] for indices in exemplars]
        if self.keyword_finder is not None:
            table["keywords"] = self.keyword_finder.find_keywords(clusters, self.n_terms)
        if self.count_marker_finder is not None:
            table |= self.count_marker_finder.find_markers(clusters, self.n_terms)
        elif self.category_marker_finder is not None:
            table["markers"] = self.category_marker_finder.find_markers(clusters, self.n_terms)
        elif self.has_markers:
            table["markers"] = find_markers(rows.points, clusters, rows.column_names, self.n_terms)
        if self.has_curves:
            table["curve"] = [compute_mean(rows.points, indices) for indices in clusters]
        return pd.DataFrame(table, index=cluster_labels)

    def _find_second_nearest_clusters(self) -> NDArray:
        """Return, for each cluster, the other one whose subspace is most often nearest its rows."""
        n_clusters = len(self.clusters)
        sample_size = max(_RESIDUAL_SAMPLE_SIZE // n_clusters, _MIN_RESIDUAL_SAMPLE_PER_CLUSTER)
        samples = [subsample_indices(indices, sample_size) for indices in self.clusters]
        sizes = np.array([len(sample) for sample in samples])
        if n_clusters == 1 or not sizes.any():
            return np.full(n_clusters, -1)

        row_indices = np.concatenate(samples)
        assigned = np.repeat(np.arange(n_clusters), sizes)
        nearest_other = np.empty_like(assigned)
        for block in iter_row_blocks(len(assigned), n_clusters):
            residuals = np.array(self.model.transform(self.rows.raw_points[row_indices[block]]))
            residuals[np.arange(len(residuals)), assigned[block]] = np.inf
            nearest_other[block] = residuals.argmin(axis=1)
        # One mode at a time: a dense contingency table would be quadratic in n_clusters.
        groups = np.split(nearest_other, np.cumsum(sizes)[:-1])
        modes = [np.bincount(group, minlength=1).argmax() for group in groups]
        return np.where(sizes > 0, self.model.cluster_labels_[modes], -1)
