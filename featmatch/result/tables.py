"""Tables that combine the pairs or the inputs with the consensus."""

from collections.abc import Collection, Mapping

import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_array

from featmatch.merging.annotation.records import annotated_input as with_received_names
from featmatch.merging.members import MIN_LISTED, pair_tables
from featmatch.model.consensus import Pairs
from featmatch.model.errors import InputError
from featmatch.model.pair import CANDIDATE_COLUMNS
from featmatch.model.records import Records


def matched_pair(
    pairs: Collection[tuple[str, str]], a: str | None, b: str | None
) -> tuple[str, str]:
    """The two names in the order in which they were matched. A lone pair needs no names."""
    if a is None and b is None and len(pairs) == 1:
        return next(iter(pairs))
    for pair in pairs:
        if pair in ((a, b), (b, a)):
            return pair
    names = dict.fromkeys(name for pair in pairs for name in pair)
    if a != b and a in names and b in names:
        raise InputError(
            f"{a} and {b} were not matched directly; the merged table links them through other "
            "studies. To match every pair, give --all-pairs (all_pairs=True) and no --reference."
        )
    raise InputError(
        f"Name two studies that were matched with each other, of {', '.join(map(repr, names))}."
    )


def listed_pairs(pairs: Pairs, members: pd.DataFrame, *, accepted_only: bool) -> pd.DataFrame:
    """The rows of matches.csv, or of candidates.csv. One study with its guides has none."""
    if not pairs:
        columns = ["study_a", "id_a", "study_b", "id_b", *CANDIDATE_COLUMNS[2:], "consensus_id"]
        return pd.DataFrame(columns=columns)
    return pd.concat(pair_tables(pairs, members, accepted_only=accepted_only), ignore_index=True)


def confidence_matrix(
    studies: Mapping[str, AnnData], pairs: Pairs, a: str | None, b: str | None
) -> csr_array:
    first, second = matched_pair(pairs, a, b)
    table = pairs[first, second].candidates
    table = table[table["confidence"] >= MIN_LISTED]
    ids_a, ids_b = studies[first].var_names, studies[second].var_names
    places = ids_a.get_indexer(table["id_a"]), ids_b.get_indexer(table["id_b"])
    matrix = csr_array((table["confidence"].to_numpy(), places), shape=(len(ids_a), len(ids_b)))
    return matrix.T.tocsr() if a == second else matrix


def annotated_input(records: Records, study: str) -> AnnData:
    if study not in records.studies:
        raise InputError(f"There is no study {study!r}; there are {', '.join(records.studies)}.")
    return with_received_names(records.studies[study], study, records.consensus)
