"""The ids and the order of the consensus features, and how ids outlive a run.

Every input feature has a number that follows from the inputs alone, and a new group takes the
lowest among its members. So no change in the matches can move an id to another compound, and a
group that keeps its members keeps its id. The price is gaps in the numbers.

The ids of an earlier result or of a merged input are kept. Where two of its rows become one, the
older id stays, and the row lists the other among its `former_ids`.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.merging.originals import Numbering
from featmatch.model.columns import as_text, joined_by_row
from featmatch.model.consensus import merged_from
from featmatch.solvers.pairs import Indices

ID_PREFIX = "FM"
_KEPT = ["consensus_id", "family_id", "former_ids"]


def earlier_rows(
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


def order_and_name(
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
