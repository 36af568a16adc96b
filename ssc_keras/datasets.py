"""Synthetic unions of subspaces, and the public image sets that Keras can download."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from numpy.typing import NDArray


class SubspaceDataset(NamedTuple):
    """The return value of `make_subspaces`."""

    points: NDArray
    """Shape (n, n_features), float32, shuffled."""
    labels: NDArray
    """Shape (n,); -1 for an outlier."""
    bases: list[NDArray]
    """For each subspace, orthonormal columns of shape (n_features, dimension)."""


def make_subspaces(
    sizes: Sequence[int] = (50, 50, 50),
    dims: int | Sequence[int] = 3,
    n_features: int = 20,
    *,
    noise: float = 0.0,
    n_outliers: int = 0,
    affine: bool = False,
    seed: int | None = None,
) -> SubspaceDataset:
    """Draw points from random subspaces.

    >>> points, labels, bases = make_subspaces([2000, 200, 40], dims=[4, 2, 6], noise=0.1)

    Args:
        sizes: The number of points in each subspace. They have unit norm within it.
        dims: The dimension of all subspaces, or of each.
        n_features: The ambient dimension.
        noise: The expected norm of the Gaussian noise that is added to a point.
        n_outliers: The number of random unit vectors to add.
        affine: Whether to translate each subspace by a random unit vector.
        seed: The random seed.

    Returns:
        The points, shape (n, n_features), their labels, shape (n,), and the subspaces' bases.
    """
    if np.size(dims) not in (1, len(sizes)):
        raise ValueError(f"dims must be one number, or a list of {len(sizes)}; got {dims}.")
    dimensions = np.broadcast_to(dims, len(sizes))
    if not 1 <= dimensions.min() <= dimensions.max() <= n_features:
        raise ValueError(f"dims must be from 1 to n_features={n_features}; got {dims}.")
    rng = np.random.default_rng(seed)

    def draw_unit_vectors(count: int, dimension: int) -> NDArray:
        vectors = rng.standard_normal((count, dimension), np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    bases = [np.linalg.qr(rng.standard_normal((n_features, dim))).Q for dim in dimensions]
    labels = rng.permutation(np.repeat([*range(len(sizes)), -1], [*sizes, n_outliers]))
    points = rng.standard_normal((len(labels), n_features), np.float32)
    points *= noise / n_features**0.5
    for label, (size, basis) in enumerate(zip(sizes, bases, strict=True)):
        offset = draw_unit_vectors(1, n_features)  # Always drawn: `affine` changes nothing else.
        subspace_points = draw_unit_vectors(size, basis.shape[1]) @ basis.T
        points[labels == label] += subspace_points + offset if affine else subspace_points
    points[labels == -1] = draw_unit_vectors(n_outliers, n_features)
    return SubspaceDataset(points, labels, bases)


def load_mnist() -> tuple[NDArray, NDArray]:
    """Load the MNIST digits (LeCun, Cortes and Burges). Keras downloads them on first use.

    Returns:
        The images, shape (70000, 28, 28), and the labels, shape (70000,); training set first.
    """
    return _load_keras_dataset("mnist")


def load_fashion_mnist() -> tuple[NDArray, NDArray]:
    """Load Fashion-MNIST (Xiao, Rasul and Vollgraf). Keras downloads it on first use.

    Returns:
        The images, shape (70000, 28, 28), and the labels, shape (70000,); training set first.
    """
    return _load_keras_dataset("fashion_mnist")


def _load_keras_dataset(name: str) -> tuple[NDArray, NDArray]:
    """Return the images and labels of `keras.datasets.<name>`, with both splits concatenated."""
    images, labels = zip(*getattr(keras.datasets, name).load_data(), strict=True)
    return np.concatenate(images), np.concatenate(labels)
