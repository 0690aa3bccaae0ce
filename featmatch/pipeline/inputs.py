"""Read the studies with their spectra, sample sheets and annotations, and check them as a set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.chemistry.adducts import adduct_polarity
from featmatch.chemistry.libraries import with_library_ions
from featmatch.matching.side import check_size
from featmatch.merging.annotations import ANNOTATION_COLUMNS, with_annotations
from featmatch.merging.features import merge_columns
from featmatch.merging.originals import split_input
from featmatch.model.effects import brought_effects
from featmatch.model.errors import InputError
from featmatch.model.progress import Progress
from featmatch.model.records import merged_from
from featmatch.model.study import features_by_method, reading_facts
from featmatch.pipeline.options import Input, Job
from featmatch.pipeline.sources import is_file, label_of, unused_name
from featmatch.readers import (
    MERGED_FORMAT,
    read,
    read_annotations,
    require_sample_types,
)
from featmatch.readers.sheets import with_sample_metadata, with_sample_sheets
from featmatch.readers.spectra import attach_spectra
from featmatch.readers.vocabulary.sample_names import loosely, polarity_in


class Inputs(NamedTuple):
    job: Job
    """With what only the files could tell: the studies' final names, and the columns to carry."""
    studies: dict[str, AnnData]
    warnings: list[str]


def read_inputs(job: Job, progress: Progress) -> Inputs:
    _refuse_repeated_files(job.inputs)
    studies: dict[str, AnnData] = {}
    warnings: list[str] = []
    for given in job.inputs:
        progress("Reading", len(studies), len(job.inputs))
        studies[given.name] = _read_study(given)
        warnings += _losses(given, studies[given.name])

    if len(studies) > 2 and not job.settings.mz_shift:
        _refuse_methods_as_studies(studies)
    renamed = _new_names(studies)
    job = _renamed(job, renamed)
    studies = {renamed.get(name, name): study for name, study in studies.items()}
    warnings += [
        f"The merged input already holds a study named {old}, so the input of that name is "
        f"called {new}. If they are the same study, its samples now count twice."
        for old, new in renamed.items()
    ]

    studies = _with_sheets(job.inputs, studies)
    for given in job.inputs:
        require_sample_types(studies[given.name])
        if given.annotations is not None:
            studies[given.name], unused = _annotated(given, studies[given.name])
            warnings += unused
    if not job.settings.mz_shift:  # which says itself how neutral masses become ions
        studies = with_library_ions(studies)
    carry = _carried_columns(studies, job.settings.carry)
    return Inputs(replace(job, settings=replace(job.settings, carry=carry)), studies, warnings)


def _read_study(given: Input) -> AnnData:
    if given.earlier:
        study = _sharing_values(given.source)
    else:
        study = read(given.source, **asdict(given.read_options))
        if study.n_vars == 0:
            raise InputError(f"{given.label}: there are no features.")
        check_size(given.name, study.n_vars)
        _require_intact(given, study)
    if given.spectra:
        attach_spectra(study, given.spectra)
    if given.polarity:
        study.var["polarity"] = _polarities(given, study.var)
    return study


def _sharing_values(study: AnnData) -> AnnData:
    """A copy whose tables can be changed, without the memory for a second matrix."""
    parts = {"layers": dict(study.layers), "varm": dict(study.varm), "uns": dict(study.uns)}
    return AnnData(study.X, study.obs.copy(), study.var.copy(), **parts)


def _polarities(given: Input, var: pd.DataFrame) -> pd.Series:
    """Each feature's polarity as its table states it, or else as the user does."""
    table = var.reindex(columns=["polarity", "adduct"]).astype(object)
    stated = table["polarity"].where(
        table["polarity"].notna(), table["adduct"].map(adduct_polarity)
    )
    if stated.notna().any() and not (stated == given.polarity).any():
        raise InputError(
            f"--polarity says that {given.name} is {given.polarity}, but its polarities or adducts "
            f"say {stated.dropna().iloc[0]}. Write STUDY={given.polarity} for another study."
        )
    # In a study of several LC methods, one that states a polarity keeps it throughout.
    polarity = pd.Series(given.polarity, var.index, dtype=object)
    for positions in features_by_method(var).values():
        if len(modes := stated.iloc[positions].dropna().unique()) == 1:
            polarity.iloc[positions] = modes[0]
    return stated.where(stated.notna(), polarity)


def _with_sheets(inputs: Sequence[Input], studies: dict[str, AnnData]) -> dict[str, AnnData]:
    """A sheet that is given for several studies need not cover them all. Later sheets win."""
    studies = dict(studies)
    for turn in range(max(len(given.sample_sheets) for given in inputs)):
        takers: dict[object, list[Input]] = {}
        for given in inputs:
            for sheet in given.sample_sheets[turn : turn + 1]:
                takers.setdefault(sheet if is_file(sheet) else id(sheet), []).append(given)
        for first, *others in takers.values():
            sheet, name = first.sample_sheets[turn], first.name
            if others:
                sharing = {given.name: studies[given.name] for given in (first, *others)}
                studies |= with_sample_sheets(sharing, sheet)
            else:
                studies[name] = with_sample_metadata(studies[name], sheet, name=name)
    return studies


def _refuse_repeated_files(inputs: Sequence[Input]) -> None:
    seen: dict[object, Input] = {}
    for given in inputs:
        if not is_file(given.source):
            continue
        try:
            status = Path(given.source).expanduser().stat()
        except (OSError, ValueError):  # the reader says what is wrong with it
            continue
        # Two sheets of a workbook, or two sets of a table's samples, are two studies.
        key = status.st_dev, status.st_ino, repr(given.read_options)
        if (first := seen.setdefault(key, given)) is not given:
            raise InputError(
                f"{first.source} and {given.source} are the same file, given twice. "
                "Name each study once."
            )


