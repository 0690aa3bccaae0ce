"""Which consensus feature each input feature belongs to: the grouping's inputs, and its table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import comb

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.merging.coordinates import common_scale
from featmatch.merging.grouping import Links, Positions, Rules, group_features
from featmatch.merging.ids import earlier_rows, order_and_name
from featmatch.merging.methods import Methods, implied_polarities, join_methods
from featmatch.merging.originals import Numbering, OriginalStudy, listed_rows
from featmatch.model.columns import plain
from featmatch.model.consensus import MIN_LISTED, Pairs
from featmatch.model.pair import LIKELY
from featmatch.model.run import RunRecord
from featmatch.solvers.pairs import Floats, Indices

# In ppm, minutes and standard scores of the level. Copies of a study would otherwise have none.
_LEAST_SCATTER = np.array([0.1, 0.001, 0.1])


@dataclass(frozen=True)
class Membership:
    members: pd.DataFrame
    """`Consensus.members`, in the order of `numbering`."""
    numbering: Numbering
    methods: Methods
    links: Links
    rejected: Indices
    """The pairs of features that the user keeps apart, in this run or in a merged input's."""
    former_ids: pd.Series
    """By row: the ids of earlier rows that it has taken in."""
    earlier_families: pd.Series
    """By feature: its `family_id` in the earlier result or merged input."""


def find_members(
    studies: Mapping[str, AnnData],
    originals: Sequence[OriginalStudy],
    pairs: Pairs,
    record: RunRecord,
    earlier: pd.DataFrame | None,
) -> Membership:
    """Group the features of these studies and pairs, which include no guides."""
    numbering, settings = Numbering(studies), record.settings
    links, rules = _links(pairs, numbering), _rules(studies, pairs, numbering, record)
    accepted = np.column_stack([links.first, links.second])[links.accepted]
    methods = join_methods(studies, numbering, accepted, record.scale_study)
    mz, rt = common_scale(numbering, methods, pairs, settings.mz_shift)

    has_unmatched = settings.reference is None and len(pairs) < comb(len(studies), 2)
    positions = None
    if has_unmatched or len(originals) > len(studies):
        values = np.column_stack([1e6 * np.log(mz), rt, _levels(numbering, originals)])
        positions = _positions(values, numbering, methods, accepted)
    stand_in, healed_support = _healed(numbering, originals, positions, rules)
    if positions:
        positions.values[stand_in != np.arange(len(stand_in))] = np.nan
    labels, support = group_features(
        numbering.study,
        _turns(numbering, record.scale_study),
        _between(stand_in, links, rules.min_confidence),
        replace(rules, forced=stand_in[rules.forced], rejected=stand_in[rules.rejected]),
        positions if has_unmatched else None,
    )
    before = earlier_rows(studies, numbering, earlier)
    row, ids, former_ids = order_and_name(labels[stand_in], numbering, before, record.scale_study)
    columns = {
        "study": np.array(numbering.names, dtype=object)[numbering.study],
        "id": numbering.ids(),
        "consensus_id": ids[row],
        "row": row,
        "support": np.fmin(support[stand_in], healed_support),
        "mz": mz,
        "rt": rt,
    }
    table = pd.DataFrame(columns | ({"method": methods.names()} if methods.are_named else {}))
    return Membership(
        plain(table), numbering, methods, links, rules.rejected, former_ids, before["family_id"]
    )


def _links(pairs: Pairs, numbering: Numbering) -> Links:
    none = np.empty(0, dtype=np.intp)
    parts = [(none, none, np.empty(0), np.empty(0, dtype=bool))]
    for (a, b), pair in pairs.items():
        table = pair.candidates[["id_a", "id_b", "confidence", "accepted"]]
        table = table[table["accepted"] | (table["confidence"] >= MIN_LISTED)]
        ends = numbering.of(a, table["id_a"]), numbering.of(b, table["id_b"])
        parts.append((*ends, table["confidence"].to_numpy(float), table["accepted"].to_numpy(bool)))
    return Links(*map(np.concatenate, zip(*parts, strict=True)))


def _rules(
    studies: Mapping[str, AnnData], pairs: Pairs, numbering: Numbering, record: RunRecord
) -> Rules:
    settings, place = record.settings.matching, {n: k for k, n in enumerate(numbering.names)}
    limits = np.full((len(place), len(place)), np.nan)
    for (a, b), pair in pairs.items():
        table = pair.candidates
        # Two studies without a likely pair, such as two short lists, say nothing against any.
        if (table["accepted"] | (table["confidence"] > LIKELY)).any():
            # The lowest confidence that keeps the rate, or any higher one that would break it.
            beyond = table["confidence"][table["q_value"] > settings.fdr].to_numpy()
            limit = min(beyond.max(initial=LIKELY), 1 - settings.fdr)
            limits[place[a], place[b]] = limits[place[b], place[a]] = limit

    def numbered(decided: Iterable[tuple[str, str, str, str]]) -> Indices:
        found = [
            (*numbering.of(a, [i]), *numbering.of(b, [j]))
            for a, i, b, j in decided
            if a in place and b in place
        ]
        return np.array(found, dtype=np.intp).reshape(-1, 2)

    rejected = [numbered(record.rejected), listed_rows(studies, numbering, "kept_apart_from")]
    return Rules(limits, settings.min_confidence, numbered(record.forced), np.vstack(rejected))


