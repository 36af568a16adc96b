"""Detection of new groups: rows of a batch that are similar to each other, but not to the model.

`NeighborhoodScan` scores the neighborhood of each row in the batch. Each neighborhood with a
positive score grows into a group along the nearest-neighbor graph.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serving._utils import matrices
from serving._utils.formatting import format_list
from serving.embedders.word_counts import split_words
from serving.model import file_format
from serving.model.label_map import LabelMap
from serving.model.neighborhood_scan import BASE_SIZE, CORE_SIZE, NeighborhoodScan, find_largest
from serving.model.new_words import find_new_word_groups
from serving.model.row_sample import RowSample, find_smallest
from serving.model.similarities import Similarities

_MAX_REFERENCE_ROWS = 2000
_BLOCK_ROWS = 1000
_N_GRAPH_NEIGHBORS = 10
_MIN_GROUP_SIZE = 8

# The scores hold for neighborhoods of this fraction of the batch, and of a fraction that would be
# this many training rows. The prototypes may omit a smaller part of the distribution.
_BASE_FRACTION = 0.044
_BASE_TRAINING_ROWS = 36
_PENALTY_SLOPE = 5
_MAX_NEIGHBORHOOD_FRACTION = 0.25
# Above this median score, the whole batch has shifted, as with digits by new writers. A group is
# then a variant of its cluster, unless its novelty is extreme or exceeds its confidence.
_MAX_MEDIAN_SCORE = -5
_SUFFICIENT_NOVELTY = 0.975
_MIN_NOVELTY_OVER_CONFIDENCE = 0.05
# A member's score must exceed this fraction of its seed's score, less the margin.
_MEMBER_SCORE_FRACTION = 0.3
_MEMBER_SCORE_MARGIN = 4
# A diffuse cluster has high novelty in the training data too. Without prototypes, this is the
# fraction of the interval from the cluster's usual novelty to 1 that a neighborhood must exceed.
_MIN_NOVELTY_EXCESS = 0.4
_MIN_COHESION = 0.02
_MAX_TAIL_RATIO = 2
_MIN_TAIL_RATIO = 1.5
_MIN_DEPLETING_FRACTION = 0.015

_N_EXAMPLES = 3
_N_KEYWORDS = 5
_MAX_EXAMPLE_LENGTH = 100
_MAX_KEYWORD_ROWS = 2000
_MIN_KEYWORD_RATIO = 3


class NewGroup(NamedTuple):
    """A coherent group of novel rows. Row indices count from 0, over all batches in order.

    Attributes:
        size: The number of rows; an estimate if the input was too large to keep in memory.
        row_indices: The rows in ascending order; only the sampled ones if `size` is an estimate.
        nearest_label: The cluster that most of the rows are nearest to.
        nearest_name: That cluster's name.
        novelty: The mean novelty of the rows.
        example_indices: A few of the rows, the most central first.
        example_texts: The start of the text of each example; empty if the rows are not texts.
        keywords: The words that distinguish the group from the other rows; empty if not texts.
    """

    size: int
    row_indices: NDArray[np.int64]
    nearest_label: int
    nearest_name: str
    novelty: float
    example_indices: tuple[int, ...]
    example_texts: tuple[str, ...]
    keywords: tuple[str, ...]

    def __str__(self) -> str:
        size = f"{self.size:,}" if self.size == len(self.row_indices) else f"about {self.size:,}"
        cluster = str(self.nearest_label)
        if self.nearest_name != cluster:
            cluster += f" ({self.nearest_name!r})"
        text = f"New group of {size} rows, nearest to cluster {cluster}"
        if self.keywords:
            text += f": {', '.join(self.keywords)}"
        text += f". Example rows: {format_list(self.example_indices)} (counting from 0)."
        if self.example_texts:
            text += f" The first is {self.example_texts[0][:_MAX_EXAMPLE_LENGTH]!r}."
        return text


class _Seed(NamedTuple):
    """A neighborhood with a positive score, and the score of every row at that size."""

    score: float
    indices: NDArray
    row_scores: NDArray


def add_to_sample(
    sample: RowSample, points: Any, outputs: Mapping[str, NDArray], texts: Any
) -> None:
    """Add a batch of rows that the model was not fitted on to `sample`.

    Args:
        sample: The sample to update.
        points: The feature rows, dense or CSR, shape (n_rows, n_features).
        outputs: The model's "novelty", "nearest" and "confidence", each of shape (n_rows,), and
            its "embedding" if it has one. Rows with a confidence of 0 have no data, and are
            ignored.
        texts: The text of each row, for keywords and examples; or None.
    """
    names = (*file_format.NOVELTY_OUTPUTS, file_format.CONFIDENCE, file_format.EMBEDDING)
    columns = {name: np.asarray(outputs[name]) for name in names if name in outputs}
    sample.add(points, columns, columns[file_format.CONFIDENCE] > 0, texts)


def find_groups_in_sample(
    sample: RowSample,
    label_map: LabelMap,
    vocabulary: Sequence[str] | None,
    prototypes: NDArray | None,
) -> list[NewGroup]:
    """Find the coherent groups of novel rows among the batches that `add_to_sample` has added.

    Args:
        sample: The rows and their outputs.
        label_map: The model's clusters.
        vocabulary: The word that each column counts, for keywords and for finding new words.
        prototypes: The model's prototypes, shape (n_prototypes, width). Without them and the
            embedding, only groups of high novelty are found.

    Returns:
        The groups, the largest first.
    """
    if sample.n_rows < CORE_SIZE:
        return []
    labels = sample.columns[file_format.NEAREST]
    reference_indices = find_smallest(sample.columns["priority"], _MAX_REFERENCE_ROWS)
    columns = {name: values[reference_indices] for name, values in sample.columns.items()}
    similarities = Similarities(sample.points, reference_indices, labels)
    scan = NeighborhoodScan(
        similarities.matrix,
        columns[file_format.NOVELTY],
        columns[file_format.CONFIDENCE],
        columns.get(file_format.EMBEDDING),
        prototypes,
        similarities.is_sign_invariant,
    )
    find_candidates = _find_by_residuals if scan.has_prototypes else _find_by_novelty
    masks = [
        is_member
        for is_member in find_candidates(scan, columns, label_map)
        if similarities.compute_cohesion(is_member) > _MIN_COHESION
    ]
    if vocabulary and None not in columns["text"]:
        is_grouped = np.any(masks, axis=0)
        word_masks = find_new_word_groups(
            columns["text"].tolist(), vocabulary, sum(label_map.sizes)
        )
        ungrouped_masks = (is_member & ~is_grouped for is_member in word_masks)
        masks += [is_member for is_member in ungrouped_masks if is_member.sum() >= _MIN_GROUP_SIZE]
    if not masks:
        return []

    group_indices = _assign_rows(similarities, masks, reference_indices, len(labels))
    groups = []
    for group_index, is_member in enumerate(masks):
        centrality = similarities.matrix[np.ix_(is_member, is_member)].sum(axis=1)
        examples = reference_indices[is_member][np.argsort(-centrality)[:_N_EXAMPLES]]
        is_in_group = group_indices == group_index
        groups.append(_describe_group(sample, is_in_group, examples, label_map, vocabulary))
    return sorted(groups, key=lambda group: -group.size)


def _find_by_residuals(
    scan: NeighborhoodScan, columns: dict[str, NDArray], label_map: LabelMap
) -> list[NDArray]:
    """Return the masks of the candidate groups, for a model with prototypes."""
    training_fraction = _BASE_TRAINING_ROWS / (sum(label_map.sizes) or math.inf)
    seeds, median_score = _find_seeds(scan, max(training_fraction, _BASE_FRACTION))
    masks = list(_grow_groups(seeds, scan.similarities))
    if median_score <= _MAX_MEDIAN_SCORE:
        return masks
    novelty = columns[file_format.NOVELTY]
    excess = novelty - columns[file_format.CONFIDENCE]
    return [
        is_member
        for is_member in masks
        if novelty[is_member].mean() > _SUFFICIENT_NOVELTY
        or excess[is_member].mean() > _MIN_NOVELTY_OVER_CONFIDENCE
    ]


def _find_by_novelty(
    scan: NeighborhoodScan, columns: dict[str, NDArray], label_map: LabelMap
) -> list[NDArray]:
    """Return the masks of the candidate groups, for a model without prototypes."""
    novelty = columns[file_format.NOVELTY]
    usual_novelty = label_map.cluster_novelties[label_map.get_indices(columns[file_format.NEAREST])]
    excess = novelty - usual_novelty - _MIN_NOVELTY_EXCESS * (1 - usual_novelty)
    seeds, _ = _find_seeds(scan, _BASE_FRACTION)
    seeds = [seed for seed in seeds if excess[seed.indices].mean() > 0]
    masks = list(_grow_groups(seeds, scan.similarities))
    is_grouped = np.any(masks, axis=0)
    return [mask for mask in masks if not _is_expected_tail(mask, is_grouped, novelty)]


def _find_seeds(scan: NeighborhoodScan, base_fraction: float) -> tuple[list[_Seed], float]:
    """Find the neighborhoods whose score exceeds the penalty for their size.

    Returns:
        Those seeds, the highest score first; and the median score at the smallest size.
    """
    n_rows = len(scan.similarities)
    min_size = min(BASE_SIZE, n_rows)
    max_size = max(round(min(base_fraction, _MAX_NEIGHBORHOOD_FRACTION) * n_rows), min_size)
    n_sizes = 1 + round(math.log2(max_size / min_size))
    seeds = []
    median_scores = []
    for size in np.geomspace(min_size, max_size, n_sizes).round().astype(int).tolist():
        neighborhoods, scores, row_scores = scan.score_neighborhoods(size)
        median_scores.append(float(np.median(scores)))
        penalty = _PENALTY_SLOPE * max(math.log(base_fraction * n_rows / size), 0)
        # The prototypes of a small training set are noisy at every size.
        penalty += math.log(base_fraction / _BASE_FRACTION)
        is_seed = scores > penalty
        seeds += [
            _Seed(score, indices, row_scores)
            for score, indices in zip(scores[is_seed], neighborhoods[is_seed], strict=True)
        ]
    return sorted(seeds, key=lambda seed: -seed.score), median_scores[0]


def _grow_groups(seeds: list[_Seed], similarities: NDArray) -> Iterator[NDArray]:
    """Grow each seed that overlaps no earlier group, and yield the masks of disjoint groups."""
    if not seeds:
        return
    n_rows = len(similarities)
    neighbors = find_largest(similarities, _N_GRAPH_NEIGHBORS)
    is_mutual = (neighbors[neighbors] == np.arange(n_rows)[:, None, None]).any(axis=2)
    is_assigned = np.zeros(n_rows, bool)
    for seed in seeds:
        if is_assigned[seed.indices].mean() > 1 / 4:
            continue
        min_score = _MEMBER_SCORE_FRACTION * seed.score - _MEMBER_SCORE_MARGIN
        is_candidate = (seed.row_scores > min_score) & ~is_assigned
        is_member = np.zeros(n_rows, bool)
        is_added = np.isin(np.arange(n_rows), seed.indices[:CORE_SIZE]) & is_candidate
        while is_added.any():
            is_member |= is_added
            is_member_neighbor = is_member[neighbors]
            is_linked = (is_member_neighbor & is_mutual).sum(axis=1) >= 2
            is_surrounded = is_member_neighbor.mean(axis=1) >= 1 / 2
            is_added = is_candidate & ~is_member & (is_linked | is_surrounded)
        if is_member.sum() >= _MIN_GROUP_SIZE:
            is_assigned |= is_member
            yield is_member


def _is_expected_tail(is_member: NDArray, is_grouped: NDArray, novelty: NDArray) -> bool:
    """Return whether a group is the upper tail of the novelty that in-distribution rows also have.

    A new group adds rows to that tail, so the ungrouped rows still contain the expected fraction.
    """
    threshold = float(np.median(novelty[is_member]))
    is_in_tail = novelty >= threshold
    expected_fraction = 1 - threshold
    if is_in_tail.mean() > _MAX_TAIL_RATIO * expected_fraction:
        return False
    if is_member.mean() < _MIN_DEPLETING_FRACTION:
        return bool(is_in_tail.mean() < _MIN_TAIL_RATIO * expected_fraction)
    expected_count = expected_fraction * np.count_nonzero(~is_grouped)
    deficit = expected_count - np.count_nonzero(is_in_tail & ~is_grouped)
    return bool(deficit > max(expected_count / 3, 2 * math.sqrt(expected_count)))


def _assign_rows(
    similarities: Similarities, masks: list[NDArray], reference_indices: NDArray, n_rows: int
) -> NDArray:
    """Return each sampled row's index in `masks`, or -1, from its most similar reference row."""
    reference_groups = np.select(masks, range(len(masks)), -1)
    group_indices = np.empty(n_rows, int)
    group_indices[reference_indices] = reference_groups
    other_indices = np.setdiff1d(np.arange(n_rows), reference_indices)
    for start in range(0, len(other_indices), _BLOCK_ROWS):
        block = other_indices[start : start + _BLOCK_ROWS]
        group_indices[block] = reference_groups[similarities.compare_rows(block).argmax(axis=1)]
    return group_indices


