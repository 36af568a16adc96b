"""The options for reading a file, shared by the Python API and the commands."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from serving._utils.types import StrPath
from serving.preprocessing.schema import FEATURES

NONE = "none"
"""As `id_column` or `label_column`: there is no such column. As `delimiter`: a line is a text."""

LABEL_COLUMN_FLAGS = "--label-column (--truth-column in a --truth file)"
"""How error messages name the flags that select the labels."""

CHOICES: dict[str, tuple[Any, ...]] = {
    "orientation": ("rows", "columns"),
    "layout": ("images", "cube", "trajectories"),
    "features": FEATURES,
    "decimal": (".", ","),
    "first_index": (0, 1),
}


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `serving.read`. Those left as None are inferred from the file.

    Attributes:
        variable: The array or sheet to read.
        orientation: Whether the points are the "rows" or the "columns".
        layout: What a 3-D array holds: "images", "cube" or "trajectories".
        id_column: The ids: a name, a number from 1, or "none".
        label_column: The true labels: a name, a number from 1, or "none".
        ignore_columns: The column or columns that are not features.
        truth: A separate file of true labels.
        truth_column: The column or array of `truth` to use.
        features: What to compute from images: "raw" or "scattering".
        image_size: (height, width) to resize images to, or to reshape rows to.
        header: Whether the first row of a text file names the columns.
        delimiter: The character between cells, or "none" for one text per line.
        decimal: The decimal separator.
        encoding: The encoding of a text file.
        first_index: The index of the first feature in a libsvm file.
        no_data: The value that fills a row without data.
        text_column: The column of text to embed or count.
        embed: An `Embedder`, or the directory or hub name of one.
    """

    variable: str | None = None
    orientation: str | None = None
    layout: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    ignore_columns: Sequence[str] = ()
    truth: StrPath | None = None
    truth_column: str | None = None
    features: str | None = None
    image_size: tuple[int, int] | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    first_index: int | None = None
    no_data: float | None = None
    text_column: str | None = None
    embed: Any = None

    def __post_init__(self) -> None:
        columns = () if self.ignore_columns is None else self.ignore_columns
        names = (columns,) if isinstance(columns, str) else tuple(columns)
        object.__setattr__(self, "ignore_columns", names)
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise ValueError(f"{name} must be one of {choices}; got {value!r}.")
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
            except LookupError as error:
                raise ValueError(
                    f"encoding must name a text encoding, such as cp1251; got {self.encoding!r}."
                ) from error
        if self.image_size is not None and (len(self.image_size) != 2 or min(self.image_size) < 1):
            raise ValueError(
                f"image_size must be a positive height and width; got {self.image_size}."
            )
