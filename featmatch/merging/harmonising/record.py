"""The steps of correction, the record of what each did, and that record in sentences."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from anndata import AnnData

from featmatch.model.errors import InputError
from featmatch.model.run import from_plain, to_plain
from featmatch.model.settings import CORRECTIONS, Scale, Zeros
from featmatch.model.wording import counted, joined

_SUBJECTS = {
    "drift": "Signal drift along the run was",
    "dilution": "Dilution was",
    "batch": "Batch offsets within a study were",
}
_ALL_STEPS = (*_SUBJECTS, "pools", "scaling")
"""What can be described: the steps within a study, and then the two between studies."""
_MOST_LISTED = 4
_FEWEST_AS_ALL = 3


@dataclass(frozen=True)
class StepRecord:
    """What one of `CORRECTIONS` did."""

    step: str
    n_features: int = 0
    """How many features it changed."""
    basis: str | None = None
    """What it was estimated from, in words."""
    skipped: str | None = None
    """Why it was not done, in words."""
    confounded_with: tuple[str, ...] = ()
    """Columns of metadata whose effects the step would have erased."""


@dataclass(frozen=True)
class Corrections:
    """What was done to one study, or to one LC method of it."""

    study: str
    method: str | None
    scale: Scale
    zeros: Zeros
    n_features: int
    n_qcs: int
    """The pooled QCs that the steps and the features' QC variation rest on."""
    qcs_set_aside: tuple[str, ...]
    """The QCs that failed, or are of another pool."""
    steps: tuple[StepRecord, ...]
    """In the order of application, without those that were switched off."""
    pool: str | None = None
    """If other studies have the same QC pool and were levelled with this one: the first of them."""
    n_levelled: int = 0
    """The features of those studies whose offsets were taken from the pool."""
    differ_overall: tuple[str, ...] = ()
    """Columns whose groups differed in the dilution that was removed."""
    protected: str | None = None
    """The column whose effect was kept when the studies were centred."""

    def has(self, step: str) -> bool:
        """Whether the step was switched on, even if it then found nothing to do."""
        return any(done.step == step for done in self.steps)

    @property
    def label(self) -> str:
        return self.study if self.method is None else f"{self.study} {self.method}"


def checked_steps(words: Iterable[str] | str) -> tuple[str, ...]:
    """The steps that a user asked for.

    >>> checked_steps(["drift", "dilution"]), checked_steps("none")
    (('dilution', 'drift'), ())
    """
    given = [words] if isinstance(words, str) else list(words)
    asked = {word.strip().lower() for text in given for word in text.split(",")}
    if asked == {"none"}:
        return ()
    if unknown := sorted(asked - set(CORRECTIONS)):
        raise InputError(
            f"--correct takes any of {', '.join(CORRECTIONS)}, or none alone; got {unknown[0]!r}."
        )
    return tuple(step for step in CORRECTIONS if step in asked)


def store_corrections(merged: AnnData, corrections: Iterable[Corrections]) -> None:
    text = json.dumps(to_plain(list(corrections)))
    merged.uns.setdefault("featmatch", {})["harmonising"] = text


def corrections_of(merged: AnnData) -> tuple[Corrections, ...]:
    """What harmonising did to a merged study; nothing if it does not say."""
    text = merged.uns.get("featmatch", {}).get("harmonising", "[]")
    return from_plain(tuple[Corrections, ...], json.loads(text))


def describe_corrections(
    corrections: Sequence[Corrections], steps: Sequence[str] = _ALL_STEPS
) -> list[str]:
    """A sentence for each step and each way it went, with the reason where it was not done."""
    return _sentences(corrections, steps, with_omissions=True)


def corrections_in_methods(
    corrections: Sequence[Corrections], steps: Sequence[str] = _ALL_STEPS
) -> list[str]:
    """As `describe_corrections`, but only what was done, for the methods section of a paper."""
    return _sentences(corrections, steps, with_omissions=False)


