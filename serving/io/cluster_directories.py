"""Copy files into one subdirectory for each cluster."""

import filecmp
import itertools
import os
import re
import shutil
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from serving._utils.types import StrPath

_MAX_NAME_BYTES = 200
"""File systems allow 255, and a suffix may be added."""
_UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]')
_WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)


def copy_to_cluster_directories(
    paths: Iterable[StrPath], cluster_names: Iterable[object], output_directory: StrPath
) -> list[Path]:
    """Copy each file to the subdirectory of `output_directory` that is named after its cluster.

    No file is moved or overwritten. A file whose name is in use gets a numbered suffix, as in
    `a-2.jpg`, unless an identical copy exists from an earlier call.

    Args:
        paths: The files, shape (n,).
        cluster_names: The label or name of each file's cluster, shape (n,). Characters that are
            not valid in a directory name on every platform are replaced with `_`.
        output_directory: The parent of the subdirectories, which is created if necessary.

    Returns:
        The path of each file's copy.
    """
    sources = [Path(path) for path in paths]
    names = [str(name) for name in cluster_names]
    if len(names) != len(sources):
        raise ValueError(
            f"cluster_names must have one entry for each of the {len(sources):,} paths; "
            f"got {len(names):,}."
        )
    output_directory = Path(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    directories = _create_directories(names, output_directory)
    copies: dict[Path, None] = {}
    for source, name in zip(sources, names, strict=True):
        for destination in _iter_candidates(directories[name], source.stem, source.suffix):
            if destination not in copies and _copy_if_absent(source, destination):
                copies[destination] = None
                break
    return list(copies)


def _create_directories(names: list[str], output_directory: Path) -> dict[str, Path]:
    """Create a distinct subdirectory for each distinct name, and return them by name."""
    directories = {}
    used_keys = set()
    # A name that is already valid keeps its spelling.
    for name in sorted(set(names), key=lambda name: (_sanitize_name(name) != name, name)):
        for directory in _iter_candidates(output_directory, _sanitize_name(name), ""):
            key = directory.name.casefold()  # The file system may ignore case.
            # A link could lead outside `output_directory`.
            is_link = directory.is_symlink() or directory.is_junction()
            if not (key in used_keys or is_link or directory.is_file()):
                break
        directory.mkdir(exist_ok=True)
        used_keys.add(key)
        directories[name] = directory
    return directories


def _sanitize_name(name: str) -> str:
    """Convert a cluster's name to a single, visible path component."""
    name = _UNSAFE_CHARACTERS.sub("_", unicodedata.normalize("NFC", name))
    name = name.encode(errors="ignore")[:_MAX_NAME_BYTES].decode(errors="ignore").strip(". ")
    return f"_{name}" if not name or _WINDOWS_DEVICE_NAME.fullmatch(name) else name


def _iter_candidates(directory: Path, stem: str, suffix: str) -> Iterator[Path]:
    """Yield `directory/STEM.SUFFIX`, then the same path with -2, -3 and so on after the stem."""
    yield directory / f"{stem}{suffix}"
    for number in itertools.count(2):
        yield directory / f"{stem}-{number}{suffix}"


def _copy_if_absent(source: Path, destination: Path) -> bool:
    """Copy `source` unless `destination` exists; return whether it now has the same content."""
    status = source.stat()
    try:
        # O_EXCL also fails on a symbolic link. The copy is no more readable than its source.
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        os.close(os.open(destination, flags, status.st_mode & 0o666 | 0o600))
    except FileExistsError:
        return destination.is_file() and filecmp.cmp(source, destination, shallow=False)
    try:
        shutil.copyfile(source, destination)
        os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns))
    except BaseException:
        destination.unlink()
        raise
    return True
