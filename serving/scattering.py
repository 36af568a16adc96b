"""Scattering transform features of grayscale images, for both fitting and serving."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from serving._utils.resources import get_core_count
from serving._utils.threads import map_in_threads

IMAGE_SIDE = 32
"""The height and width, in pixels, at which images are transformed."""
N_FEATURES = 217 * 4 * 4
"""The transform gives 217 coefficient maps of 4 x 4 values."""
_BLOCK_SIZE = 32


def scatter(images: ArrayLike) -> NDArray[np.float32]:
    """Compute the scattering features of grayscale images.

    Each image is resized to 32 x 32 and transformed over 3 scales and 8 angles (Bruna and Mallat
    2013). Each of the 217 coefficient maps is divided by its maximum absolute value.

    Args:
        images: Shape (n_images, height, width).

    Returns:
        Features, shape (n_images, 3472).
    """
    from kymatio import Scattering2D

    stack = np.asarray(images)
    if stack.ndim != 3:
        raise ValueError(
            f"Scattering needs grayscale images of shape (n, height, width); got {stack.shape}."
        )
    transform = Scattering2D(J=3, shape=(IMAGE_SIDE, IMAGE_SIDE), L=8, frontend="numpy")
    features = np.empty((len(stack), N_FEATURES), np.float32)

    def transform_block(start: int) -> None:
        block = slice(start, start + _BLOCK_SIZE)
        coefficients = transform(resize_images(stack[block], IMAGE_SIDE, IMAGE_SIDE))
        maxima = np.abs(coefficients).max(axis=(2, 3), keepdims=True)
        features[block] = (coefficients / np.where(maxima > 0, maxima, 1)).reshape(-1, N_FEATURES)

    map_in_threads(transform_block, range(0, len(stack), _BLOCK_SIZE), get_core_count())
    return features


def resize_images(images: NDArray, height: int, width: int) -> NDArray[np.float32]:
    """Resize a stack of images by bicubic interpolation.

    Args:
        images: Shape (n_images, input_height, input_width[, channels]).
        height: The output height.
        width: The output width.

    Returns:
        Shape (n_images, height, width[, channels]).
    """
    row_weights = _compute_resize_matrix(images.shape[1], height)
    column_weights = _compute_resize_matrix(images.shape[2], width)
    planes = np.moveaxis(images, (1, 2), (-2, -1)).astype(np.float32)
    return np.moveaxis(row_weights @ planes @ column_weights.T, (-2, -1), (1, 2))


@lru_cache(maxsize=16)
def _compute_resize_matrix(input_length: int, output_length: int) -> NDArray[np.float32]:
    """Return Pillow's bicubic resize along one axis as a matrix, (output_length, input_length)."""
    from PIL import Image

    identity = Image.fromarray(np.eye(input_length, dtype=np.float32))
    return np.asarray(identity.resize((input_length, output_length), Image.Resampling.BICUBIC))