def _sentences(
    corrections: Sequence[Corrections], steps: Sequence[str], *, with_omissions: bool
) -> list[str]:
    sentences, studies = [], list(dict.fromkeys(done.study for done in corrections))
    for step, subject in _SUBJECTS.items():
        if step not in steps:
            continue
        ways: dict[tuple[str | None, str | None], list[tuple[Corrections, StepRecord]]] = (
            defaultdict(list)
        )
        for study in corrections:
            for done in study.steps:
                if done.step == step and (with_omissions or done.n_features):
                    ways[done.basis, done.skipped].append((study, done))
        if with_omissions and corrections and not ways:
            sentences.append(f"{subject} not corrected, as that step was switched off.")
        for (basis, skipped), cases in ways.items():
            where = _where(_places(cases, corrections), studies, is_denied=bool(skipped))
            sentences.append(
                f"{subject} not corrected in {where}, as {skipped}."
                if skipped
                else f"{subject} corrected in {where}, from {basis}."
            )
    aside = [f"{len(c.qcs_set_aside)} in {c.label}" for c in corrections if c.qcs_set_aside]
    if aside and sentences:
        sentences.append(f"QCs that failed or are of another pool were not used: {_some(aside)}.")
    if "pools" in steps:
        sentences += _pool_sentences(corrections, studies)
    if "scaling" in steps and corrections:
        sentences.append(_scaling_sentence(corrections))
    return sentences


def _pool_sentences(corrections: Sequence[Corrections], studies: list[str]) -> Iterator[str]:
    pools: dict[tuple[str, str | None], list[Corrections]] = defaultdict(list)
    for study in corrections:
        if study.pool is not None:
            pools[study.pool, study.method].append(study)
    for (_, method), members in pools.items():
        where = _where([study.study for study in members], studies, is_denied=False)
        yield (
            f"The QCs of {where}{f' ({method})' if method else ''} behave as one pool, so the "
            f"offsets between these studies were taken from them, for the "
            f"{counted(members[0].n_levelled, 'feature')} whose left-out QCs got better."
        )


def _scaling_sentence(corrections: Sequence[Corrections]) -> str:
    apart = list(dict.fromkeys(study.label for study in corrections if study.pool is None))
    if not any(study.pool for study in corrections):
        how = "within each study"
    else:
        how = "over the studies of a pool together"
        how += f", and separately in {_some(apart)}" if apart else ""
    protected = corrections[0].protected
    keeping = f", keeping the effect of {protected!r}" if protected else ""
    return f"For the harmonised values, each feature's logs were centred and scaled {how}{keeping}."


def correction_warnings(corrections: Sequence[Corrections]) -> list[str]:
    """What a user must know before analysing the harmonised values."""
    places: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for study in corrections:
        for done in study.steps:
            if done.confounded_with:
                places[done.confounded_with].append(study.label)
    warnings = [
        f"In {_some(labels)}, {joined(map(repr, columns))} cannot be told from the batch, and no "
        "pooled QCs link the batches. The batch offsets are still in the harmonised values, so a "
        "difference between those groups may be theirs."
        for columns, labels in places.items()
    ]
    if differing := [study for study in corrections if study.differ_overall]:
        names = dict.fromkeys(repr(name) for study in differing for name in study.differ_overall)
        warnings.append(
            f"In {_some([study.label for study in differing])}, the groups of {_some([*names])} "
            "differ in overall level, which was removed as dilution. If most features truly differ "
            "between them, give --correct drift,batch. featmatch compare tests both ways."
        )
    return warnings


def _places(
    cases: list[tuple[Corrections, StepRecord]], everything: Sequence[Corrections]
) -> list[str]:
    """Where a step went one way. A study stands for its methods if that holds for all of them."""
    n_methods = Counter(study.study for study in everything)
    n_alike = Counter(study.study for study, _ in cases)
    changed, total = Counter[str](), Counter[str]()
    for study, done in cases:
        place = study.study if n_alike[study.study] == n_methods[study.study] else study.label
        changed[place] += study.n_features if done.skipped else done.n_features
        total[place] += study.n_features
    return [
        place if changed[place] == count else f"{place} ({changed[place]:,} of {count:,} features)"
        for place, count in total.items()
    ]


def _where(places: list[str], studies: list[str], *, is_denied: bool) -> str:
    """A count, where the places are all the studies or too many of them to name."""
    if places == studies and len(studies) >= _FEWEST_AS_ALL:
        return f"{'any of the' if is_denied else 'all'} {len(studies)} studies"
    if len(places) > _MOST_LISTED and set(places) <= set(studies):
        return f"{len(places)} of the {len(studies)} studies"
    return _some(places)


def _some(places: list[str]) -> str:
    if len(places) <= _MOST_LISTED:
        return joined(places)
    return joined([*places[: _MOST_LISTED - 1], f"{len(places) - _MOST_LISTED + 1} more"])
