"""Load a directory of images, or a single image, as pixels or as paths for an embedder."""

import os
import warnings
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from serving._utils.formatting import format_list, format_shape
from serving.io.blocks import Block, LabelData, Loader
from serving.io.options import NONE
from serving.io.plan import ReadPlan, compute_block_rows
from serving.io.readers import images
from serving.io.schema_inference.labels import are_class_names
from serving.preprocessing.schema import Schema
from serving.scattering import IMAGE_SIDE

_TRUTH_NOTE = " The true labels are the names of the subdirectories."
_EMBED_ADVICE = "To group photos by what they show, give --embed facebook/dinov2-small"
_MAX_SIDE_WITHOUT_WARNING = 200


def _load_images(path: str, plan: ReadPlan) -> Iterator[Block]:
    label_column = plan.options.label_column
    if label_column not in (None, NONE):
        raise ValueError(f"For images, --label-column must be {NONE}; got {label_column!r}.")
    files = images.list_images(path)
    subdirectories = _get_subdirectories(files.names)
    has_labels = label_column is None and are_class_names(set(subdirectories.tolist()) - {""})
    notes = []
    if has_labels:
        notes.append("true labels from the names of the subdirectories")
    if files.ignored_names:
        notes.append(f"ignored {format_list(files.ignored_names, max_items=3)}")
    listing = Block(
        np.array(files.paths, object),
        labels=subdirectories if has_labels else None,
        ids=np.array(files.names),
        schema=Schema(layout="images"),
        notes=tuple(notes),
        truth_note=_TRUTH_NOTE if has_labels else "",
    )
    if plan.is_featurized:  # The embedder opens the files, a few at a time.
        for block in _split_block(listing, plan.get_block_rows(1)):
            yield block._replace(values=None, paths=block.values)
    else:
        yield from _load_pixels(listing, files, plan)


def _load_image_labels(path: str, plan: ReadPlan) -> LabelData:
    if not os.path.isdir(path):
        return LabelData(images.read_label_map(path))
    names = images.list_images(path).names
    labels = _get_subdirectories(names)
    n_classes = len(set(labels) - {""})
    if n_classes < 2:
        raise ValueError(
            f"Expected one subdirectory of images for each class, and at least 2; got {n_classes}."
        )
    return LabelData(labels, np.array(names), _TRUTH_NOTE)


def _load_pixels(listing: Block, files: images.ImageFiles, plan: ReadPlan) -> Iterator[Block]:
    """Yield the blocks of `listing` with stacks of decoded images instead of the paths."""
    size = _get_target_size(plan)
    first_image = images.read_image(files.paths[0], size, None, plan.on_white)
    height, width = first_image.shape[:2]
    is_default = not (size or plan.n_features or plan.options.features)
    if is_default and min(height, width) > _MAX_SIDE_WITHOUT_WARNING:
        warnings.warn(
            f"The images are {height} x {width}, and are compared pixel by pixel. {_EMBED_ADVICE}.",
            stacklevel=1,
        )
    channel_shape = _get_channel_shape(plan, height * width)
    first_image = images.convert_channels(first_image, channel_shape)

    def read_same_size(path: str, name: str) -> NDArray:
        image = images.read_image(path, size, channel_shape, plan.on_white)
        if image.shape[:2] != (height, width):
            advice = "" if plan.n_features else f" {_EMBED_ADVICE}, which takes any size."
            raise ValueError(
                f"{name} is {format_shape(image.shape[:2])}, but {files.names[0]} is "
                f"{height} x {width}. To resize them all, give --image-size HxW.{advice}"
            )
        return image

    other_images = map(read_same_size, files.paths[1:], files.names[1:], strict=True)
    decoded = chain([first_image], other_images)
    block_rows = compute_block_rows(first_image.size) if plan.streaming else None
    for block in _split_block(listing, block_rows):
        n_images = block.n_points
        stack = images.stack_images(islice(decoded, n_images), n_images, like=first_image)
        yield block._replace(values=stack)


def _split_block(block: Block, block_rows: int | None) -> Iterator[Block]:
    """Yield `block` in parts of `block_rows` rows, or whole if that is None."""
    block_rows = block_rows or block.n_points
    for start in range(0, block.n_points, block_rows):
        yield block.slice_rows(slice(start, start + block_rows))


def _get_subdirectories(names: list[str]) -> NDArray:
    return np.array([name.rpartition("/")[0] for name in names])


def _get_target_size(plan: ReadPlan) -> tuple[int, ...] | None:
    """Return the (height, width) to resize every image to, or None to keep the sizes."""
    if plan.image_shape and plan.resize:
        return plan.image_shape[:2]
    if plan.options.image_size:
        return plan.options.image_size
    return (IMAGE_SIDE, IMAGE_SIDE) if plan.features == "scattering" else None


def _get_channel_shape(plan: ReadPlan, n_pixels: int) -> tuple[int, ...] | None:
    """Return the required shape after height and width: (), (1,) or (3,); None if unconstrained."""
    if plan.features == "scattering":
        return ()
    if plan.image_shape:
        if len(plan.image_shape) == 2:
            return ()
        return (1,) if plan.image_shape[2] == 1 else (3,)
    if plan.n_features is None:
        return None
    return (3,) if plan.n_features == 3 * n_pixels else ()


LOADERS = {"images": Loader(_load_images, _load_image_labels, ("label_column",))}
