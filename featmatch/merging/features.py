"""The table of consensus features: identity, position, annotation, flags and members."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.merging.coordinates import FittedPair
from featmatch.merging.families import FAMILY_COLUMNS
from featmatch.merging.members import rows_by_study
from featmatch.merging.methods import Methods
from featmatch.merging.originals import Numbering, OriginalStudy
from featmatch.model.columns import as_number, as_text, joined_by_row, plain
from featmatch.model.consensus import merged_from
from featmatch.model.effects import brought_effects

# The order of the columns. `id_<study>` follows the first group, and all others the second.
_FIRST = ("mz", "rt", "name", "method", "polarity", "confidence", "n_studies")
_SECOND = (
    *("adduct", "formula", "identification_level", "name_confidence", "name_source"),
    *("name_conflict", "family_id", "family_main", "family_role", "name_inferred"),
    *("same_compound", "split_peak", "high_in_blanks", "neutral_mass", "ccs"),
    *("inchikey", "database_id", "name_source_id", "name_in_source", "name_transferred"),
    *("name_alternatives", "source_identification_level", "mass_check", "mass_error_ppm"),
    *(
        "same_compound_with",
        "split_peak_with",
        "high_in_blanks_of",
        "former_ids",
        "kept_apart_from",
    ),
)
_WHERE_GIVEN = ["neutral_mass", "polarity", "method", "ccs"]
_MERGE_COLUMNS = (
    *("former_ids", "kept_apart_from"),
    *("id", "mz", "rt", "confidence", "n_studies", *_WHERE_GIVEN),
    *("split_peak", "split_peak_with", "high_in_blanks", "high_in_blanks_of"),
    *("same_compound", "same_compound_with"),
    *FAMILY_COLUMNS,
)


def merge_columns(studies: Iterable[str]) -> set[str]:
    """The feature columns that merging these studies makes anew, besides the annotations."""
    kinds = ("id", "mz", "rt", "detection_rate", "qc_cv")
    return {*_MERGE_COLUMNS, *(f"{kind}_{name}" for name in studies for kind in kinds)}


def describe_features(
    studies: Mapping[str, AnnData],
    originals: Sequence[OriginalStudy],
    members: pd.DataFrame,
    methods: Methods,
    *,
    annotations: pd.DataFrame,
    flags: pd.DataFrame,
    shifts: Mapping[str, float],
) -> pd.DataFrame:
    """A row for each consensus feature, by id. `annotations` and `flags` have the same rows."""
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
    described = _position(Numbering(studies), members, methods, shifts)
    table = pd.concat(
        [
            described[["mz", "rt"]],
            _confidence(studies, members, rows).rename("confidence"),
            id_columns.notna().sum(axis=1).rename("n_studies"),
            id_columns,
            annotations,
            described[_WHERE_GIVEN].dropna(axis=1, how="all"),
            flags,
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
            earlier = as_number(study.var["confidence"]).set_axis(rows[name])
            confidence = np.fmin(confidence, earlier.reindex(confidence.index))
    return confidence


# Consensus features that deserve a look before they go into statistics.

# A feature is "as high" in the blanks unless the samples' mean is at least this many times theirs.
MIN_SAMPLE_TO_BLANK = 2.0
# A peak is this close to its expected place, in robust standard deviations of the matched pairs.
_NEARBY_SCALES = 4.0
# However good the alignment, the parts of a split peak lie up to this share of the run apart.
_PEAK_WIDTH = 0.01


def flag_features(
    studies: Mapping[str, AnnData],
    parts: Sequence[OriginalStudy],
    fitted: Sequence[FittedPair],
    members: pd.DataFrame,
) -> pd.DataFrame:
    """For each consensus row, the flags, and the other rows or the studies that they concern."""
    ids, rows = members.groupby("row")["consensus_id"].first(), rows_by_study(members)
    split = _split_peaks(Numbering(studies), fitted, members["row"].to_numpy()).tolist()
    for name, study in studies.items():
        if merged_from(study) and "split_peak_with" in study.var:
            row_of = dict(zip(study.var_names, rows[name].tolist(), strict=True))
            for feature, others in as_text(study.var["split_peak_with"]).dropna().items():
                split += [[row_of[feature], row_of[o]] for o in others.split(" | ") if o in row_of]
    split_with = joined_by_row((row for row, _ in split), ids.iloc[[o for _, o in split]], len(ids))

    high = [
        (row, part.name)
        for part in sorted(parts, key=lambda part: part.name)
        for row in rows[part.input_name][part.columns[_high_in_blanks(part)]]
    ]
    blanks_of = joined_by_row((row for row, _ in high), (name for _, name in high), len(ids))
    return pd.DataFrame(
        {
            "split_peak": split_with.notna(),
            "split_peak_with": split_with,
            "high_in_blanks": blanks_of.notna(),
            "high_in_blanks_of": blanks_of,
        }
    )


def _split_peaks(
    numbering: Numbering, fitted: Sequence[FittedPair], row: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Pairs of consensus rows that are one peak in one study and two in another."""
    found = [np.empty((0, 2), dtype=np.intp)]
    for pair in fitted:
        a, b, near = pair.study_a, pair.study_b, _nearby(pair)
        # From here on a feature goes by its consensus row, which no other of its study has.
        in_a, in_b = row[numbering.of(a, near["id_a"])], row[numbering.of(b, near["id_b"])]
        in_both = np.intersect1d(row[numbering.span(a)], row[numbering.span(b)], assume_unique=True)
        for whole, part in ((in_a, in_b), (in_b, in_a)):
            # A peak with a partner of its own is no part of another.
            is_free = (part == whole) | ~np.isin(part, in_both)
            whole, part = whole[is_free], part[is_free]
            # Any other goes with the nearest, unless a further one is free to be its partner.
            nearest = np.unique(part, return_index=True)[1]
            is_open = ~np.isin(whole, in_both)
            n_open = np.bincount(part, is_open)[part]
            belongs = nearest[n_open[nearest] == is_open[nearest]]
            whole, part = whole[belongs], part[belongs]
            is_split = (np.bincount(whole)[whole] > 1) & (part != whole)
            found.append(np.column_stack([whole[is_split], part[is_split]]))
    both_ways = np.concatenate(found)
    return np.unique(np.concatenate([both_ways, both_ways[:, ::-1]]), axis=0)


def _nearby(pair: FittedPair) -> pd.DataFrame:
    """The candidates that lie where a match would, in m/z and in retention time; nearest first."""
    table, calibration = pair.candidates, pair.fit.mz_calibration
    drift = pair.fit.rt_drift
    if not (calibration and drift):
        return table.iloc[:0]
    mz_scale = np.interp(table["mz_a"], calibration.mz_a, calibration.scale)
    rt_scale = np.interp(table["rt_a"], drift.rt_a, drift.scale)
    rt_window = np.maximum(_NEARBY_SCALES * rt_scale, _PEAK_WIDTH * np.ptp(drift.rt_b))
    is_near = (table["mz_residual_ppm"].abs() <= _NEARBY_SCALES * mz_scale) & (
        table["rt_residual"].abs() <= rt_window
    )
    distance = np.hypot(table["mz_residual_ppm"] / mz_scale, table["rt_residual"] / rt_scale)
    near = table.assign(distance=distance)[is_near | table["accepted"]]
    return near.sort_values(["distance", "id_a", "id_b"])[["id_a", "id_b"]]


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
