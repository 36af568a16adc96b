"""`--copy-to` of `ssc fit` and `ssc predict`: copy each image into its cluster's directory."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

from serving.io.cluster_directories import copy_to_cluster_directories
from serving.io.readers.formats import IMAGE_SUFFIX, walk_files

_UNLABELED_NAME = "unlabelled"


def add_copy_option(parser: argparse.ArgumentParser) -> None:
    """Add `--copy-to`."""
    parser.add_argument(
        "--copy-to",
        metavar="DIRECTORY",
        help="copy the image files into one subdirectory for each cluster",
    )


def check_copy_option(args: argparse.Namespace, allow_existing_files: bool) -> None:
    """Raise ValueError, before any work is done, if `--copy-to` is given and cannot be applied."""
    if args.copy_to is None:
        return
    input_path = args.data[0]
    Path(input_path).stat()
    file_names = walk_files(input_path) if os.path.isdir(input_path) else [input_path]
    if len(args.data) > 1 or not any(map(IMAGE_SUFFIX.search, file_names)):
        raise ValueError(
            f"--copy-to needs one directory of images, or one image; got {' '.join(args.data)}."
        )
    output_directory = Path(args.copy_to).resolve()
    if output_directory.is_relative_to(Path(input_path).resolve()):
        raise ValueError(
            f"--copy-to must be outside {input_path}, or the next run would read the copies; "
            f"got {args.copy_to}."
        )
    existing_path = next(filter(Path.exists, (output_directory, *output_directory.parents)))
    if not (existing_path.is_dir() and os.access(existing_path, os.W_OK)):
        raise ValueError(f"--copy-to must be a writable directory; got {args.copy_to}.")
    if not allow_existing_files and any(output_directory.glob("*/")):
        raise ValueError(
            "--copy-to must have no subdirectories, since another fit's clusters would be mixed "
            f"with these; got {args.copy_to}."
        )


def copy_images(args: argparse.Namespace, ids: Iterable[str], names: Iterable[str | None]) -> str:
    """Copy the input's images to `args.copy_to`, and return a line for the summary.

    Args:
        args: The parsed arguments, with `data` and `copy_to`.
        ids: The path of each image, relative to the input directory.
        names: The name of each image's cluster, or None for the label -1.
    """
    input_path = Path(args.data[0])
    input_directory = input_path if input_path.is_dir() else input_path.parent
    copies = copy_to_cluster_directories(
        [input_directory / relative_path for relative_path in ids],
        [_UNLABELED_NAME if name is None else name for name in names],
        args.copy_to,
    )
    return f"Copied {len(copies):,} files to subdirectories of {args.copy_to}."
