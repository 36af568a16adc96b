"""Group texts by language: texts in different languages share almost no words."""

import warnings

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from ssc_keras._utils.blocks import to_dense
from ssc_keras._utils.labels import compact_labels, sum_by_label
from ssc_keras.explain.scored_rows import subsample_indices

_SAMPLE_SIZE = 2000
_N_FREQUENT_WORDS = 1000
_MAX_COMPONENTS = 12
_MIN_ROWS_PER_COMPONENT = 20
_N_ITERATIONS = 3
_MIN_SHARED_PROBABILITY = 0.2  # Of two distributions of words in one language.
_N_HEAD_WORDS = 10
_HEAD_LENGTH_RATIO = 0.6
_SMOOTHING = 1e-4


def detect_languages(counts: sp.csr_array, word_lengths: NDArray) -> NDArray:
    """Return an index for the language of each row of word `counts`, shape (n,).

    A mixture of multinomials is fitted to the frequent words by hard EM. Its components are topics
    in one language each, and those whose distributions overlap are merged. Titles or tags
    share few words even in one language, so all groups without function words count as one.
    """
    sample = subsample_indices(np.flatnonzero(np.diff(counts.indptr)), _SAMPLE_SIZE)
    n_components = min(len(sample) // _MIN_ROWS_PER_COMPONENT, _MAX_COMPONENTS)
    if n_components < 2:
        return np.zeros(counts.shape[0], int)
    # Each row has equal weight, so that a language of short texts has frequent words too.
    frequencies = normalize(counts[sample], "l1").sum(axis=0)
    frequent_words = np.argsort(-np.ravel(frequencies), kind="stable")[:_N_FREQUENT_WORDS]
    sample_counts = counts[sample][:, frequent_words]

    components = _initialize_components(sample_counts, n_components)
    for _ in range(_N_ITERATIONS):
        components = _assign_rows(sample_counts, _compute_distributions(sample_counts, components))
    distributions = _compute_distributions(sample_counts, components)
    if len(distributions) > 1:
        # The L1 distance of two distributions is twice the probability that they do not share.
        dendrogram = linkage(distributions, "single", "cityblock")
        merged = fcluster(dendrogram, 2 * (1 - _MIN_SHARED_PROBABILITY), "distance") - 1
        distributions = _compute_distributions(sample_counts, merged[components])
    groups = _assign_rows(counts[:, frequent_words], distributions)
    group_frequencies = to_dense(sum_by_label(counts, groups))
    is_language = np.array([_has_function_words(row, word_lengths) for row in group_frequencies])
    return compact_labels(np.where(is_language[groups], groups + 1, 0))


def _has_function_words(frequencies: NDArray, word_lengths: NDArray) -> bool:
    """Return whether the most frequent words are much shorter than the rest, as in running text."""
    order = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies)]
    if len(order) < 2 * _N_HEAD_WORDS:
        return False
    head_lengths, other_lengths = np.split(word_lengths[order], [_N_HEAD_WORDS])
    return bool(np.median(head_lengths) <= _HEAD_LENGTH_RATIO * np.median(other_lengths))


def _initialize_components(counts: sp.csr_array, n_components: int) -> NDArray:
    """Cluster the rows of `counts` by their leading singular vectors, which separate languages."""
    from sklearn.cluster import KMeans  # Slow to import, and most fits never need it.

    row_weights = 1 / np.sqrt(np.maximum(counts.sum(axis=1), 1))
    word_weights = 1 / np.sqrt(counts.sum(axis=0) + 1)
    scaled = sp.csr_array(counts * row_weights[:, None] * word_weights)
    vectors = randomized_svd(scaled, n_components, random_state=0)[0]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Duplicate rows.
        return compact_labels(KMeans(n_components, random_state=0).fit_predict(normalize(vectors)))


def _compute_distributions(counts: sp.csr_array, groups: NDArray) -> NDArray:
    """Return the distribution of words in each group of rows."""
    return normalize(to_dense(sum_by_label(counts, groups)), "l1")


def _assign_rows(counts: sp.csr_array, distributions: NDArray) -> NDArray:
    """Return each row's likeliest distribution, numbered without gaps."""
    return compact_labels((counts @ np.log(distributions + _SMOOTHING).T).argmax(axis=1))
