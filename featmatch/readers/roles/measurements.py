"""Each feature's m/z, neutral mass, retention time and CCS: from columns, ids or formulas."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from featmatch.chemistry.adducts import formula_mass, ion_mz
from featmatch.model.errors import InputError
from featmatch.model.reading import NO_COLUMN, ReadOptions
from featmatch.model.study import NUMBER_COLUMNS
from featmatch.readers.cells.numbers import holds_numbers, parse_numbers, require_numbers
from featmatch.readers.cells.table import Column, Table, looks_numeric, share, text_column
from featmatch.readers.roles.feature_columns import Roles, flag, named_column
from featmatch.readers.roles.role_values import FITS, Fit, Values
from featmatch.readers.vocabulary.coded_ids import (
    LONGEST_USUAL_RUN_IN_MINUTES,
    ROUNDED_ID,
    CodedIds,
    decode_ids,
    is_coded_id,
    times_beside_masses,
)
from featmatch.readers.vocabulary.headers import feature_role, header_words, stated_unit
from featmatch.readers.vocabulary.identifications import split_names

_NUMBER = r"\d+[.,]\d+"
_SEVERAL = re.compile(rf"({_NUMBER})(?: ?[_;|/] ?{_NUMBER}|, {_NUMBER}|:\d)+")
_TYPED_TIME = re.compile(
    r"(?:(?P<number>[\d.,]+) ?(?P<unit>min|sec|s)|(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:\.\d+)?))"
)
_LEADING_COLUMNS = 6
"""Labels that may spell out a mass stand among the first so many columns."""
_MASS_WORD = re.compile(r"\b(m ?z|mass)\b(?!.*(error|ppm|diff|delta|dev|defect|shift|width))")
_MASS_IN_TEXT = re.compile(r"(?<![\d.])[1-9]\d{1,3}[.,](\d+)")
_NEXT_ADDUCT = re.compile(r"(?<=[\]+-]) ?[_;|/,] ?(?=\[?\d?M)")

_LONGEST_RUN_IN_MINUTES = 150
_SHORTEST_RUN_IN_SECONDS, _FEATURES_THAT_SPAN_A_RUN = 30, 20
_NARROWEST_PEAK_IN_SECONDS = 0.5
_EARLIEST_START, _LATEST_START = 2, 20
"""Nothing leaves a column within 2 seconds, and something does within 20 minutes."""


def has_masses(features: pd.DataFrame) -> bool:
    return bool(features.filter(["mz", "neutral_mass"]).count().any())


def add_measurements(table: Table, features: pd.DataFrame, roles: Roles) -> None:
    for role in (role for role in NUMBER_COLUMNS if role in roles):
        column, several = _first_of_several(table, roles[role])
        features[role] = _measurements(table, column, role)
        if role == "mz" and "adduct" in features and several.any():
            adducts = features["adduct"][several].dropna()
            features.loc[adducts.index, "adduct"] = [_NEXT_ADDUCT.split(x)[0] for x in adducts]
    if "ccs" in roles:
        ccs = parse_numbers(roles["ccs"], table.notation).values
        features["ccs"] = np.where(np.isfinite(ccs) & (ccs > 0), ccs, np.nan)
    both = features.reindex(columns=["mz", "rt"]).dropna()
    if len(both) > 1 and (both["mz"] == both["rt"]).mean() > 0.9:
        features["rt"] = np.nan
        table.notes.append("The retention times are a copy of the m/z, so they are not used.")


def _first_of_several(table: Table, column: Column) -> tuple[Column, np.ndarray]:
    """A row that sums two adducts lists the m/z of both. Keep the first, and say which rows do.

    A few words with no number in them, such as "unknown", count as missing.
    """
    several = np.zeros(len(table.rows), dtype=bool)
    faults = parse_numbers(column, table.notation).faults
    if len(faults) == 0:
        return column, several
    text = table.text(column)
    first = text[faults].str.extract(f"^{_SEVERAL.pattern}$")[0].dropna()
    if len(first):
        text[first.index], several[first.index] = first, True
        table.notes.append(
            f"{len(first):,} rows list several values under {column.header!r}; took the first."
        )
    words = faults[~text[faults].str.contains(r"\d", na=True).to_numpy(dtype=bool)]
    if 0 < len(words) <= len(text) / 10:
        table.notes.append(
            f"Took words such as {text[words[0]]!r} under {column.header!r} for missing."
        )
        text[words] = np.nan
    return text_column(column.header, text), several


def _measurements(table: Table, column: Column, role: str) -> np.ndarray:
    advice = f" If this is the wrong column, name the right one with {flag(role)}."
    marks = table.notation
    if role == "rt" and all(re.fullmatch(r"\d+[.,]\d{3}", cell) for cell in column.some_cells()):
        # Times often have three decimals, and may come from a table of another notation.
        marks = replace(marks, groups_thousands=False)
    values = require_numbers(table, column, parse_numbers(column, marks), advice)
    if (values < 0).any():
        at = int((values < 0).argmax())
        raise InputError(
            f"{table.place(column, at)}: {values[at]:g} is negative. Correct it, or leave the "
            f"cell empty.{advice}"
        )
    return values if role == "rt" else np.where(values == 0, np.nan, values)


def complete_from_ids(
    table: Table, features: pd.DataFrame, roles: Roles, options: ReadOptions
) -> str | None:
    """Fill in the masses and times that ids spell out, and give the usual unit of those times."""
    has_times = "rt" in features and features["rt"].count() > 0
    if has_masses(features):
        if "id" in roles and not has_times:
            ids, masses = table.text(roles["id"]), features.filter(["mz", "neutral_mass"])
            if (times := times_beside_masses(ids, masses.max(axis=1))) is not None:
                features["rt"] = times
                table.notes.append(f"Took the retention times from the ids, such as {ids[0]!r}.")
        return None
    coded = None if options.mz_column == NO_COLUMN else _coded_ids(table, roles, options)
    if coded is None:
        return None
    known = coded.mass.where(coded.mass > 0)
    features["mz"] = known.where(~coded.is_neutral)
    if coded.is_neutral.any():
        features["neutral_mass"] = known.where(coded.is_neutral)
    if coded.name.count() and "name" not in features:
        features["name"], _ = split_names(coded.name, also_ids=False)
    if has_times:
        return None
    features["rt"] = coded.rt
    return coded.rt_unit


def _coded_ids(table: Table, roles: Roles, options: ReadOptions) -> CodedIds | None:
    """Decode the column that the user names, or else the ids, or else other labels."""
    stated = "mz" if options.mz_column else "neutral_mass" if options.neutral_mass_column else None
    if stated:
        columns = [named_column(table, stated, getattr(options, f"{stated}_column"))]
    else:
        first = table.columns[:_LEADING_COLUMNS]
        labels = [c for c in first if not (c.header and holds_numbers(c)) and c.sample is None]
        columns = list(dict.fromkeys(filter(None, [roles.get("id"), *labels])))
    for column in columns:
        ids = table.text(column)
        if coded := decode_ids(ids, column.header, table.source, stated):
            kind = "neutral masses" if coded.is_neutral.all() else "m/z values"
            example = ids[coded.mass.first_valid_index()]
            table.notes.append(f"Took the {kind} from the ids, such as {example!r}.")
            return coded
        if stated and ids.count():
            require_numbers(table, column, parse_numbers(column, table.notation))
        if share(ROUNDED_ID.fullmatch, column.some_cells()) > 0.5:
            table.notes.append(
                f"Ids such as {column.some_cells()[0]!r} hold a rounded m/z, which is not used; "
                f"--mz-column {column.header!r} matches on it."
            )
    return None


def refuse_overlooked_masses(table: Table, others: list[Column]) -> None:
    """Stop a table that ends without masses although one of the `others` looks like them.

    Without its masses a table is matched far less well.
    """
    advice = f"If the table has no masses, give --mz-column {NO_COLUMN}."
    for column in others:
        values, header = Values(table, column), column.header
        if feature_role(header) == "mz" and set(values.cells) - {"0", "0.0"}:
            cause = "a spreadsheet may have lost their decimal marks"
            raise InputError(
                f"{table.source}: the column {header!r} holds values such as {values.cells[0]}, "
                f"which are no m/z; {'they count the rows' if values.counts_rows else cause}. "
                f"Correct them, or name the right column with --mz-column. {advice}"
            )
        needed = Fit.LIKELY if _MASS_WORD.search(header_words(header)) else Fit.CERTAIN
        in_text = values.share(_may_hold_a_mass) > 0.5
        if FITS["mz"](values) >= needed or (in_text and column in table.columns[:_LEADING_COLUMNS]):
            raise InputError(
                f"{table.source}: the column {header!r} may hold m/z values or neutral masses. "
                f"Give --mz-column {header!r} or --neutral-mass-column {header!r}. {advice}"
            )


def _may_hold_a_mass(text: str) -> bool:
    """Beside a second number, one decimal is enough."""
    decimals = max(map(len, _MASS_IN_TEXT.findall(text)), default=0)
    return decimals >= (1 if is_coded_id(text) else 3) and not looks_numeric(text)


def complete_from_chemistry(
    table: Table, features: pd.DataFrame, roles: Roles, *, has_samples: bool
) -> None:
    """Compute the neutral masses of a library from its formulas, and m/z from mass and adduct."""
    # A study with samples can be matched without masses, but not on neutral ones against m/z.
    usable = not has_samples or "adduct" in features
    if usable and "formula" in features and not has_masses(features):
        masses = features["formula"].map(formula_mass, na_action="ignore").astype(float)
        # With the masses of only a few features, a study is better matched without any.
        if masses.count() > len(features) / 2:
            features["neutral_mass"] = masses
            table.notes.append(
                f"Computed the neutral mass of {masses.count():,} of {len(features):,} features "
                f"from {roles['formula'].header!r}."
            )
    if not {"neutral_mass", "adduct"} <= set(features):
        return
    mz = features.get("mz", pd.Series(np.nan, index=features.index))
    known = features.loc[mz.isna(), ["neutral_mass", "adduct"]].dropna()
    computed = pd.Series([ion_mz(*row) for row in known.to_numpy()], known.index, dtype=float)
    if (computed > 0).any():
        features["mz"] = mz.fillna(computed[computed > 0])
        table.notes.append(
            f"Computed the m/z of {(computed > 0).sum():,} of {len(features):,} features from the "
            f"neutral mass and the adduct."
        )


def with_plain_times(table: Table, column: Column) -> Column:
    """Give times typed as "2.84 min" or "2:50" as numbers, and their unit as a fact."""
    if share(_TYPED_TIME.fullmatch, column.some_cells(10)) < 1:
        return column
    text = table.text(column)
    parts = text.str.extract(f"^{_TYPED_TIME.pattern}$")
    units = set(
        parts["unit"].astype(object).mask(parts["minutes"].notna(), "min").dropna().map(stated_unit)
    )
    if len(units) > 1:
        return column
    clock = parts["minutes"].astype(float) + parts["seconds"].astype(float) / 60
    plain = parts["number"].where(clock.isna(), clock.astype(str))
    plain = plain.where(plain.notna(), text)
    return text_column(column.header, plain).with_fact("unit", units.pop())


def unstated_unit(table: Table, rt: np.ndarray, ids: pd.Series, usual: str | None) -> str:
    """Give the unit where no header states it, and note a guess.

    People convert the times of an export, so the `usual` unit of its format must fit them.
    """
    end = _end_of_run(table, rt)
    widths = _peak_widths(table)
    if usual == "seconds":
        reason = _why_minutes(rt, end, widths, ids)
        if reason:
            table.notes.append(
                f"Took the retention times for minutes, although this format has seconds, because "
                f"{reason}; --rt-unit overrides that."
            )
        return "minutes" if reason else "seconds"
    if usual == "minutes" and end <= 2 * _LONGEST_RUN_IN_MINUTES:
        return "minutes"
    if end <= LONGEST_USUAL_RUN_IN_MINUTES:
        return "minutes"
    if end <= _LONGEST_RUN_IN_MINUTES:
        if _why_minutes(rt, end, widths, ids):
            return "minutes"
        start = np.quantile(rt[rt > 0], 0.02)
        if len(widths) == 0 and len(rt) >= _FEATURES_THAT_SPAN_A_RUN and start < _LATEST_START:
            if start < _EARLIEST_START:
                table.notes.append(
                    f"Took the retention times for minutes, although they reach {end:,.0f}, "
                    f"because they start by {start:.1f}; --rt-unit overrides that."
                )
                return "minutes"
            raise InputError(
                f"{table.source}: the retention times reach {end:,.0f} and no unit is stated, so "
                f"this may be a long gradient in minutes or a short one in seconds. Give "
                f"--rt-unit minutes or --rt-unit seconds."
            )
    table.notes.append(
        f"Took the retention times for seconds, because they reach {end:,.0f} and no unit is "
        f"stated; --rt-unit overrides that."
    )
    return "seconds"


def _end_of_run(table: Table, rt: np.ndarray) -> float:
    """Give the last time, but for a few that lie at more than twice that of all the others."""
    times = np.sort(rt[~np.isnan(rt)])
    last = times[-max(2, len(times) // 50) - 1 :] if len(times) >= 10 else times[-1:]
    gaps = np.flatnonzero((last[1:] > 2 * last[:-1]) & (last[1:] > LONGEST_USUAL_RUN_IN_MINUTES))
    if len(gaps) == 0:
        return float(times[-1])
    table.notes.append(
        f"The retention time {times[-1]:g} in row {table.rows[np.nanargmax(rt)]} lies far beyond "
        f"the end of the run at {last[gaps[0]]:g}. Check it; it did not count towards the unit."
    )
    return float(last[gaps[0]])


def _peak_widths(table: Table) -> np.ndarray:
    keys = dict(zip(table.keys, table.columns, strict=True))
    start = keys.get("rtmin") or table.find("retentiontime(inseconds)?start")
    end = keys.get("rtmax") or table.find("retentiontime(inseconds)?end")
    if not (start and end):
        return np.empty(0)
    widths = parse_numbers(end, table.notation).values - parse_numbers(start, table.notation).values
    return widths[widths > 0]


def _why_minutes(rt: np.ndarray, end: float, widths: np.ndarray, ids: pd.Series) -> str | None:
    seconds = ids.str.extract(ROUNDED_ID)[0].astype(float)
    if np.mean(np.abs(seconds - 60 * rt) <= 1 + 0.6 * rt) > 0.5:
        return "the ids hold 60 times as much"
    if end > _LONGEST_RUN_IN_MINUTES:
        return None
    if len(widths):
        narrow = np.median(widths) < _NARROWEST_PEAK_IN_SECONDS
        return "the peaks would be too narrow in seconds" if narrow else None
    if end <= _SHORTEST_RUN_IN_SECONDS and len(rt) >= _FEATURES_THAT_SPAN_A_RUN:
        return f"they all stay below {_SHORTEST_RUN_IN_SECONDS}"
    return None
