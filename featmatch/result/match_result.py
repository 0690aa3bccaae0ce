"""What `featmatch.match` returns and `featmatch.load` restores."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from featmatch.export.output_folder import UNFINISHED
from featmatch.export.store import RECORD, open_store
from featmatch.merging.building import build_consensus, group_members
from featmatch.merging.harmonising import checked_steps
from featmatch.merging.members import Membership
from featmatch.merging.pooled import merged_study
from featmatch.model.consensus import Consensus
from featmatch.model.pair import PairMatch
from featmatch.model.progress import Progress, silent
from featmatch.model.records import Records, without_guide_pairs, without_guides
from featmatch.model.run import RunRecord, run_to_json
from featmatch.model.settings import Join
from featmatch.result.tables import annotated_input, confidence_matrix, listed_pairs
from featmatch.result.writing import write_result
from featmatch.views.explanation import Explanation, explain
from featmatch.views.report import notebook_summary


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
        return annotated_input(self.records, study)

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
