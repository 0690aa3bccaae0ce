"""Which files a result folder holds, and which of them a new run may replace."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from featmatch.export.merged import EXPORTS, merged_files
from featmatch.export.output_folder import OutputFolder, read_checksums
from featmatch.export.store import RECORD, listed_files
from featmatch.model.run import RunRecord, SideFile, StudyRecord

REPORT = "report.html"
_ALWAYS = ("matches.csv", "candidates.csv", "annotation_conflicts.csv", RECORD)
_STUDY_FILE = re.compile(r"(annotated|targets)/[^/\\:]+\.csv")
_STORE_FILE = re.compile(r"store/[a-z]+(-[0-9]+)?(-[a-z]+)?\.(parquet|npy|json)")


def result_folder(
    path: str | os.PathLike[str],
    *,
    force: bool,
    inputs: Iterable[str | os.PathLike[str]],
    studies: Iterable[str],
    exports: Collection[str],
    report: bool,
) -> OutputFolder:
    """Check that a result can go to `path`."""
    annotated = [f"annotated/{name}{end}.csv" for name in studies for end in ("", "_samples")]
    files = [*_ALWAYS, *merged_files(exports), *annotated, *([REPORT] if report else [])]
    folder = Path(path).expanduser()
    checked = read_checksums(folder)
    earlier = _result_files([*checked, *listed_files(folder)])
    # Format 1 has no checksums. Its tables may have been edited, but hardly its store.
    internal = {n for n in earlier - checked.keys() if n == RECORD or _STORE_FILE.fullmatch(n)}
    return OutputFolder(
        path, force=force, inputs=inputs, replaces=[*files, *earlier], internal=internal
    )


def _result_files(names: Iterable[str]) -> set[str]:
    """Only names that a run can write count, whatever a folder's lists say."""
    fixed = {*_ALWAYS, *merged_files(EXPORTS), REPORT}
    return {n for n in names if n in fixed or _STORE_FILE.fullmatch(n) or _STUDY_FILE.fullmatch(n)}


def inputs_in(path: str | os.PathLike[str], run: RunRecord) -> Iterator[Path]:
    """The inputs that lie in a folder, known by name and checksum, since no path is stored."""
    folder = Path(path).expanduser()
    files: list[StudyRecord | SideFile] = [*run.studies, *run.side_files]
    for file in files:
        for place in (folder, folder / "annotated") if file.path else ():
            candidate = place / str(file.path)
            if candidate.is_file() and os.access(candidate, os.R_OK):
                with candidate.open("rb") as content:
                    if hashlib.file_digest(content, "sha256").hexdigest() == file.sha256:
                        yield candidate