def _refuse_methods_as_studies(studies: Mapping[str, AnnData]) -> None:
    """Tables of the same samples in opposite polarities are one study, and must not be matched."""
    samples: dict[str | None, dict[str, set[tuple[str, ...]]]] = {"positive": {}, "negative": {}}
    for name, study in studies.items():
        stated = study.var.get("polarity", pd.Series()).dropna().unique()
        polarity = stated[0] if len(stated) == 1 else polarity_in(name)
        real = study.obs_names[study.obs["sample_type"] == "sample"]
        samples.setdefault(polarity, {})[name] = {loosely(sample) for sample in real}
    for (a, in_a), (b, in_b) in product(samples["positive"].items(), samples["negative"].items()):
        if len(in_a & in_b) > max(len(in_a), len(in_b)) / 2:
            raise InputError(
                f"{a} and {b} have the same samples in opposite polarities, so they seem to be LC "
                "methods of one study. Put each study's tables in a folder of its own, and give "
                "the folders: featmatch match first/ second/."
            )


def _renamed(job: Job, names: Mapping[str, str]) -> Job:
    reference = job.settings.reference
    settings = replace(
        job.settings,
        reference=reference and names.get(reference, reference),
        mz_shift={names.get(name, name): shift for name, shift in job.settings.mz_shift.items()},
    )
    inputs = tuple(replace(given, name=names.get(given.name, given.name)) for given in job.inputs)
    return replace(job, inputs=inputs, settings=settings)


def _annotated(given: Input, study: AnnData) -> tuple[AnnData, list[str]]:
    """The study with its table of annotations, and a warning if some rows fit no feature."""
    table, label = read_annotations(given.annotations), label_of(given.annotations, "annotations")
    unknown = table.index.difference(study.var_names, sort=False)
    if len(unknown) == len(table) > 0:
        raise InputError(
            f"{label}: none of its ids, such as {unknown[0]!r}, is a feature of {given.name}, "
            f"whose ids look like {study.var_names[0]!r}. Check the study and the id column."
        )
    warnings = [
        f"{label}: {len(unknown):,} of {len(table):,} ids, such as {example!r}, are not "
        f"features of {given.name}, and were not used."
        for example in unknown[:1]
    ]
    return with_annotations(study, given.name, table), warnings


# What changes when an input is an earlier merged table: checks, names and carried columns.


def _require_intact(given: Input, study: AnnData) -> None:
    """Refuse a merged input that was edited so that merging it again would lose values."""
    if merged_from(study) and (fault := next(_faults(given.name, study), None)):
        raise InputError(
            f"{given.label} was changed after merging: {fault}. Give the merged file as "
            "featmatch wrote it, and impute only after the last batch is added."
        )


def _faults(name: str, study: AnnData) -> Iterator[str]:
    originals = split_input(name, study)
    owned = np.concatenate([original.rows for original in originals])
    for sample in study.obs_names.delete(owned):
        yield f"sample {sample!r} belongs to none of its studies"
    for original in originals:
        unmeasured = np.setdiff1d(np.arange(study.n_vars), original.columns)
        if not all(np.isnan(study.X[row, unmeasured]).all() for row in original.rows):
            yield f"it has values for features that {original.name} did not measure"
        if len(set(original.sample_names)) < len(original.rows):
            yield f"two samples of {original.name} have the same name"


def _losses(given: Input, study: AnnData) -> Iterator[str]:
    """Warnings about what a merged table has lost since it was written."""
    if not merged_from(study) and reading_facts(study).format == MERGED_FORMAT:
        yield (
            f"{given.label} has lost the columns n_studies or id_<study> of a merged table, so it "
            "counts as one study and gets new ids."
        )


def _new_names(studies: Mapping[str, AnnData]) -> dict[str, str]:
    """Another name for each input that is named like a study inside a merged input."""
    holders: dict[str, str] = {}
    for name, study in studies.items():
        for original in merged_from(study):
            if original in holders:
                raise InputError(
                    f"The merged inputs {holders[original]} and {name} both hold a study named "
                    f"{original!r}. Give each original study once; if the two differ, merge one "
                    "of them again under another name (--study-name)."
                )
            holders[original] = name
    renamed: dict[str, str] = {}
    for name in studies:
        if name in holders:
            renamed[name] = unused_name(name, [*holders, *studies, *renamed.values()])
    return renamed


def _carried_columns(studies: Mapping[str, AnnData], requested: Sequence[str]) -> tuple[str, ...]:
    """The further columns that travel with a name: those requested, and those merged before."""
    names = [*studies, *(name for study in studies.values() for name in merged_from(study))]
    reserved = {*merge_columns(names), "consensus_id", "study"}
    reserved |= {
        f"{header}_{name}"
        for study in studies.values()
        for name in merged_from(study)
        for header in brought_effects(study, name)
    }
    available = {str(column) for study in studies.values() for column in study.var} - reserved
    for column in requested:
        if column not in available and column not in ANNOTATION_COLUMNS:
            extras = ", ".join(map(repr, sorted(available - set(ANNOTATION_COLUMNS)))) or "none"
            raise InputError(
                f"--carry names {column!r}, but the columns to choose from are: {extras}."
            )
    earlier = [
        column
        for study in studies.values()
        if merged_from(study)
        for column in study.var
        if column in available
    ]
    return tuple(c for c in dict.fromkeys([*earlier, *requested]) if c not in ANNOTATION_COLUMNS)
