"""From the matched pairs to a `Consensus`: the steps of merging, in order."""

from collections.abc import Mapping

import pandas as pd
from anndata import AnnData

from featmatch.merging.annotation_transfer import transfer_annotations
from featmatch.merging.families import with_families, with_same_compounds
from featmatch.merging.features import describe_features, flag_features, in_reading_order
from featmatch.merging.members import Membership, find_members, with_earlier_family_ids
from featmatch.merging.originals import original_studies, split_by_method
from featmatch.merging.samples import build_samples
from featmatch.model.columns import plain
from featmatch.model.records import Consensus, Pairs, without_guide_pairs, without_guides
from featmatch.model.run import RunRecord

_MATCH_COLUMNS = ["study_a", "id_a", "study_b", "id_b", "confidence"]


def group_members(
    all_studies: Mapping[str, AnnData],
    all_pairs: Pairs,
    record: RunRecord,
    earlier: pd.DataFrame | None = None,
) -> Membership:
    """The quick first step, and all that a list of matches needs.

    `earlier` has the `study` and `id` of an earlier result's features, with the `consensus_id`,
    `family_id` and `former_ids` of their rows.
    """
    studies, pairs = without_guides(all_studies, record), without_guide_pairs(all_pairs, record)
    return find_members(studies, original_studies(studies, record), pairs, record, earlier)


def build_consensus(
    all_studies: Mapping[str, AnnData], all_pairs: Pairs, record: RunRecord, membership: Membership
) -> Consensus:
    """Annotate and describe the groups, and list the samples. Guides give only their names."""
    studies, pairs = without_guides(all_studies, record), without_guide_pairs(all_pairs, record)
    members, settings = membership.members, record.settings
    matches, guide_matches = _matches(all_pairs, record.guides)
    annotations = transfer_annotations(
        studies,
        members,
        matches,
        min_confidence=settings.matching.min_confidence,
        carry=settings.carry,
        shifts=settings.mz_shift,
        chosen=record.chosen_names,
        guides={name: all_studies[name] for name in record.guides},
        guide_matches=guide_matches if record.guides else None,
    )
    originals = original_studies(studies, record)
    parts = split_by_method(originals, members)
    features = describe_features(
        studies,
        originals,
        membership,
        annotations=annotations.consensus,
        flags=flag_features(studies, parts, membership),
        shifts=settings.mz_shift,
    )
    features = with_same_compounds(with_families(features, parts, members), originals, members)
    features = with_earlier_family_ids(
        features, members["row"].to_numpy(), membership.earlier_families
    )
    return Consensus(
        members=members,
        features=plain(in_reading_order(features, (original.name for original in originals))),
        samples=build_samples(originals, pairs, members, membership.methods),
        transfers=annotations.transfers,
        conflicts=annotations.conflicts,
    )


def _matches(pairs: Pairs, guides: tuple[str, ...]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The accepted pairs among the studies, and those of a study's feature with a guide's."""
    tables = []
    for (a, b), pair in pairs.items():
        table = pair.candidates[["id_a", "id_b", "confidence"]][pair.candidates["accepted"]]
        table = table.assign(study_a=a, study_b=b)
        if a in guides:
            table = table.set_axis(["id_b", "id_a", "confidence", "study_b", "study_a"], axis=1)
        tables.append(table[_MATCH_COLUMNS])
    table = plain(pd.concat(tables, ignore_index=True))
    with_guide = table["study_b"].isin(guides)
    of_guides = table[with_guide & ~table["study_a"].isin(guides)]
    return table[~with_guide], of_guides.set_axis(
        ["study", "id", "guide", "guide_id", "confidence"], axis=1
    )
