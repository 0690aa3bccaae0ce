"""The stages of a run, in order. Whatever can be refused is refused before the matching.

From here, `MatchResult.records` merges the pairs, and `result.writing` writes the files.
"""

from collections.abc import Collection, Iterator, Mapping

from anndata import AnnData

from featmatch.export.merged import require_exportable
from featmatch.matching.decisions import apply_decisions
from featmatch.merging.coordinates import choose_scale_study
from featmatch.merging.harmonising import protected_design
from featmatch.merging.joint import match_jointly
from featmatch.merging.originals import split_input
from featmatch.merging.samples import sample_metadata
from featmatch.model.consensus import Pairs
from featmatch.model.errors import InputError
from featmatch.model.pair import LIKELY
from featmatch.model.progress import Progress
from featmatch.model.settings import RunSettings
from featmatch.pipeline.earlier import earlier_ids, reusable_pairs
from featmatch.pipeline.inputs import read_inputs
from featmatch.pipeline.options import Job
from featmatch.pipeline.record import record_run
from featmatch.pipeline.schedule import next_pairs
from featmatch.pipeline.user_pairs import read_opinions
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