def _describe_group(
    sample: RowSample,
    is_member: NDArray,
    examples: NDArray,
    label_map: LabelMap,
    vocabulary: Sequence[str] | None,
) -> NewGroup:
    """Build the record of a group from its mask and its example indices, both within `sample`."""
    columns = sample.columns
    labels, counts = np.unique_counts(columns[file_format.NEAREST][is_member])
    nearest_label = int(labels[counts.argmax()])
    return NewGroup(
        size=round(is_member.mean() * sample.n_rows),
        row_indices=columns["row_index"][is_member],
        nearest_label=nearest_label,
        nearest_name=label_map.names_by_label[nearest_label],
        novelty=float(columns[file_format.NOVELTY][is_member].mean()),
        example_indices=tuple(columns["row_index"][examples].tolist()),
        example_texts=tuple(text for text in columns["text"][examples] if text is not None),
        keywords=_find_keywords(sample, is_member, vocabulary),
    )


def _find_keywords(
    sample: RowSample, is_member: NDArray, vocabulary: Sequence[str] | None
) -> tuple[str, ...]:
    """Return the words with the largest terms in the KL divergence of the group from the rest."""
    member_rates = _compute_word_rates(sample, is_member, vocabulary)
    other_rates = _compute_word_rates(sample, ~is_member, vocabulary)
    min_rate = 1 / min(len(is_member), _MAX_KEYWORD_ROWS)
    single_row_rate = 1 / min(int(is_member.sum()), _MAX_KEYWORD_ROWS)
    scores = {}
    for word, rate in sorted(member_rates.items()):
        ratio = rate / (other_rates.get(word, 0) + min_rate)
        if ratio > _MIN_KEYWORD_RATIO and rate > single_row_rate and not word.isdigit():
            scores[word] = rate * math.log(ratio / _MIN_KEYWORD_RATIO)
    return tuple(sorted(scores, key=lambda word: -scores[word])[:_N_KEYWORDS])


def _compute_word_rates(
    sample: RowSample, is_selected: NDArray, vocabulary: Sequence[str] | None
) -> dict[str, float]:
    """Return the fraction of the selected rows in which each word occurs."""
    indices = np.flatnonzero(is_selected)
    indices = indices[find_smallest(sample.columns["priority"][indices], _MAX_KEYWORD_ROWS)]
    texts = [text for text in sample.columns["text"][indices] if text is not None]
    counts = Counter(word for text in texts for word in set(split_words(text)))
    if not texts and vocabulary and matrices.is_sparse(sample.points):
        counts.update(vocabulary[column] for column in sample.points[indices].indices)
    return {word: count / len(indices) for word, count in counts.items()}
