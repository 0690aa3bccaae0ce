"""Which pairs of studies are matched, and with what settings."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from math import comb

from anndata import AnnData

from featmatch.merging.methods import choose_scale_study, drift_neighbours, on_one_scale
from featmatch.model.pair import UserPairs
from featmatch.model.records import Pairs, merged_from
from featmatch.model.settings import MatchSettings, RunSettings
from featmatch.pipeline.user_pairs import Opinions

MOST_FOR_ALL_PAIRS = 10
"""Up to this many studies, every pair is matched."""
# A study that is off the common scale is matched with this many that are on it.
_PARTNERS_ON_SCALE = 5
# Such studies among themselves, and guides, are matched with this many neighbours on either side.
_RING_STEPS = 3

Pair = frozenset[str]


@dataclass(frozen=True)
class PairTask:
    names: tuple[str, str]
    settings: MatchSettings
    user_pairs: UserPairs


def next_pairs(
    studies: Mapping[str, AnnData],
    settings: RunSettings,
    opinions: Opinions,
    matched: Pairs,
    *,
    guides: Collection[str] = (),
    hub: str | None = None,
) -> list[PairTask]:
    """The pairs to match next, each in the order of the inputs. With none left, the run is whole.

    Their number is linear in the studies. `hub` is the scale study of an earlier result.
    """
    ranked = sorted(studies, key=lambda name: _rank(studies[name], name))
    own, guiding = [n for n in ranked if n not in guides], [n for n in ranked if n in guides]
    are_few = settings.all_pairs or len(own) <= MOST_FOR_ALL_PAIRS
    if settings.reference is not None:
        chosen = {Pair((settings.reference, name)) for name in own}
    elif are_few:
        chosen = set(map(Pair, combinations(own, 2)))
    else:
        chosen = _few_pairs({name: studies[name] for name in own}, matched, hub)
    chosen |= set(map(Pair, product(guiding, own if are_few else _spread(own))))
    are_few_guides = settings.all_pairs or len(guiding) <= MOST_FOR_ALL_PAIRS
    chosen |= set(_around_ring(guiding, len(guiding) if are_few_guides else _RING_STEPS))

    by_mz = {name for name, study in studies.items() if study.var["mz"].count()}
    place = {name: number for number, name in enumerate(studies)}
    waiting = (sorted(pair, key=place.__getitem__) for pair in chosen - set(map(Pair, matched)))
    return [
        PairTask(
            (a, b),
            _pair_settings(settings, a, b, {a, b} <= by_mz and bool({a, b} & {*guides})),
            opinions.by_studies.get((a, b), UserPairs()),
        )
        for a, b in sorted((p for p in waiting if len(p) == 2), key=lambda p: [*map(place.get, p)])
    ]


def _rank(study: AnnData, name: str) -> tuple[bool, bool, bool, bool, int, float, str]:
    """The best studies to match others with sort first. Only copies are told apart by name."""
    has_mz, has_rt = study.var[["mz", "rt"]].notna().any()
    lacks = not has_mz, not has_rt, not merged_from(study), not study.n_obs
    return *lacks, -study.n_vars, study.var["mz"].sum(), name


def _few_pairs(studies: Mapping[str, AnnData], matched: Pairs, hub: str | None) -> set[Pair]:
    """The pairs among many studies, in three rounds. `studies` are ranked.

    1. A few studies are matched with each other, to find a hub that is on the usual column.
    2. All are matched with the hub, which puts them on its scale. Grouping needs no more than that,
       but neighbours are added up to the pairs of ten studies, so more studies never get fewer.
    3. What a study off that scale shares with others can only be found by matching it with them.
    """
    names, done = list(studies), set(map(Pair, matched))
    chosen: set[Pair] = set()
    if hub is None:
        core = {name: studies[name] for name in _spread(names)}
        if not (chosen := set(map(Pair, combinations(core, 2)))) <= done:
            return chosen
        among = {pair: matched[pair] for pair in matched if set(pair) <= core.keys()}
        hub = choose_scale_study(core, among, None, keeps_order=True)
    others = [name for name in names if name != hub]
    chosen |= {Pair((hub, name)) for name in others} | {p for p in done if p <= studies.keys()}
    for pair in _around_ring(others, len(others)):
        if len(chosen) >= comb(MOST_FOR_ALL_PAIRS, 2):
            break
        chosen.add(pair)
    if not chosen <= done:
        return chosen
    among = {pair: matched[pair] for pair in matched if set(pair) <= studies.keys()}
    placed = on_one_scale(drift_neighbours(among), hub)
    off_scale = [name for name in names if name not in placed]
    partners = [name for name in names if name in placed][:_PARTNERS_ON_SCALE]
    return {*map(Pair, product(off_scale, partners)), *_around_ring(off_scale, _RING_STEPS)}


def _spread(ranked: Sequence[str]) -> list[str]:
    """The best two, and the quartiles, since batches of another column are often of one size."""
    return [*ranked[:2], *(ranked[quarter * len(ranked) // 4] for quarter in (1, 2, 3))]


def _around_ring(ring: Sequence[str], most_steps: int) -> Iterator[Pair]:
    """Each with its next neighbour, then each with the next but one, and so on."""
    for step in range(1, min(most_steps, len(ring) // 2) + 1):
        for place, name in enumerate(ring):
            yield Pair((name, ring[(place + step) % len(ring)]))


def _pair_settings(settings: RunSettings, a: str, b: str, is_with_guide: bool) -> MatchSettings:
    shifts = settings.mz_shift
    if a in shifts or b in shifts:
        return replace(settings.matching, mz_shift=shifts.get(b, 0.0) - shifts.get(a, 0.0))
    if is_with_guide and settings.matching.mz_shift is None:
        # A guide whose masses seem shifted by a proton matches nothing, and does not stop the run.
        return replace(settings.matching, mz_shift=0.0)
    return settings.matching
