"""The result of a run: its tables, its merged study, and its folder."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from featmatch.export.h5ad import write_merged_h5ad
from featmatch.export.merged import REPORT, ValueWriter, inputs_in, result_folder, write_exports
from featmatch.export.output_folder import UNFINISHED, checksum, files_in, read_checksums
from featmatch.export.store import RECORD, open_store, write_record, write_store
from featmatch.export.tables import write_csv, write_csv_parts
from featmatch.merging.annotations import annotated_input
from featmatch.merging.building import build_consensus, group_members
from featmatch.merging.harmonising import (
    checked_steps,
    correction_warnings,
    corrections_in_methods,
    corrections_of,
    describe_corrections,
)
from featmatch.merging.members import MIN_LISTED, Membership, pair_tables
from featmatch.merging.pooled import merged_parts, merged_study
from featmatch.model.errors import InputError
from featmatch.model.pair import CANDIDATE_COLUMNS, PairMatch
from featmatch.model.progress import Progress, silent
from featmatch.model.records import Consensus, Pairs, Records, without_guide_pairs, without_guides
from featmatch.model.run import FORMAT_VERSION, Outcome, RunRecord, run_to_json
from featmatch.model.settings import Join
from featmatch.model.threads import Background
from featmatch.views.explanation import Explanation, explain
from featmatch.views.report import notebook_summary, pooled_charts, write_report


def matched_pair(
    pairs: Collection[tuple[str, str]], a: str | None, b: str | None
) -> tuple[str, str]:
    """The two names in the order in which they were matched. A lone pair needs no names."""
    if a is None and b is None and len(pairs) == 1:
        return next(iter(pairs))
    for pair in pairs:
        if pair in ((a, b), (b, a)):
            return pair
    names = dict.fromkeys(name for pair in pairs for name in pair)
    if a != b and a in names and b in names:
        raise InputError(
            f"{a} and {b} were not matched directly; the merged table links them through other "
            "studies. To match every pair, give --all-pairs (all_pairs=True) and no --reference."
        )
    raise InputError(
        f"Name two studies that were matched with each other, of {', '.join(map(repr, names))}."
    )


def listed_pairs(pairs: Pairs, members: pd.DataFrame, *, accepted_only: bool) -> pd.DataFrame:
    """The rows of matches.csv, or of candidates.csv. One study with its guides has none."""
    if not pairs:
        columns = ["study_a", "id_a", "study_b", "id_b", *CANDIDATE_COLUMNS[2:], "consensus_id"]
        return pd.DataFrame(columns=columns)
    return pd.concat(pair_tables(pairs, members, accepted_only=accepted_only), ignore_index=True)


def confidence_matrix(
    studies: Mapping[str, AnnData], pairs: Pairs, a: str | None, b: str | None
) -> csr_array:
    first, second = matched_pair(pairs, a, b)
    table = pairs[first, second].candidates
    table = table[table["confidence"] >= MIN_LISTED]
    ids_a, ids_b = studies[first].var_names, studies[second].var_names
    places = ids_a.get_indexer(table["id_a"]), ids_b.get_indexer(table["id_b"])
    matrix = csr_array((table["confidence"].to_numpy(), places), shape=(len(ids_a), len(ids_b)))
    return matrix.T.tocsr() if a == second else matrix


# Write a result's folder.


def write_result(
    records: Records,
    path: str | os.PathLike[str],
    *,
    force: bool,
    exports: Collection[str],
    report: bool,
    progress: Progress,
) -> RunRecord:
    """Give the run's record as it was saved, with the outcome and the files."""
    run, studies, consensus = records.run, records.studies, records.consensus
    inputs = run.input_paths or list(inputs_in(path, run))
    output = result_folder(
        path, force=force, inputs=inputs, studies=studies, exports=exports, report=report
    )
    with output.staging(last=RECORD) as folder, threadpool_limits(1):
        with Background() as background:
            writer = ValueWriter(folder, background)
            for done, (name, study) in enumerate(studies.items()):
                progress("Writing the annotated studies", done, len(studies))
                writer.write_annotated(name, annotated_input(study, name, consensus))
            progress("Merging", 0, None)
            merged, values = merged_parts(studies, consensus, run, run.settings.merging)
            progress("Writing the merged table", 0, None)
            writer.write_merged(merged, values)
            write_exports(records, merged, values, folder, exports)
            write_merged_h5ad(merged, values, folder / "merged.h5ad")
            write_store(folder, records, background)
            matches = listed_pairs(records.pairs, consensus.members, accepted_only=True)
            outcome = _outcome(records, matches, merged)
            warnings = dict.fromkeys([*run.warnings, *correction_warnings(corrections_of(merged))])
            run = replace(run, warnings=tuple(warnings))
            charts = pooled_charts(records, merged) if report else []
            del merged  # The largest object of the run makes room for the rest.

            if report:
                progress("Writing the report", 0, None)
                write_report(replace(records, run=run), charts, outcome, folder / REPORT)
            progress("Writing the matches", 0, None)
            _write_pairs(records, matches, folder)
            progress("Writing merged.csv", 0, None)

        files = tuple(files_in(folder))
        run = replace(run, format_version=FORMAT_VERSION, outcome=outcome, files=files)
        write_record(run, folder)
    return run