def _turns(numbering: Numbering, scale_study: str) -> Indices:
    """The scale study first, then the others by size and content, so that names change nothing."""
    mass = np.bincount(numbering.study, np.nan_to_num(numbering.numbers("mz")))
    is_other = np.array(numbering.names) != scale_study
    return np.lexsort([mass, -np.array(numbering.sizes), is_other])


def _levels(numbering: Numbering, originals: Sequence[OriginalStudy]) -> Floats:
    """Each feature's level as a standard score; in a merged input, the mean of its studies'."""
    scores = []
    for part in (part for original in originals for part in original.by_method()):
        level = pd.Series(part.levels(), numbering.span(part.input_name).start + part.columns)
        scores.append((level - level.mean()) / level.std())
    mean = pd.concat(scores).groupby(level=0).mean()
    return mean.reindex(range(len(numbering.study))).to_numpy()


def _positions(
    values: Floats, numbering: Numbering, methods: Methods, accepted: Indices
) -> Positions:
    """Learn the scatter of each study and LC method from the differences in its matches."""
    polarity = pd.factorize(implied_polarities(numbering.texts("polarity"), methods.of_feature))[0]
    kind = methods.of_feature * (polarity.max() + 2) + polarity + 1
    table = numbering.study * len(methods.each) + methods.of_feature
    differences = np.abs(values[accepted[:, 0]] - values[accepted[:, 1]])
    # The mean size of Student's t with 4 degrees of freedom is its scale.
    mean = pd.DataFrame(differences.repeat(2, axis=0)).groupby(table[accepted.ravel()]).mean()
    scatter = np.maximum(mean.reindex(table).to_numpy() / np.sqrt(2), _LEAST_SCATTER)
    return Positions(values, scatter, kind)


def _healed(
    numbering: Numbering,
    originals: Sequence[OriginalStudy],
    positions: Positions | None,
    rules: Rules,
) -> tuple[Indices, Floats]:
    """Group the rows of a merged input that are one compound, as its studies could not yet tell.

    Gives for each feature the one that stands in for its group, and the group's support.
    """
    stand_in, support = np.arange(len(numbering.study)), np.full(len(numbering.study), np.nan)
    for name in dict.fromkeys(each.input_name for each in originals if not each.is_whole_input):
        assert positions is not None
        inside = sorted((each for each in originals if each.input_name == name), key=_by_size)
        span = numbering.span(name)
        holders = np.zeros((span.stop - span.start, len(inside)), dtype=bool)
        for number, original in enumerate(inside):
            holders[original.columns, number] = True
        is_inside = ((span.start <= rules.rejected) & (rules.rejected < span.stop)).all(axis=1)
        none = np.empty(0, dtype=np.intp)
        labels, support[span] = group_features(
            holders.argmax(axis=1),
            np.arange(len(inside)),
            Links(none, none, np.empty(0), np.empty(0, dtype=bool)),
            Rules(
                limits=np.full((len(inside), len(inside)), np.nan),
                min_confidence=max(
                    rules.min_confidence, float(np.nanmax([LIKELY, *rules.limits.flat]))
                ),
                forced=rules.forced[:0],
                rejected=rules.rejected[is_inside] - span.start,
            ),
            Positions(positions.values[span], positions.scatter[span], positions.kind[span]),
            holders,
        )
        fullest = pd.Series(holders.sum(axis=1)).groupby(labels).idxmax().to_numpy()
        stand_in[span] = span.start + fullest[labels]
    return stand_in, support


def _by_size(original: OriginalStudy) -> tuple[int, str]:
    return -len(original.columns), original.name


def _between(stand_in: Indices, links: Links, min_confidence: float) -> Links:
    """The links between the stand-ins. What was split between healed rows adds up."""
    if (stand_in == np.arange(len(stand_in))).all():
        return links
    table = pd.DataFrame({"confidence": links.confidence, "accepted": links.accepted, "n": 1})
    sums = table.groupby([stand_in[links.first], stand_in[links.second]]).sum()
    accepted = (sums["accepted"] > 0) | (sums["n"] > 1) & (sums["confidence"] >= min_confidence)
    first, second = (sums.index.get_level_values(end).to_numpy() for end in (0, 1))
    return Links(first, second, sums["confidence"].clip(upper=1).to_numpy(), accepted.to_numpy())


def rows_by_study(members: pd.DataFrame) -> dict[str, Indices]:
    """For each input, the consensus row of each of its features."""
    return {str(name): rows.to_numpy() for name, rows in members.groupby("study")["row"]}


def pair_tables(
    pairs: Pairs, members: pd.DataFrame, *, accepted_only: bool
) -> Iterator[pd.DataFrame]:
    """For each pair of studies, its rows of matches.csv or of candidates.csv."""
    consensus_ids = {
        name: features.set_index("id")["consensus_id"]
        for name, features in members.groupby("study")
    }
    for (a, b), pair in pairs.items():
        table = pair.candidates
        is_listed = (table["confidence"] >= MIN_LISTED) | table["decision"].isin(["rejected"])
        table = table[table["accepted"] | (is_listed & (not accepted_only))].reset_index(drop=True)
        in_a = consensus_ids[a].loc[table["id_a"]].to_numpy()
        in_b = consensus_ids[b].loc[table["id_b"]].to_numpy()
        table = table.assign(
            study_a=a, study_b=b, consensus_id=np.where(in_a == in_b, in_a, np.nan)
        )
        leading = ["study_a", "id_a", "study_b", "id_b", "confidence", "q_value"]
        yield plain(table[leading + [column for column in table if column not in leading]])
