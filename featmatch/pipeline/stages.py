"""The stages of a run, in order. Whatever can be refused is refused before the matching.

From here, `MatchResult.records` merges the pairs, and `write_result` writes the files.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import pandas as pd
from anndata import AnnData

from featmatch.export.merged import require_exportable
from featmatch.matching.decisions import apply_decisions
from featmatch.matching.summary import with_confidences
from featmatch.merging.harmonising import protected_design
from featmatch.merging.joint import match_jointly
from featmatch.merging.methods import choose_scale_study
from featmatch.merging.originals import split_input
from featmatch.merging.samples import sample_metadata
from featmatch.model.errors import InputError
from featmatch.model.pair import LIKELY, PairMatch
from featmatch.model.progress import Progress
from featmatch.model.records import Pairs, Records
from featmatch.model.run import Decision
from featmatch.model.settings import MatchSettings, RunSettings
from featmatch.pipeline.inputs import read_inputs
from featmatch.pipeline.options import Input, Job
from featmatch.pipeline.record import record_run
from featmatch.pipeline.schedule import next_pairs
from featmatch.pipeline.user_pairs import Opinions, read_opinions
from featmatch.pipeline.workers import Workers, pair_matcher
from featmatch.preprocessing import Prepared, prepare
from featmatch.result import MatchResult


def run(job: Job, workers: Workers, progress: Progress) -> MatchResult:
    job, studies, warnings = read_inputs(job, progress)
    settings, opinions = job.settings, read_opinions(job, studies)
    own = {name: study for name, study in studies.items() if name not in job.guides}
    _require_mergeable(settings, own)
    prepared = _prepare_all(job, studies, progress)
    profiles = {name: study.profiles for name, study in prepared.items()}

    pairs = reusable_pairs(job, opinions)
    hub = job.earlier.run.scale_study if job.earlier else None
    with pair_matcher(profiles, workers, progress) as match_all:
        while tasks := next_pairs(studies, settings, opinions, pairs, guides=job.guides, hub=hub):
            pairs |= match_all(tasks)
    joint = match_jointly(studies, profiles, pairs, settings.matching)
    scale_study = hub or choose_scale_study(own, joint.pairs, settings.reference)
    pairs, changes = apply_decisions(studies, joint.pairs, opinions.decisions, settings.matching)
    record = record_run(
        job,
        studies,
        prepared,
        opinions,
        pairs,
        scale_study,
        warnings=(*warnings, *joint.warnings, *_idle_guides(job.guides, pairs)),
        changes=changes,
        kept_out=joint.spoilt,
    )
    return MatchResult(record, studies, pairs, earlier_ids=earlier_ids(job.earlier))


def _idle_guides(guides: Collection[str], pairs: Pairs) -> Iterator[str]:
    for guide in guides:
        own = [pair for names, pair in pairs.items() if set(names) & set(guides) == {guide}]
        if not any((pair.candidates["confidence"] > LIKELY).any() for pair in own):
            yield (
                f"The guide {guide} matches none of the studies, so it changed nothing. Check that "
                "it is in their polarity, and lists m/z rather than neutral masses."
            )


def _require_mergeable(settings: RunSettings, studies: Mapping[str, AnnData]) -> None:
    originals = [part for name, study in studies.items() for part in split_input(name, study)]
    keeps_all = settings.merging.fewest_studies(len(originals)) == 1
    largest = max(study.n_vars for study in studies.values())
    require_exportable(studies, settings.export, largest if keeps_all else 0)
    if settings.merging.protect is not None:
        protected_design(sample_metadata(originals), settings.merging.protect)


def _prepare_all(
    job: Job, studies: Mapping[str, AnnData], progress: Progress
) -> dict[str, Prepared]:
    prepared: dict[str, Prepared] = {}
    for given in job.inputs:
        progress("Preprocessing", len(prepared), len(studies))
        try:
            prepared[given.name] = prepare(studies[given.name], given.preprocess_settings)
        except InputError as error:
            raise InputError(f"Study {given.name}: {error}") from None
    return prepared


# What a run takes over from the result that it goes on from: matched pairs, and ids.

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
