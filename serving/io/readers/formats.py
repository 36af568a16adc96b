"""Detect a file's format from its first bytes, or a directory's from its file names."""

import os
import re
from collections.abc import Iterator
from itertools import product

IMAGE_SUFFIX = re.compile(r"\.(png|jpe?g|jpe|jfif|p[bgpn]m|bmp|tiff?|gif|webp)$", re.IGNORECASE)
TENX_MATRIX_NAME = re.compile(r"(.*)matrix\.mtx(\.gz)?")
"""A 10x Genomics matrix file. Group 1 is the prefix that its annotation files share."""
ENVI_SUFFIXES = ("", ".img", ".dat", ".sli", ".hyspex", ".raw", ".bin", ".bsq", ".bil", ".bip")
"""The suffixes of an ENVI data file, in order of preference."""

_SUPPORTED_FORMATS = (
    ".npy, .npz, .mat, HDF5, .h5ad, 10x .h5, .mtx, NetCDF, ENVI, CSV and other delimited text, "
    "ARFF, .xlsx, Parquet, JSON Lines, libsvm, IDX and directories of images"
)
_TEXT_START = rb"(\xef\xbb\xbf)?\s*"
_SIGNATURES = {
    "pickle": rb"\x80[\x02-\x05]",
    "npy": rb"\x93NUMPY",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    # From v5 on, 124 bytes of free text precede the version and the byte order mark.
    "matlab_hdf5": rb"MATLAB 7\.3 MAT-file|(?s:.{124})(\0\x02IM|\x02\0MI)",
    "matlab": rb"MATLAB \d.\d MAT-file|(?s:.{124})(\0\x01IM|\x01\0MI)"
    # v4, in both byte orders: the type, the shape, the complex flag, the name's length, the name.
    rb"|(?s:[\0-\x34]\0{3}.{8}[\0\1]\0{3}.\0{3}|\0\0[\3\4].{9}\0{3}[\0\1]\0{3}.)[A-Za-z]\w*\0",
    "hdf5": rb"\x89HDF",
    "netcdf": rb"CDF[\x01\x02\x05]",
    "envi": _TEXT_START + rb"ENVI[ \t]*[\r\n](?s:.*)=",
    "mtx": _TEXT_START + rb"(?i:%%MatrixMarket)",
    "parquet": rb"PAR1[\x00-\x1f]",
    "idx": rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]",
    "images": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|P[56]\s+[\d#]"
    rb"|(?s:BM.{4}\0{4}|RIFF.{4}WEBP)",
    "arff": _TEXT_START + rb"(%.*\n\s*)*(?i:@relation)\s",
    # Excludes pandas' default JSON, in which each column or row is an object keyed by number.
    "jsonl": _TEXT_START + rb'(?!\{"[^"]*":\{"0":[^,]*,"1":|\{"0":\{)'
    rb'((#|//|```).*\n)*(\{[ \t]*"|\[ *[-\d.][^][\n]*(\][ \t\r]*(\n|\Z)|\Z))',
    "json": _TEXT_START + rb'(\[\s*[{\[]|\{\s*"|\[\s*\n)',
    # Includes the variants that the reader rejects by name: several labels, none, or a word.
    "libsvm": _TEXT_START + rb"(#.*\n|[-+\d. \t\r]*\n)*+[ \t]*"
    rb"(([-+\d.,eE]+[ \t]+)+(qid:\S+[ \t]+)?"
    rb"(\d+:[-+.\d:eEnaNifI]+[ \t]*(#|\r|\n|\Z)|\w+:[-+.\dnNiI]\S*[ \t]+\w+:)"
    rb"|(\w+[ \t]+)?(\d+:[-+.\d]\S*[ \t]+){2}\d+:)",
    # Documents and scientific formats that start as text, then bytes that text never contains.
    "unknown": _TEXT_START + rb"(<\?xml|(?i:<!doctype|<html)|%PDF|\{\\rtf"
    rb"|##(fileformat|TITLE)=|NRRD000|ply\r?\n|>\S.*\n[A-Z]{20})"
    rb"|(?s:.*?)([\x01-\x08\x0e-\x19]|\0\0)",
}
# Each signature maps to the format's name and to advice on converting it.
_UNSUPPORTED_FORMATS = {
    _TEXT_START + rb"\^(?i:DATABASE|DATASET|SERIES|SAMPLE|PLATFORM|ANNOTATION)\b.*\s+[!#^]": (
        "GEO SOFT",
        "save its data table as TSV, and read that with --orientation columns",
    ),
    _TEXT_START + rb'"?!Series_\w+"?[\t,;]': (
        "GEO series matrix",
        "remove the lines that start with !, and read the rest with --orientation columns",
    ),
    rb"# Created by Octave.*\s+# name:|Octave-1-[LB]": ("Octave", "save it with save -v7"),
    rb"\x0e\x03\x13\x01": ("HDF4", "convert it with h4toh5"),
    rb"GRIB(?s:.{3})[\x01\x02]": ("GRIB", "convert it to NetCDF"),
    rb"SIMPLE  =": ("FITS", "save its array with numpy.save"),
    rb"FCS\d\.\d    ": ("FCS", "export its events as CSV"),
    rb"RD[ABX]\d\n|X\n\0\0\0[\x02\x03]": ("R data", "save it as .h5ad, .mtx or CSV"),
    rb"ARROW1\0\0|FEA1\0": ("Arrow or Feather", "save it as Parquet"),
    rb"SQLite format 3\0": ("SQLite", "export a table as CSV"),
}
_FORMATS_BY_SUFFIX = {
    "arff": "arff",
    "libsvm": "libsvm",
    "svm": "libsvm",
    "svmlight": "libsvm",
}
_SIGNATURE_PATTERN = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), pattern) for name, pattern in _SIGNATURES.items())
)
_BYTE_ORDER_MARKS = {b"\xff\xfe\0\0": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MIN_USER_BLOCK_BYTES = 512


def detect_format(path: str, head: bytes | None, original_path: str) -> str:
    """Return the name of the format of `path`, or raise ValueError if it is unsupported.

    Args:
        path: An uncompressed file, or a directory.
        head: The first bytes of the file, or None for a directory.
        original_path: The path before decompression.
    """
    if head is None:
        return _detect_directory_format(path)
    if not head:
        raise ValueError("The file is empty.")
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            head = head.decode(encoding, "ignore").encode()
            break
    signature = _SIGNATURE_PATTERN.match(head)
    detected_format = signature.lastgroup if signature else None
    may_embed_hdf5 = detected_format in ("npy", "zip", "matlab", "matlab_hdf5")
    if not may_embed_hdf5 and _has_hdf5_user_block(path):
        return "hdf5"
    for pattern, (name, advice) in _UNSUPPORTED_FORMATS.items():
        if re.match(pattern, head):
            raise create_format_error(f"The {name} format is not supported; {advice}")
    match detected_format:
        case "pickle":
            raise ValueError("This is a Python pickle, which is never loaded; use numpy.save.")
        case "json":
            raise create_format_error(
                "This is one JSON document, not JSON Lines with a point on each line"
            )
        case "zip":
            return _detect_archive_format(path)
        case "unknown":
            if not _is_utf16_without_mark(head):
                raise create_format_error()
            return "delimited"
        case str(format_name):
            return format_name
    # The initial comments of these formats can be longer than `head`.
    suffix = re.search(r"\.(\w+?)(\.(gz|bz2|xz|zst|txt))?$", original_path.lower())
    is_comment = re.match(_TEXT_START + rb"[#%]", head)
    return _FORMATS_BY_SUFFIX.get(suffix[1], "delimited") if suffix and is_comment else "delimited"


def create_format_error(cause: str = "The file format is not recognized") -> ValueError:
    """Return an error that gives `cause` and lists the supported formats."""
    return ValueError(f"{cause}. The supported formats are {_SUPPORTED_FORMATS}.")


def find_envi_header(path: str) -> str | None:
    """Return the header of `path` if that is an ENVI data file, which has no signature."""
    stem, suffix = os.path.splitext(path.removesuffix(".gz"))
    if suffix.lower() not in ENVI_SUFFIXES or not os.path.isfile(path):
        return None
    for header_stem, header_suffix in product((path, stem + suffix, stem), (".hdr", ".HDR")):
        header_path = header_stem + header_suffix
        if os.path.isfile(header_path):
            with open(header_path, "rb") as file:
                is_envi = re.match(_TEXT_START + b"ENVI", file.read(64))
            return header_path if is_envi else None
    return None


def walk_files(directory: str) -> Iterator[str]:
    """Yield the non-hidden files at any depth, relative to `directory`, with forward slashes.

    Symbolic links are followed, except those that form a cycle.
    """

    def raise_error(error: OSError) -> None:
        raise error

    ancestors_by_path: dict[str, set[str]] = {}
    for parent, subdirectories, names in os.walk(directory, onerror=raise_error, followlinks=True):
        ancestors = ancestors_by_path.pop(parent, set())
        real_path = os.path.realpath(parent)
        if real_path in ancestors:
            subdirectories.clear()
            continue
        subdirectories[:] = [
            name for name in subdirectories if not name.startswith((".", "__MACOSX"))
        ]
        for name in subdirectories:
            ancestors_by_path[os.path.join(parent, name)] = ancestors | {real_path}
        relative_parent = os.path.relpath(parent, directory).replace(os.sep, "/")
        prefix = "" if relative_parent == "." else f"{relative_parent}/"
        yield from (prefix + name for name in names if not name.startswith("."))


def list_parquet_files(directory: str) -> list[str]:
    """Return the paths of the Parquet files. As in Spark, a leading underscore marks metadata."""
    return [
        os.path.join(directory, name)
        for name in walk_files(directory)
        if name.lower().endswith((".parquet", ".pq")) and not re.search(r"(^|/)_", name)
    ]


def _has_hdf5_user_block(path: str) -> bool:
    """Return whether HDF5 data follows a user block, which has 512 * 2**k arbitrary bytes."""
    with open(path, "rb", buffering=0) as file:
        file_bytes = os.fstat(file.fileno()).st_size
        offset = _MIN_USER_BLOCK_BYTES
        while offset < file_bytes:
            file.seek(offset)
            if file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE:
                return True
            offset *= 2
    return False


def _detect_directory_format(directory: str) -> str:
    if {".zgroup", ".zarray", "zarr.json"} & set(os.listdir(directory)):
        raise create_format_error("The Zarr format is not supported; save it as .h5ad or NetCDF")
    if any(map(TENX_MATRIX_NAME.fullmatch, os.listdir(directory))):
        return "mtx"
    if any(map(IMAGE_SUFFIX.search, walk_files(directory))):
        return "images"
    if list_parquet_files(directory):
        return "parquet"
    raise create_format_error("The directory contains no images, Parquet files or matrix.mtx")


def _detect_archive_format(path: str) -> str:
    from zipfile import ZipFile

    with ZipFile(path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        return "xlsx"
    if all(name.endswith(".npy") for name in names):
        return "npz"
    raise create_format_error("This zip archive is not a .npz or .xlsx file; extract it first")


def _is_utf16_without_mark(head: bytes) -> bool:
    return bool(re.fullmatch(rb"\0?([\t\n\r -\xff]\0)+[\t\n\r -\xff]?", head[:64]))
