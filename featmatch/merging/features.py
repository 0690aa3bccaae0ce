"""The table of consensus features: identity, position, annotation, flags and members."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.sparse import csr_array

from featmatch.merging.families import FAMILY_COLUMNS, fisher_z
from featmatch.merging.members import Membership, rows_by_study
from featmatch.merging.methods import Methods, within_reach
from featmatch.merging.originals import Numbering, OriginalStudy, listed_rows
from featmatch.model.arrays import Indices
from featmatch.model.columns import as_number, as_text, joined_by_row, plain
from featmatch.model.effects import brought_effects
from featmatch.model.pair import LIKELY
from featmatch.model.records import merged_from
from featmatch.preprocessing.profiles import log_dilution

# The order of the columns. `id_<study>` follows the first group, and all others the second.
_FIRST = ("mz", "rt", "name", "method", "polarity", "confidence", "n_studies")
_SECOND = (
    *("adduct", "formula", "identification_level", "name_confidence", "name_source"),
    *("name_conflict", "family_id", "family_main", "family_role", "name_inferred"),
    *("same_compound", "split_peak", "high_in_blanks", "neutral_mass", "ccs"),
    *("inchikey", "database_id", "name_source_id", "name_in_source", "name_transferred"),
    *("name_alternatives", "source_identification_level", "mass_check", "mass_error_ppm"),
    *("same_compound_with", "split_peak_with", "high_in_blanks_of"),
    *("former_ids", "kept_apart_from"),
)
_WHERE_GIVEN = ["neutral_mass", "polarity", "method", "ccs"]
_MERGE_COLUMNS = (
    *("former_ids", "kept_apart_from"),
    *("id", "mz", "rt", "confidence", "n_studies", *_WHERE_GIVEN),
    *("split_peak", "split_peak_with", "high_in_blanks", "high_in_blanks_of"),
    *("same_compound", "same_compound_with"),
    *FAMILY_COLUMNS,
)

# A feature is "as high" in the blanks unless the samples' mean is at least this many times theirs.
MIN_SAMPLE_TO_BLANK = 2.0
# The parts of a split peak lie this close: in ppm, and in minutes or as a share of the run.
_SPLIT_PPM, _PEAK_MINUTES, _PEAK_SHARE = 10.0, 0.1, 0.01
# Parts that share each sample's area correlate at least this well.
_LEAST_CORRELATION = 0.5
# Parts that share out the samples are detected together in at most this share of them.
_MOST_TOGETHER = 0.2
# Two peaks that more than this share of the studies resolve are two compounds.
_MOST_RESOLVING = 1 / 4
_FEWEST_SAMPLES, _MOST_SAMPLES = 5, 100


def merge_columns(studies: Iterable[str]) -> set[str]:
    """The feature columns that merging these studies makes anew, besides the annotations."""
    kinds = ("id", "mz", "rt", "detection_rate", "qc_cv")
    return {*_MERGE_COLUMNS, *(f"{kind}_{name}" for name in studies for kind in kinds)}


def describe_features(
    studies: Mapping[str, AnnData],
    originals: Sequence[OriginalStudy],
    membership: Membership,
    *,
    annotations: pd.DataFrame,
    flags: pd.DataFrame,
    shifts: Mapping[str, float],
) -> pd.DataFrame:
    """A row for each consensus feature, by id. `annotations` and `flags` have the same rows."""
    members = membership.members
    ids = members.groupby("row")["consensus_id"].first()
    rows = rows_by_study(members)
    own = {
        study.name: study.features.set_axis(rows[study.input_name][study.columns]).reindex(
            ids.index
        )
        for study in originals
    }
    id_columns, mz_columns, rt_columns = (
        pd.DataFrame({f"{kind}_{name}": table[kind] for name, table in own.items()})
        for kind in ("id", "mz", "rt")
    )
    effects = [
        brought_effects(study.study, study.name)
        .iloc[study.columns]
        .set_axis(rows[study.input_name][study.columns])
        .add_suffix(f"_{study.name}")
        for study in originals
    ]
    effects = [table.reindex(ids.index) for table in effects if len(table.columns)]
    described = _position(membership.numbering, members, membership.methods, shifts)
    table = pd.concat(
        [
            described[["mz", "rt"]],
            _confidence(studies, members, rows).rename("confidence"),
            id_columns.notna().sum(axis=1).rename("n_studies"),
            id_columns,
            annotations,
            described[_WHERE_GIVEN].dropna(axis=1, how="all"),
            flags,
            membership.former_ids.to_frame("former_ids").dropna(axis=1, how="all"),
            mz_columns,
            rt_columns,
            *effects,
        ],
        axis=1,
    )
    table = table.loc[:, ~table.columns.duplicated(keep="last")]
    return plain(table).set_axis(pd.Index(ids, dtype=object, name="id"))


def in_reading_order(features: pd.DataFrame, studies: Iterable[str]) -> pd.DataFrame:
    """What a row is and who has it come first, then its flags, then the details."""
    leading = [*_FIRST, *(f"id_{name}" for name in studies), *_SECOND]
    return features[list(dict.fromkeys([*filter(features.__contains__, leading), *features]))]


def _position(
    numbering: Numbering, members: pd.DataFrame, methods: Methods, shifts: Mapping[str, float]
) -> pd.DataFrame:
    """The scale study's own values where it has the feature, else the median of the members'."""
    scale_study = pd.Series(methods.scale_studies())
    # A shifted m/z belongs to another ion than the one that was measured.
    is_shifted = members["study"].map(shifts).fillna(0) != scale_study.map(shifts).fillna(0)
    table = members[["row", "mz", "rt"]].assign(
        neutral_mass=numbering.numbers("neutral_mass"),
        ccs=np.where(is_shifted, np.nan, numbering.numbers("ccs")),
        polarity=np.where(is_shifted, np.nan, numbering.texts("polarity")),
        method=methods.names(),
        is_scale=members["study"] == scale_study,
    )
    texts = table.groupby("row")[["polarity", "method"]].first().apply(as_text)
    # A member of another method, as after a forced match, is on another scale.
    method_of_row = texts["method"].to_numpy()[table["row"]]
    table = table[pd.isna(method_of_row) | (table["method"] == method_of_row)]

    numbers = ["mz", "rt", "neutral_mass", "ccs"]
    median = table.groupby("row")[numbers].median().round(6)
    preferred = table[table["is_scale"]].drop_duplicates("row").set_index("row")[numbers]
    return preferred.reindex(median.index).fillna(median).join(texts)


def _confidence(
    studies: Mapping[str, AnnData], members: pd.DataFrame, rows: Mapping[str, np.ndarray]
) -> pd.Series:
    """The support of the weakest member, in this run or in the one that made a merged input."""
    confidence = members.groupby("row")["support"].min()
    for name, study in studies.items():
        if merged_from(study) and "confidence" in study.var:
            earlier = as_number(study.var["confidence"]).groupby(rows[name]).min()
            confidence = np.fmin(confidence, earlier.reindex(confidence.index))
    return confidence


def flag_features(
    studies: Mapping[str, AnnData], parts: Sequence[OriginalStudy], membership: Membership
) -> pd.DataFrame:
    """For each consensus row, the flags, and the other rows or the studies that they concern."""
    members = membership.members
    ids, row = members.groupby("row")["consensus_id"].first(), members["row"].to_numpy()

    def each_with_the_other(rows: Indices) -> pd.Series:
        one, other = np.unique(np.vstack([rows, rows[:, ::-1]]), axis=0).T
        return joined_by_row(one[one != other], ids.iloc[other[one != other]], len(ids))

    flagged_before = row[listed_rows(studies, membership.numbering, "split_peak_with")]
    split_with = each_with_the_other(np.vstack([_split_peaks(parts, membership), flagged_before]))
    rows = rows_by_study(members)
    high = [
        (own, part.name)
        for part in sorted(parts, key=lambda part: part.name)
        for own in rows[part.input_name][part.columns[_high_in_blanks(part)]]
    ]
    blanks_of = joined_by_row((own for own, _ in high), (name for _, name in high), len(ids))
    flags = {
        "split_peak": split_with.notna(),
        "split_peak_with": split_with,
        "high_in_blanks": blanks_of.notna(),
        "high_in_blanks_of": blanks_of,
    }
    if len(membership.rejected):
        flags["kept_apart_from"] = each_with_the_other(row[membership.rejected])
    return pd.DataFrame(flags)


def _split_peaks(parts: Sequence[OriginalStudy], membership: Membership) -> Indices:
    """Pairs of rows that are two parts of a peak in one study, and the whole peak in another.

    The parts lie side by side, and their values show one compound. Another study has one peak for
    the two. Unless the parts share out the samples, which two compounds would not, few studies have
    both.
    """
    numbering, links = membership.numbering, membership.links
    row = membership.members["row"].to_numpy()
    found, holders = [], np.zeros((row.max() + 1, len({part.name for part in parts})), dtype=bool)
    for number, part in zip(pd.factorize(np.array([p.name for p in parts]))[0], parts, strict=True):
        features = numbering.span(part.input_name).start + part.columns
        holders[row[features], number] = True
        first, second, is_shared_out = _adjacent_parts(part)
        found.append((features[first], features[second], is_shared_out))
    first, second, is_shared_out = map(np.concatenate, zip(*found, strict=True))

    # The whole peak may be matched with neither part, since they are its rivals.
    ends = np.append(links.first, links.second), np.append(links.second, links.first)
    confidence = csr_array((np.tile(links.confidence, 2), ends), (len(row), len(row)))
    split, whole = (confidence[first] + confidence[second] > LIKELY).nonzero()
    partners = pd.Series(whole).groupby([split, numbering.study[whole]])
    is_only = partners.transform("size").to_numpy() == 1

    bits = np.packbits(holders, axis=1)
    one, other = bits[row[first]], bits[row[second]]
    n_both, n_either = (np.bitwise_count(x).sum(axis=1) for x in (one & other, one | other))
    n_both = np.maximum(n_both, 1 + np.bincount(split[~is_only], minlength=len(first)) // 2)
    has_whole = (n_either > n_both) | (np.bincount(split[is_only], minlength=len(first)) > 0)
    is_split = has_whole & (is_shared_out | (n_both <= np.maximum(_MOST_RESOLVING * n_either, 1)))
    split, whole = split[is_only & is_split[split]], whole[is_only & is_split[split]]
    pairs = (first[is_split], second[is_split]), (first[split], whole), (second[split], whole)
    return row[np.vstack([np.column_stack(each) for each in pairs])]


def _adjacent_parts(part: OriginalStudy) -> tuple[Indices, Indices, NDArray[np.bool_]]:
    """The pairs of a study's features that could be one peak, and which share out the samples."""
    mz, rt = part.features[["mz", "rt"]].to_numpy(float).T
    order = np.flatnonzero(np.isfinite(mz + rt))
    order = order[np.argsort(mz[order], kind="stable")]
    first, second = within_reach(mz[order], mz[order], 1e-6 * _SPLIT_PPM * mz[order])
    first, second = order[first[first < second]], order[second[first < second]]
    width = max(_PEAK_MINUTES, _PEAK_SHARE * np.ptp(rt[order])) if len(order) else 0
    is_adjacent = np.abs(rt[first] - rt[second]) <= width
    first, second = first[is_adjacent], second[is_adjacent]
    if part.real.sum() < _FEWEST_SAMPLES or not len(first):
        return first, second, np.zeros(len(first), dtype=bool)

    logs = part.profiles(_MOST_SAMPLES)
    dilution = log_dilution(logs, pd.DataFrame(logs).mean().to_numpy())
    x, y = logs[:, first], logs[:, second]
    n_both, n_either = np.isfinite(x + y).sum(axis=0), np.isfinite(np.fmax(x, y)).sum(axis=0)
    n_fewer = np.minimum(np.isfinite(x).sum(axis=0), np.isfinite(y).sum(axis=0))
    is_shared_out = (n_both < _MOST_TOGETHER * n_fewer) & (2 * n_either > len(logs))
    z, weight = fisher_z(x.T - dilution, y.T - dilution)
    is_one = is_shared_out | (z >= np.arctanh(_LEAST_CORRELATION)) & (weight > 0)
    return first[is_one], second[is_one], is_shared_out[is_one]


def _high_in_blanks(original: OriginalStudy) -> NDArray[np.bool_]:
    """Mark the features whose mean in the blanks is over half that in the samples."""
    is_blank = original.study.obs["sample_type"].isin(["blank"]).to_numpy()[original.rows]
    is_blank &= original.measured & ~original.real
    high = np.zeros(len(original.columns), dtype=bool)
    if not (is_blank.any() and original.real.any()):
        return high
    values = original.shared_values()
    shares = np.stack([is_blank / is_blank.sum(), original.real / original.real.sum()])
    for block in original.blocks():
        if original.scale == "raw":
            amounts = np.fmax(values[:, block], 0)
        else:
            logs = original.logs(block)
            amounts = np.nan_to_num(np.exp(logs - np.fmax.reduce(logs, axis=0)))
        blank, sample = shares @ amounts
        high[block] = sample < MIN_SAMPLE_TO_BLANK * blank
    return high