def _write_pairs(records: Records, matches: pd.DataFrame, folder: Path) -> None:
    write_csv(matches, folder / "matches.csv")
    candidates = pair_tables(records.pairs, records.consensus.members, accepted_only=False)
    write_csv_parts(candidates, folder / "candidates.csv", list(matches.columns))
    write_csv(records.consensus.conflicts, folder / "annotation_conflicts.csv")


def _outcome(records: Records, matches: pd.DataFrame, merged: AnnData) -> Outcome:
    features, transfers = records.consensus.features, records.consensus.transfers
    return Outcome(
        n_matches=len(matches),
        n_overruled_matches=int(matches["consensus_id"].isna().sum()),
        n_consensus_features=len(features),
        n_shared_features=int((features["n_studies"] > 1).sum()),
        n_merged_features=merged.n_vars,
        n_merged_samples=merged.n_obs,
        n_names_transferred=int(transfers["name"].count()),
        n_name_conflicts=int(features["name_conflict"].sum()),
        n_mass_mismatches=int((transfers["mass_check"] == "mismatch").sum()),
        n_split_peaks=int(features["split_peak"].sum()),
        n_high_in_blanks=int(features["high_in_blanks"].sum()),
        n_repeated_specimens=int(records.consensus.samples["repeated_specimen"].sum()),
        corrections=tuple(describe_corrections(corrections_of(merged))),
        corrections_in_methods=tuple(corrections_in_methods(corrections_of(merged))),
    )


# What `featmatch.match` returns and `featmatch.load` restores.


