"""The user's decisions, applied to a finished matching so that they change nothing far from them.

A decision is an observation, and the confidences are conditioned on it. Rejecting a pair of
confidence p divides each rival's by 1 - p. Forcing a pair rules out its rivals. Either way, a
rival's other feature has more or less left for its own other pairs, and there the change ends.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.matching.summary import with_table
from featmatch.model.arrays import Floats, Indices
from featmatch.model.pair import PairMatch
from featmatch.model.run import Change, Decision
from featmatch.model.settings import MatchSettings

# Confidences are rounded, so what a nearly certain pair leaves to its rivals is not known exactly.
_LEAST_REMAINDER = 1e-4


def apply_decisions(
    studies: Mapping[str, AnnData],
    pairs: Mapping[tuple[str, str], PairMatch],
    decisions: Sequence[Decision],
    settings: MatchSettings,
) -> tuple[dict[tuple[str, str], PairMatch], tuple[Change, ...]]:
    """The pairs of studies with the decisions obeyed, and the matches that came or went."""
    by_studies: dict[tuple[str, str | None], list[Decision]] = {}
    for decision in decisions:
        by_studies.setdefault((decision.study_a, decision.study_b), []).append(decision)
    decided = dict(pairs)
    changes: list[Change] = []
    for (a, b), pair in pairs.items():
        if rows := by_studies.get((a, b)):
            before = _with_rows_for(rows, pair, studies[a].var, studies[b].var)
            after = _decided(before, settings)
            decided[a, b] = with_table(pair, after, settings)
            changes += _changes(a, b, before, after)
    return decided, tuple(changes)


def _with_rows_for(
    decisions: Sequence[Decision], pair: PairMatch, var_a: pd.DataFrame, var_b: pd.DataFrame
) -> pd.DataFrame:
    """The candidates with the column `decision` filled, and a row for each pair that had none."""
    words = {(row.id_a, row.id_b): row.decision for row in decisions}
    table = pair.candidates
    listed = set(zip(table["id_a"], table["id_b"], strict=True))
    if "pair_confidence" not in table:
        table = table.assign(pair_confidence=table["confidence"])
    if unlisted := [ids for ids in words if ids not in listed]:
        added = pd.DataFrame(unlisted, columns=["id_a", "id_b"])
        added = added.assign(confidence=0.0, pair_confidence=0.0, q_value=1.0, accepted=False)
        mass = pair.findings.mass_column
        for end, var in (("a", var_a), ("b", var_b)):
            own = var.loc[added[f"id_{end}"]]
            for column, source in (
                ("name", "name"),
                ("mz", mass),
                ("rt", "rt"),
                ("method", "method"),
            ):
                if source in own and f"{column}_{end}" in table:
                    added[f"{column}_{end}"] = own[source].to_numpy()
        table = pd.concat([table, added.dropna(axis=1, how="all")], ignore_index=True)
    ids = zip(table["id_a"], table["id_b"], strict=True)
    return table.assign(decision=np.array([words.get(key) for key in ids], dtype=object))


def _decided(table: pd.DataFrame, settings: MatchSettings) -> pd.DataFrame:
    ends = [pd.factorize(table[column])[0] for column in ("id_a", "id_b")]
    forced, rejected = (
        table["decision"].isin([word]).to_numpy() for word in ("forced", "rejected")
    )
    before = table["confidence"].to_numpy(float)
    after = condition(before, ends, forced, rejected).round(6)
    moved = after != before

    # The q-values of the others stay, or a decision would move the threshold for every pair.
    order = np.argsort(before)
    place = np.searchsorted(before[order], after)
    q_value = table["q_value"].to_numpy(float)
    q_after = np.minimum(np.append(q_value[order], 1)[place], 1 - after).round(6)
    q_value = np.where(moved, q_after, q_value)
    passes = (after >= settings.min_confidence) & (after > 0) & (q_value <= settings.fdr)
    accepted = np.where(moved, passes, table["accepted"].to_numpy(bool)) & ~rejected | forced
    # Only a threshold of a half or less lets two pairs of one feature pass.
    order = np.lexsort([-after, ~forced])
    for end in ends:
        taking = order[accepted[order]]
        accepted[taking[pd.Index(end[taking]).duplicated()]] = False
    return table.assign(confidence=after, q_value=q_value, accepted=accepted)


def condition(
    confidence: Floats,
    ends: Sequence[Indices],
    forced: NDArray[np.bool_],
    rejected: NDArray[np.bool_],
) -> Floats:
    """The confidences, given that the forced pairs are right and the rejected ones wrong.

    `ends` numbers each pair's feature in either study. Two isomers that could be swapped:

    >>> ends, first = [np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])], np.arange(4) == 0
    >>> condition(np.array([0.6, 0.4, 0.4, 0.6]), ends, first, first & False)
    array([1., 0., 0., 1.])
    >>> condition(np.array([0.6, 0.4, 0.4, 0.6]), ends, first & False, first)
    array([0., 1., 1., 0.])
    """

    def totals(values: Floats) -> Floats:
        """For each pair, the sum over all pairs of its one feature, and of its other."""
        return np.array([np.bincount(end, values)[end] for end in ends])

    def changed(old: Floats, factors: Floats) -> Floats:
        """Scale the confidences, with gains cut to what both features of a pair have left."""
        kept = old * np.minimum(factors, 1)
        gain = old * factors - kept
        wanted, room = totals(gain), (1 - totals(kept)).clip(0)
        share = np.divide(room, wanted, out=np.ones_like(room), where=wanted > room)
        return kept + gain * share.min(axis=0)

    is_excluded = rejected | totals(forced.astype(float)).any(axis=0)
    is_settled = is_excluded | totals(rejected.astype(float)).any(axis=0)
    remainder = np.maximum(1 - totals(confidence * rejected).max(axis=0), _LEAST_REMAINDER)
    # The other pairs give way to the rivals, so they take up no room here.
    settled = np.where(is_excluded, forced, confidence * is_settled)
    settled = changed(settled, np.where(is_excluded, 1, 1 / remainder))

    now, was = totals(settled), totals(confidence * is_settled)
    factors = np.where(now == was, 1, (1 - now).clip(0) / np.maximum(1 - was, _LEAST_REMAINDER))
    # Both features often tell of the same swap, so their factors are not multiplied.
    factor = np.where(factors.min(axis=0) < 1, factors.min(axis=0), factors.max(axis=0))
    return changed(np.where(is_settled, settled, confidence), np.where(is_settled, 1, factor))


def _changes(a: str, b: str, before: pd.DataFrame, after: pd.DataFrame) -> Iterator[Change]:
    flipped = before["accepted"].astype(bool) != after["accepted"]
    for old, new in zip(before[flipped].itertuples(), after[flipped].itertuples(), strict=True):
        yield Change(a, old.id_a, b, old.id_b, old.confidence, new.confidence, new.accepted)
