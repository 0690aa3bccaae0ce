"""What a user changed by hand in a result folder."""

from pathlib import Path

from featmatch.export.output_folder import checksum, read_checksums

SAMPLE_TABLE = "merged_samples.csv"


def edited_sample_table(folder: Path) -> Path | None:
    """The folder's table of samples, unless it is absent or known to be as featmatch wrote it."""
    path = folder / SAMPLE_TABLE
    is_edited = path.is_file() and checksum(path) != read_checksums(folder).get(SAMPLE_TABLE)
    return path if is_edited else None
