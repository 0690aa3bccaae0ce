"""Which consensus feature each input feature belongs to, and what that is called."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import comb

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.merging.grouping import Links, Positions, Rules, group_features
from featmatch.merging.methods import Methods, common_scale, implied_polarities, join_methods
from featmatch.merging.originals import Numbering, OriginalStudy, listed_rows
from featmatch.model.arrays import Floats, Indices
from featmatch.model.columns import as_text, joined_by_row, plain
from featmatch.model.pair import LIKELY
from featmatch.model.records import MIN_LISTED, Pairs, merged_from
from featmatch.model.run import RunRecord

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
    before = _earlier_rows(studies, numbering, earlier)
    row, ids, former_ids = _order_and_name(labels[stand_in], numbering, before, record.scale_study)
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


# The ids and the order of the consensus features, and how ids outlive a run.
#
# Every input feature has a number that follows from the inputs alone, and a new group takes the
# lowest among its members. So no change in the matches can move an id to another compound, and a
# group that keeps its members keeps its id. The price is gaps in the numbers.
#
# The ids of an earlier result or of a merged input are kept. Where two of its rows become one, the
# older id stays, and the row lists the other among its `former_ids`.

ID_PREFIX = "FM"
_KEPT = ["consensus_id", "family_id", "former_ids"]


def _earlier_rows(
    studies: Mapping[str, AnnData], numbering: Numbering, earlier: pd.DataFrame | None
) -> pd.DataFrame:
    """For each feature: its earlier `consensus_id`, `family_id` and `former_ids`, and `is_first`.

    They come from `earlier`, which has the `study` and `id` of features, or else from the largest
    merged input. The rows of that input stay first in the table.
    """
    merged = [name for name in numbering.names if merged_from(studies[name])]
    keeper = max(merged, key=lambda name: studies[name].n_vars, default=None)
    if earlier is None and keeper:
        var = studies[keeper].var
        earlier = var.filter(_KEPT[1:]).assign(study=keeper, id=var.index, consensus_id=var.index)
    table = pd.DataFrame(index=range(len(numbering.study)), columns=_KEPT, dtype=object)
    for name, own in () if earlier is None else earlier.groupby("study"):
        if name in studies:
            table.iloc[numbering.of(name, own["id"])] = own.reindex(columns=_KEPT).apply(as_text)
    return table.assign(is_first=numbering.study == [*numbering.names, None].index(keeper))


def _order_and_name(
    labels: Indices, numbering: Numbering, earlier: pd.DataFrame, scale_study: str
) -> tuple[Indices, NDArray[np.object_], pd.Series]:
    """Each feature's row, and each row's id and former ids. New rows are ordered by m/z."""
    mz, rt, study = numbering.numbers("mz"), numbering.numbers("rt"), numbering.study
    _, first, labels = np.unique(labels, return_index=True, return_inverse=True)
    leading = labels[earlier["is_first"].to_numpy()]
    order = pd.unique(np.append(leading, np.lexsort((first, rt[first], mz[first]))))
    row = np.argsort(order)[labels]

    # The scale study's features are numbered first, then each other study's, by m/z.
    queue = np.lexsort((rt, mz, study, study != numbering.names.index(scale_study)))
    had_id = earlier["consensus_id"].notna().to_numpy()[queue]
    heirs = _heirs(earlier.assign(row=row).iloc[queue[had_id]])
    is_kept = ~heirs["row"].duplicated()
    inherited = heirs["former_ids"].dropna().astype(object).map(lambda text: text.split(" | "))
    former = pd.concat([heirs["consensus_id"][~is_kept], inherited.explode()]).sort_values()

    ids = np.full(len(order), None, dtype=object)
    ids[heirs["row"][is_kept]] = heirs["consensus_id"][is_kept]
    queue = np.append(queue[~had_id], queue[had_id & pd.isna(ids)[row[queue]]])
    rows, lowest = np.unique(row[queue], return_index=True)
    numbers = _highest_number(pd.concat([heirs["consensus_id"], former])) + 1 + lowest
    is_new = pd.isna(ids[rows])
    ids[rows[is_new]] = [f"{ID_PREFIX}{number:06d}" for number in numbers[is_new].tolist()]
    return row, ids, joined_by_row(heirs["row"][former.index], former, len(ids))


def _heirs(features: pd.DataFrame) -> pd.DataFrame:
    """For each earlier id, the oldest first, the `row` with most of its features, or its first."""
    count = features.groupby(["consensus_id", "row"])["row"].transform("size")
    heirs = features.iloc[np.argsort(-count.to_numpy(), kind="stable")]
    heirs = heirs.drop_duplicates("consensus_id").sort_values("consensus_id")
    return heirs.iloc[np.argsort(heirs["consensus_id"].map(len).to_numpy(), kind="stable")]


def _highest_number(ids: pd.Series) -> int:
    numbers = ids.astype(object).str.extract(rf"^{ID_PREFIX}([0-9]{{1,15}})$")[0]
    return max(map(int, numbers.dropna()), default=0)


def with_earlier_family_ids(
    features: pd.DataFrame, row: Indices, earlier_families: pd.Series
) -> pd.DataFrame:
    """Let a family keep its earlier id, although another of its ions may be the main one now.

    An id goes with the row that it names, so no two families can claim it. A family that has
    several takes the one which most of its features had.
    """
    if earlier_families.isna().all():
        return features
    family = features["family_id"]
    former = features.reindex(columns=["former_ids"])["former_ids"].dropna()
    former = former.astype(object).map(lambda text: text.split(" | ")).explode()
    family_of_id = pd.concat([family, family[former.index].set_axis(former.to_numpy())])
    votes = pd.DataFrame({"old": earlier_families, "new": family.to_numpy()[row]}).dropna()
    votes = votes[votes["old"].map(family_of_id[~family_of_id.index.duplicated()]) == votes["new"]]
    counts = votes.groupby(["new", "old"]).size().sort_values(ascending=False, kind="stable")
    kept = counts.reset_index().drop_duplicates("new").set_index("new")["old"]
    return features.assign(family_id=family.map(kept).where(pd.notna, family))
