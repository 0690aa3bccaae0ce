"""Make a study of a table: bring its cells into one layout, and give its columns their roles."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.model.errors import FeatmatchWarning, InputError
from featmatch.model.reading import NO_COLUMN, ReadingFacts, ReadOptions
from featmatch.model.records import mark_as_merged, studies_in_header
from featmatch.model.study import make_study
from featmatch.model.wording import quoted
from featmatch.readers.cells.numbers import LARGEST_LOG
from featmatch.readers.cells.table import Table, looks_numeric
from featmatch.readers.layout.long_table import widened
from featmatch.readers.layout.margins import read_margins
from featmatch.readers.layout.turning import features_are_columns, turn, with_features_as_header
from featmatch.readers.producers import catalogue
from featmatch.readers.producers.catalogue import Producer
from featmatch.readers.roles.feature_columns import (
    Roles,
    find_roles,
    roles_left_over,
)
from featmatch.readers.roles.features import level_column, read_features, with_extra_columns
from featmatch.readers.roles.measurements import has_masses, refuse_overlooked_masses
from featmatch.readers.roles.sample_columns import (
    Samples,
    read_samples,
    refuse_long_table,
    refuse_overlooked_samples,
    standard_facts,
    typed_facts,
    warn_of_non_samples,
)
from featmatch.readers.sheets import with_sample_sheet
from featmatch.readers.spectra import attach_cell_spectra
from featmatch.readers.vocabulary.headers import feature_role
from featmatch.readers.vocabulary.identifications import polarity_from_runs, polarity_from_word
from featmatch.readers.vocabulary.sample_names import with_controls_numbered


def arrange(table: Table, options: ReadOptions) -> tuple[Table, Producer]:
    """Recognise the producer, and give the table with one feature in each row."""
    if not table.columns:
        raise InputError(f"{table.source}: the table is empty. Export it again.")
    if len(table.columns) == 1 and len(re.findall("[,;\t]", table.columns[0].header)) > 1:
        raise InputError(
            f"{table.source}: each row is one cell, as when a spreadsheet saves a file that it "
            f"opened with the wrong delimiter. Give the original file, or split the text into "
            f"columns."
        )
    if table.keys[0] == "samplemetadata":
        raise InputError(f"{table.source}: this table describes samples. Give the dataMatrix.")
    producer = catalogue.recognise([x for c in table.columns for x in (*c.above, c.header)])
    named = {options.id_column, options.mz_column, options.rt_column, options.neutral_mass_column}
    is_list = options.sample_columns == (NO_COLUMN,)
    if not (producer.own_export or is_list) and options.orientation == "auto":
        wide = widened(table)
        if wide is not table:
            return wide, producer
    if producer is catalogue.UNKNOWN and options.orientation != "features-in-rows":
        table = with_features_as_header(table)
    if options.orientation == "features-in-columns" or (
        options.orientation == "auto"
        and producer is catalogue.UNKNOWN
        and features_are_columns(table, named)
    ):
        table = turn(table)
        producer = catalogue.recognise([column.header for column in table.columns])
    elif not producer.own_export:
        table = read_margins(table, hand_made=producer is catalogue.UNKNOWN)
    return table, producer


def table_to_study(
    table: Table,
    producer: Producer,
    options: ReadOptions,
    *,
    path: str = "",
    sample_sheet: Table | None = None,
    companions: Sequence[Path] = (),
) -> AnnData:
    own = producer.own_export
    if len(table.rows) == 0 and not own:
        raise InputError(
            f"{table.source}: there are no features below the header "
            f"({table.listed_headers()}). Export the feature table again."
        )
    if producer.prepare:
        table = producer.prepare(table)
    roles = find_roles(table, producer, options)
    _refuse_missing_header(table, roles)
    samples, values, ruled_out = read_samples(table, roles, producer, options.sample_columns)
    taken = {*roles.values(), *samples}
    others = [column for column in table.columns if column not in taken]
    if producer is catalogue.UNKNOWN and options.sample_columns is None:
        roles |= roles_left_over(table, roles, others)
        others = [column for column in others if column not in roles.values()]
    features, rt_unit = read_features(table, roles, producer, options, has_samples=bool(samples))
    left_out = {c: c.header for c in others if c.sample or producer.is_per_sample(c.header)}
    spectra = table.find(producer.spectra) if producer.spectra else None
    extra = [column for column in others if column not in left_out and column is not spectra]
    if not has_masses(features) and not own and options.mz_column != NO_COLUMN:
        # Masses in a small table can pass for its first sample.
        ids = [roles["id"]] if "id" in roles else []
        refuse_overlooked_masses(table, [*ids, *extra, *list(samples)[:2]])
    if len(samples) < 2 and not own and options.sample_columns is None:
        if not samples:
            refuse_overlooked_samples(table, roles, producer, others)
        refuse_long_table(table, roles, others)
    if not (samples or own or has_masses(features)):
        raise InputError(
            f"{table.source}: found neither m/z values nor samples in the columns "
            f"{table.listed_headers()}. If this is a feature table, name them with --mz-column "
            f"and --sample-columns."
        )
    warn_of_non_samples(
        table, {c.header: ruled_out[c.header] for c in others if c.header in ruled_out}
    )
    var = with_extra_columns(features, table, extra, own=own)
    obs = _sample_facts(table, samples)
    if sample_sheet is not None and len(obs):
        obs = with_sample_sheet(obs, sample_sheet)
        table.notes.extend(sample_sheet.notes)
    level = None if samples else level_column(var)
    if not own:
        _add_polarity_of_runs(table, var, obs, values)
        _note_columns(table, var.drop(columns=features.columns), list(left_out.values()), level)
        _note_negative_values(table, values)
    types_lost = own and len(obs) > 0 and not obs["sample_type"].count()
    if types_lost:
        table.notes.append(
            "Its table of samples (*_samples.csv) is not beside it, so the samples' metadata are "
            "missing, and blanks and QCs are known only where their names tell."
        )
        warnings.warn(f"{table.source}: {table.notes[-1]}", FeatmatchWarning, stacklevel=2)
    facts = ReadingFacts(
        format=_layout_name(table) if producer is catalogue.UNKNOWN else producer.name,
        path=path,
        orientation="features-in-columns" if table.turned else "features-in-rows",
        columns={role: column.header for role, column in roles.items()},
        rt_unit=rt_unit or "none",
        left_out=tuple(left_out.values()),
        notes=tuple(table.notes),
        companions=tuple(map(str, companions)),
        level_column=level,
        sample_types_lost=types_lost,
    )
    study = make_study(
        values, var, obs, source=table.source, reading=facts.for_uns(), allow_empty=own
    )
    if producer.signature == catalogue.MERGED.signature:
        mark_as_merged(study, studies_in_header(list(var.columns)))
    if spectra is not None:
        attach_cell_spectra(study, table.text(spectra))
    return study


def _layout_name(table: Table) -> str:
    if table.turned and table.keys[1:3] == ["mz", "rt"]:
        return "GromovMatcher input"
    labelled = [bool({"class", "Label"} & set(column.facts)) for column in table.columns]
    return "MetaboAnalyst layout" if any(labelled) and all(labelled[1:]) else catalogue.UNKNOWN.name


def _note_columns(
    table: Table, extra: pd.DataFrame, left_out: list[str], level: str | None
) -> None:
    """Say which numbers of the file are not in `X`."""
    if level:
        table.notes.append(f"There are no samples; {level!r} gives each feature's intensity.")
    if numeric := [name for name in extra.select_dtypes("number") if name != level]:
        table.notes.append(
            f"Numeric columns taken for properties of the features, not for samples: "
            f"{quoted(numeric)}."
        )
    if left_out:
        table.notes.append(f"Other columns of single samples, left out: {quoted(left_out, 3)}.")


def _note_negative_values(table: Table, values: np.ndarray) -> None:
    """Logs and standardised values may be negative as a matter of course; intensities not."""
    lowest, highest = (f.reduce(values, None, initial=0) for f in (np.fmin, np.fmax))
    if lowest < 0 and highest > LARGEST_LOG:
        table.notes.append(
            f"{np.count_nonzero(values < 0):,} intensities are negative, as after subtracting a "
            f"blank. They are kept as read, and count as not detected."
        )


def _refuse_missing_header(table: Table, roles: Roles) -> None:
    headers = [column.header for column in table.columns]
    # Beside a column of names, samples may be called 0.5 and 1.5, but not 0.5853.
    least = 3 if "name" in roles else 1
    fractions = any(re.fullmatch(rf"-?\d+[.,]\d{{{least},}}", header) for header in headers[1:3])
    known = any(map(feature_role, headers)) or table.find("sample|")
    if fractions and not known and sum(map(looks_numeric, headers)) > len(headers) / 2:
        raise InputError(
            f"{table.source}: the first row holds numbers ({table.listed_headers()}), not the "
            f"names of the columns. Add a header such as id, mz, rt, then the samples."
        )


def _sample_facts(table: Table, samples: Samples) -> pd.DataFrame:
    names = pd.Index(with_controls_numbered(list(samples.values())), dtype=object)
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        first, second = [table.columns.index(c) + 1 for c in samples if samples[c] == name][:2]
        raise InputError(
            f"{table.source}, {'rows' if table.turned else 'columns'} {first} and {second}: "
            f"duplicate sample name {name!r}. Rename or remove one."
        )
    text = pd.DataFrame([dict(column.facts) for column in samples], index=names, dtype=object)
    return standard_facts(typed_facts(text, table.notation))


def _add_polarity_of_runs(
    table: Table, features: pd.DataFrame, obs: pd.DataFrame, values: np.ndarray
) -> None:
    polarity = features.get("polarity", pd.Series(None, index=features.index, dtype=object))
    runs = [polarity_from_word(word) for word in obs.get("polarity", obs.index)]
    if (of_runs := polarity_from_runs(values, runs)) is not None:
        features["polarity"] = polarity = polarity.where(polarity.notna(), of_runs)
    if polarity.nunique() == 2:
        unknown = int(polarity.isna().sum())
        table.notes.append(
            "The table mixes polarities; features are never matched across them."
            + (f" That of {unknown:,} features is unknown." if unknown else "")
        )
