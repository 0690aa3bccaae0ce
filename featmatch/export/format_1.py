"""Bring a result of format 1 up to date, with its own matches, ids, names and values."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd
from scipy.special import ndtri

from featmatch.model.columns import plain
from featmatch.model.pair import CANDIDATE_COLUMNS, PairMatch, PairSummary
from featmatch.model.records import Records
from featmatch.model.settings import MatchSettings


def upgraded_content(content: Mapping[str, Any]) -> dict[str, Any]:
    """The content of run.json. Format 1 corrected no values, and recorded absolute paths."""
    paths = recorded_paths(content)
    return {
        **without_folders(content, paths),
        "settings": {**content["settings"], "correct": []},
    }


def recorded_paths(content: Mapping[str, Any]) -> list[str]:
    readings = [study["reading"] for study in content["studies"]]
    paths = [file.get("path") for file in (*content["studies"], *content["side_files"], *readings)]
    companions = [path for reading in readings for path in reading.get("companions", ())]
    return [path for path in (*paths, *companions) if path]


def without_folders(content: Any, paths: Iterable[str]) -> Any:
    """JSON with each of these files' names in place of its path, in sentences too."""
    # A Windows path is split at both kinds of slash, and so serves for results from any system.
    names = {path: PureWindowsPath(path).name for path in sorted(paths, key=len, reverse=True)}
    names = {path: name for path, name in names.items() if name != path}
    if not names:
        return content
    known = re.compile("|".join(map(re.escape, names)))
    # A message may also give a path as the user typed it.
    typed = re.compile(rf"\S*[/\\](?={'|'.join(map(re.escape, set(names.values())))})")

    def cleaned(part: Any, key: str) -> Any:
        if isinstance(part, Mapping):
            return {name: cleaned(value, name) for name, value in part.items()}
        if isinstance(part, list):
            return [cleaned(value, key) for value in part]
        if isinstance(part, str) and key in ("path", "companions", "notes", "warnings"):
            return typed.sub("", known.sub(lambda found: names[found[0]], part))
        return part

    return cleaned(content, "")


def upgraded_records(records: Records, paths: Iterable[str]) -> Records:
    """Add what later formats say of each pair, as far as it follows from the stored candidates."""
    run, pairs = records.run, {}
    for (a, b), pair in records.pairs.items():
        table = _with_later_columns(pair.candidates, records.studies[a].var, records.studies[b].var)
        pairs[a, b] = PairMatch(
            table, _with_later_facts(pair.findings, table, run.settings.matching)
        )
    run = replace(
        run,
        pairs=tuple(pair.findings for pair in pairs.values()),
        input_paths=tuple(path for path in map(Path, paths) if path.is_absolute()),
    )
    return replace(records, run=run, all_pairs=pairs)


def _with_later_columns(table: pd.DataFrame, a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    names = {
        f"name_{side}": var["name"].reindex(table[f"id_{side}"]).to_numpy()
        for side, var in (("a", a), ("b", b))
    }
    return plain(table.assign(**names).reindex(columns=CANDIDATE_COLUMNS))


def _with_later_facts(
    summary: PairSummary, table: pd.DataFrame, settings: MatchSettings
) -> PairSummary:
    found = table[table["accepted"] & (table["decision"] != "forced")]
    threshold = settings.min_confidence
    if ((table["confidence"] >= threshold) & (table["q_value"] > settings.fdr)).any():
        threshold = float(found["confidence"].to_numpy().min(initial=1.0))
    return replace(
        summary,
        threshold=threshold,
        rt_scatter=_scatter(found["rt_residual"]),
        mz_scatter_ppm=_scatter(found["mz_residual_ppm"]),
    )


def _scatter(residuals: pd.Series) -> float | None:
    """The median size of the residuals, scaled to be the standard deviation of normal ones."""
    return float(residuals.abs().median() / ndtri(0.75)) if residuals.count() else None
