"""Open a file: what kind it is, whatever its extension, and whether it is within the limits."""

import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from featmatch.model.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_CELLS = 500_000_000
MAX_PACKING_RATIO = 100
ALWAYS_UNPACKED_BYTES = 256 * 2**20

FORMATS = "CSV, TSV, xlsx, Parquet, mzTab, h5ad or zarr"
_KINDS = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet", b"\x89HDF": "h5ad", b"\x1f\x8b": "gzip"}
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


@contextmanager
def damage_reported(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser of a binary format raises on a damaged file into an InputError."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{path}: cannot be read as {kind}; it may be damaged or truncated "
            f"({str(error)[:200] or type(error).__name__}). Copy or export it again."
        ) from error


def file_kind(path: Path) -> str:
    """Give "text", "gzip", "xlsx", "parquet", "h5ad" or "zarr"."""
    try:
        if path.is_dir():
            if any((path / marker).exists() for marker in (".zgroup", "zarr.json")):
                return "zarr"
            raise InputError(f"{path}: this is a folder. Give the file in it ({FORMATS}).")
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: this is not a regular file. Save the data to a file first.")
        with path.open("rb") as file:
            start = file.read(4)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Check the path.") from None
    if start == _OLD_WORKBOOK:
        raise InputError(
            f"{path}: this is an old .xls workbook, or one with a password. Save it as plain .xlsx."
        )
    return next((kind for magic, kind in _KINDS.items() if start.startswith(magic)), "text")


def require_cells_within_limit(source: object, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{source}: the table has at least {cells:,} cells, and the limit is {MAX_CELLS:,}. "
            f"Remove features, samples or columns that you do not need."
        )


def require_unpacked_within_limit(path: Path, size: int) -> None:
    limit = min(MAX_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * path.stat().st_size))
    if size > limit:
        raise InputError(
            f"{path}: the content is larger than {limit / 2**20:,.0f} MiB, the limit for this "
            f"file ({MAX_BYTES // 2**30} GiB, and for an archive {MAX_PACKING_RATIO} times its "
            f"size). If it is a real table, unpack it yourself or make it smaller."
        )


def _unpack(path: Path) -> bytes:
    blocks, size = [], 0
    with damage_reported(path, "a gzip archive"), gzip.open(path) as file:
        while block := file.read(2**24):
            size += len(block)
            require_unpacked_within_limit(path, size)
            blocks.append(block)
    return b"".join(blocks)


def _content(path: Path) -> bytes:
    require_unpacked_within_limit(path, path.stat().st_size)
    return _unpack(path) if file_kind(path) == "gzip" else path.read_bytes()


def _decoded(data: bytes) -> str:
    from bs4.dammit import UnicodeDammit

    return str(UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup) if data else ""


def read_text(path: Path) -> str:
    """Give the content of a text file, gzipped or not."""
    text = _decoded(_content(path))
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty. Export it again.")
    return text


def read_utf8(path: Path) -> bytes:
    """Give the content of a text file that should hold a table, as UTF-8."""
    data = _content(path)
    if not data.isascii():  # ASCII is UTF-8 already, and two copies of a large file take time.
        data = _decoded(data).encode()
    if not data or data.isspace():
        raise InputError(f"{path}: the file is empty. Export it again.")
    start = data[:20_000].decode(errors="ignore")
    if len(_CONTROL_CHARACTER.findall(start)) > max(1, len(start) / 50):
        raise InputError(
            f"{path}: this is a binary file, not a table. Give one of {FORMATS}, "
            "with text saved as UTF-8."
        )
    if re.match(r"\s*(<[?!a-zA-Z]|\{\s*\"|%PDF)", start):
        raise InputError(
            f"{path}: this is not a table (it starts with {start.strip()[:20]!r}). Give a "
            f"feature table as one of {FORMATS}; raw data need peak picking first."
        )
    return data
