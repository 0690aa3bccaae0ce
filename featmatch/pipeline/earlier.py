"""What a run takes over from the result that it goes on from: matched pairs, and ids."""

from dataclasses import replace

import pandas as pd

from featmatch.matching.summary import with_confidences
from featmatch.model.pair import PairMatch
from featmatch.model.records import Records
from featmatch.model.run import Decision
from featmatch.model.settings import MatchSettings
from featmatch.pipeline.options import Input, Job
from featmatch.pipeline.user_pairs import Opinions

_ADDED_AFTER_MATCHING = ["pair_confidence", "studies_for", "studies_against"]


def reusable_pairs(job: Job, opinions: Opinions) -> dict[tuple[str, str], PairMatch]:
    """The stored pairs of studies that this run's options leave valid, as the matcher gave them."""
    if job.earlier is None:
        return {}
    old, new = job.earlier.run.settings, job.settings
    thresholds = {"min_confidence": new.matching.min_confidence, "fdr": new.matching.fdr}
    if replace(old.matching, **thresholds) != new.matching:  # type: ignore[arg-type]
        return {}
    changed = {given.name for given in job.inputs if _is_changed(given)}
    changed |= {name for name, shift in new.mz_shift.items() if old.mz_shift.get(name) != shift}
    pairs = job.earlier.all_pairs
    stale = {(a, b) for a, _, b, _ in set(opinions.anchors) - set(job.earlier.run.anchors)}
    for revoked in set(job.earlier.run.decisions) - set(opinions.decisions):
        names = revoked.study_a, str(revoked.study_b)
        if names in pairs and not _remembers_confidence(pairs[names].candidates, revoked):
            stale.add(names)
    return {
        names: _as_matched(pair, new.matching, keeps_thresholds=old.matching == new.matching)
        for names, pair in pairs.items()
        if changed.isdisjoint(names) and names not in stale
    }


def _remembers_confidence(table: pd.DataFrame, decision: Decision) -> bool:
    """Formats 1 and 2 stored a decided pair with a confidence of 0 or 1, and no other."""
    row = table[(table["id_a"] == decision.id_a) & (table["id_b"] == decision.id_b)]
    own = row.get("pair_confidence", row["confidence"])
    return not (own == float(decision.decision == "forced")).any()


def _is_changed(given: Input) -> bool:
    """Whether anything that the matcher sees of a stored study may differ now."""
    return given.earlier is not None and (
        given.preprocess_settings != given.earlier.preprocess_settings
        or given.polarity not in (None, given.earlier.polarity)
        or given.annotations is not None
        or bool(given.sample_sheets or given.spectra)
    )


def _as_matched(pair: PairMatch, settings: MatchSettings, *, keeps_thresholds: bool) -> PairMatch:
    """The pair without what further studies and decisions did to it."""
    table = pair.candidates
    if "pair_confidence" not in table and keeps_thresholds:
        return pair
    confidence = table.get("pair_confidence", table["confidence"]).to_numpy(float)
    table = table.drop(columns=_ADDED_AFTER_MATCHING, errors="ignore").assign(decision=None)
    return with_confidences(replace(pair, candidates=table), confidence, settings)


def earlier_ids(earlier: Records | None) -> pd.DataFrame | None:
    """Each feature's `study` and `id`, with its row's `consensus_id`, `family_id`, `former_ids`."""
    if earlier is None:
        return None
    members = earlier.consensus.members[["study", "id", "consensus_id"]]
    rows = earlier.consensus.features.reindex(columns=["family_id", "former_ids"])
    return members.join(rows, on="consensus_id")