class MatchResult:
    """The matches among two or more studies, and all that follows from them.

    Tables are built on first use. Treat them as read-only, and copy one to change it.

    Attributes
    ----------
    studies
        The inputs as they were read, by name, without the guides. They share `X` with inputs given
        in memory.
    pairs
        For each pair of study names that was matched, all its candidates and its summary.
    """

    def __init__(
        self,
        record: RunRecord,
        studies: Mapping[str, AnnData],
        pairs: Mapping[tuple[str, str], PairMatch],
        consensus: Consensus | None = None,
        *,
        earlier_ids: pd.DataFrame | None = None,
    ) -> None:
        self._record = record
        self._all_studies, self._all_pairs = studies, pairs
        self.studies = without_guides(studies, record)
        self.pairs = without_guide_pairs(pairs, record)
        self._consensus, self._earlier_ids = consensus, earlier_ids

    @cached_property
    def _membership(self) -> Membership:
        with threadpool_limits(1):
            return group_members(
                self._all_studies, self._all_pairs, self._record, self._earlier_ids
            )

    @property
    def records(self) -> Records:
        """The record, studies and pairs with their consensus, as the views and writers take them.

        Merging takes longer than matching, so it waits until a table is asked for.
        """
        if self._consensus is None:
            with threadpool_limits(1):  # as in matching, so that sums are taken in one order
                self._consensus = build_consensus(
                    self._all_studies, self._all_pairs, self._record, self._membership
                )
            del self._membership
        return Records(self._record, self._all_studies, self._all_pairs, self._consensus)

    @cached_property
    def run(self) -> dict[str, Any]:
        """The record as in run.json."""
        return run_to_json(self._record)

    @cached_property
    def matches(self) -> pd.DataFrame:
        """The accepted pairs, as in matches.csv."""
        return listed_pairs(self.pairs, self.members, accepted_only=True)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """Every pair of confidence 0.001 or more, as in candidates.csv."""
        return listed_pairs(self.pairs, self.members, accepted_only=False)

    @property
    def consensus(self) -> pd.DataFrame:
        """Every consensus feature, by id, with the columns of merged.csv before its samples."""
        return self.records.consensus.features

    @cached_property
    def members(self) -> pd.DataFrame:
        """Every input feature: `study`, `id`, `consensus_id`, `row` (its place in `consensus`),
        `support` (its mean confidence with the other members), and `mz` and `rt` on the common
        scale."""
        return (self._consensus or self._membership).members

    @property
    def samples(self) -> pd.DataFrame:
        """Every injection with its metadata, as in merged_samples.csv."""
        return self.records.consensus.samples

    @property
    def transfers(self) -> pd.DataFrame:
        """Every annotation record that a feature received, with its source and confidence."""
        return self.records.consensus.transfers

    @property
    def conflicts(self) -> pd.DataFrame:
        """The records on which studies disagree, as in annotation_conflicts.csv."""
        return self.records.consensus.conflicts

    def coupling(self, a: str | None = None, b: str | None = None) -> csr_array:
        """The confidences of 0.001 or more, as features of study `a` x features of study `b`.

        The names can be left out where only one pair of studies was matched.
        """
        return confidence_matrix(self.studies, self.pairs, a, b)

    def explain(self, study: str, feature: str | int) -> Explanation:
        """One feature's candidates, the evidence for each, and why it is matched or not.

        `feature` is its id in `study`, its compound name there, or its consensus id.
        """
        return explain(self.records, study, str(feature))

    def merge(
        self,
        *,
        join: Join | None = None,
        min_studies: int | None = None,
        protect: str | None = None,
        correct: Iterable[str] | str | None = None,
    ) -> AnnData:
        """Pool the studies: all their samples x the consensus features, 10^9 values at most.

        Parameters
        ----------
        join, min_studies, protect, correct
            As for `featmatch.match`, whose values are the defaults.

        Returns
        -------
        `X` has the values as read. `layers["measured"]` is false where a study or method lacks the
        feature. `layers["harmonised"]` has the corrected logs without each study's location and
        scale, and `layers["filled"]` the same with non-detects filled as low values.
        """
        settings = self._record.settings.merging
        if join is not None or min_studies is not None:
            settings = replace(settings, join=join or "outer", min_studies=min_studies)
        settings = replace(settings, protect=protect or settings.protect)
        if correct is not None:
            settings = replace(settings, correct=checked_steps(correct))
        return merged_study(self.studies, self.records.consensus, self._record, settings)

    def annotated(self, study: str) -> AnnData:
        """One input study with the annotations that it received, and each `consensus_id`."""
        studies = self.records.studies
        if study not in studies:
            raise InputError(f"There is no study {study!r}; there are {', '.join(studies)}.")
        return annotated_input(studies[study], study, self.records.consensus)

    def write(
        self,
        folder: str | os.PathLike[str],
        *,
        force: bool = False,
        export: Iterable[str] | str | None = None,
        report: bool = True,
        progress: Progress = silent,
    ) -> None:
        """Write the result's files, completely or not at all. `featmatch.load` restores it.

        Parameters
        ----------
        force
            Use a folder that holds files, replacing only featmatch's own and never an input.
        export
            Further formats, as for `featmatch.match`, whose value is the default.
        report
            Whether to write report.html.
        """
        export = self._record.settings.export if export is None else export
        exports = [export] if isinstance(export, str) else list(export)
        progress("Grouping the features", 0, None)
        write_result(
            self.records, folder, force=force, exports=exports, report=report, progress=progress
        )

    def __repr__(self) -> str:
        studies = ", ".join(f"{s.name}: {s.n_features:,}" for s in self._record.studies)
        matches = sum(pair.n_matches for pair in self._record.own_pairs)
        state = "converged" if self._record.converged else "not converged"
        verdict = self._record.verdict.code
        return f"MatchResult({studies} features; {matches:,} matches; {verdict}; {state})"

    def _repr_html_(self) -> str:
        return notebook_summary(self.records)


def is_result(source: object) -> bool:
    """Whether this is a result or its folder, also an unfinished one, which `load` explains."""
    if isinstance(source, str | os.PathLike):
        folder = Path(source).expanduser()
        return any((folder / name).is_file() for name in (RECORD, UNFINISHED))
    return isinstance(source, MatchResult)


def load(folder: str | os.PathLike[str]) -> MatchResult:
    """Restore a result from the folder that `featmatch match` or `MatchResult.write` wrote.

    Only run.json and the subfolder `store` are used, so the other files may be edited, and the
    inputs need not exist any more. The studies and pairs are read when they are first needed.
    """
    stored = open_store(Path(folder).expanduser())
    return MatchResult(stored.run, stored.all_studies, stored.all_pairs, stored.consensus)


# What a user changed by hand in a result folder.

SAMPLE_TABLE = "merged_samples.csv"


def edited_sample_table(folder: Path) -> Path | None:
    """The folder's table of samples, unless it is absent or known to be as featmatch wrote it."""
    path = folder / SAMPLE_TABLE
    is_edited = path.is_file() and checksum(path) != read_checksums(folder).get(SAMPLE_TABLE)
    return path if is_edited else None
