"""From the matched pairs to a `Consensus`: the steps of merging, in order."""

from collections.abc import Mapping, Sequence

import pandas as pd
from anndata import AnnData

from featmatch.merging.annotation.transfer import transfer_annotations
from featmatch.merging.coordinates import FittedPair, in_name_order
from featmatch.merging.families import with_families
from featmatch.merging.features import describe_features, flag_features, in_reading_order
from featmatch.merging.members import build_members, collect_links, pair_tables
from featmatch.merging.methods import Methods, join_methods
from featmatch.merging.originals import Numbering, original_studies, split_by_method
from featmatch.merging.same_compounds import with_same_compounds
from featmatch.merging.samples import build_samples
from featmatch.model.columns import plain
from featmatch.model.consensus import Consensus, Pairs
from featmatch.model.run import RunRecord


def build_consensus(studies: Mapping[str, AnnData], pairs: Pairs, record: RunRecord) -> Consensus:
    """Group the features, annotate and describe the groups, and list the samples."""
    fitted, methods, members = _group(studies, pairs, record)
    shifts = record.settings.mz_shift
    annotations = transfer_annotations(
        studies,
        members,
        pd.concat(pair_tables(pairs, members, accepted_only=True)),
        min_confidence=record.settings.matching.min_confidence,
        carry=record.settings.carry,
        shifts=shifts,
        chosen=record.chosen_names,
    )
    originals = original_studies(studies, record)
    parts = split_by_method(originals, members)
    flags = flag_features(studies, parts, fitted, members)
    features = describe_features(
        studies,
        originals,
        members,
        methods,
        annotations=annotations.consensus,
        flags=flags,
        shifts=shifts,
    )
    features = with_same_compounds(with_families(features, parts, members), originals, members)
    return Consensus(
        members=members,
        features=plain(in_reading_order(features, (original.name for original in originals))),
        samples=build_samples(originals, pairs, members, methods),
        transfers=annotations.transfers,
        conflicts=annotations.conflicts,
    )


def group_members(studies: Mapping[str, AnnData], pairs: Pairs, record: RunRecord) -> pd.DataFrame:
    """`Consensus.members` alone: the quick first step, and all that a list of matches needs."""
    return _group(studies, pairs, record)[2]


def _group(
    studies: Mapping[str, AnnData], pairs: Pairs, record: RunRecord
) -> tuple[Sequence[FittedPair], Methods, pd.DataFrame]:
    numbering = Numbering(studies)
    links, fitted = collect_links(pairs, numbering), in_name_order(pairs, studies)
    methods = join_methods(studies, numbering, links, record.scale_study)
    return fitted, methods, build_members(studies, links, methods, fitted, record)
