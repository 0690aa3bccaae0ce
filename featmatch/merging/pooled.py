"""The merged study: every sample of every study over the consensus features."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.chemistry.libraries import unfitted_ions
from featmatch.chemistry.spectra import Spectra, spectra_of, stack_spectra, with_spectra
from featmatch.merging.harmonising import StudyValues, harmonise
from featmatch.merging.members import rows_by_study
from featmatch.merging.originals import OriginalStudy, original_studies, split_by_method
from featmatch.model.columns import plain
from featmatch.model.errors import InputError
from featmatch.model.records import Consensus, mark_as_merged
from featmatch.model.run import RunRecord, settings_to_json
from featmatch.model.settings import MergeSettings

MAX_CELLS = 1_000_000_000
# A block of this many values is copied while it is in the processor's cache.
_CELLS_PER_BLOCK, _FEWEST_ROWS_PER_BLOCK = 100_000, 8

Columns = Mapping[str, NDArray[np.intp]]
"""By input, each feature's column in the merged table, or -1 where the join dropped it."""


def require_size(n_samples: int, n_features: int) -> None:
    if n_samples * n_features > MAX_CELLS:
        raise InputError(
            f"The merged table would have {n_samples:,} samples x {n_features:,} features or more, "
            f"and the limit is {MAX_CELLS:,} values. Keep fewer features with --min-studies."
        )


@dataclass(frozen=True)
class MergedValues:
    """The merged table's values as read, which stay in the inputs until they are asked for."""

    originals: Sequence[OriginalStudy]
    columns: Columns
    shape: tuple[int, int]

    def blocks(self) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        """A few rows at a time, with NaN for the features that their study lacks."""
        step = max(_FEWEST_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // (self.shape[1] + 1))
        first = 0
        for original in self.originals:
            values, n_own = original.shared_values(), len(original.columns)
            # Gathering is faster than scattering. What the study lacks comes from a spare column
            # of NaN, and the spare place in `origin` takes the features of column -1.
            origin = np.full(self.shape[1] + 1, n_own)
            origin[self.columns[original.input_name][original.columns]] = np.arange(n_own)
            padded = np.full((min(step, len(values)), n_own + 1), np.nan)
            for start in range(0, len(values), step):
                size = min(step, len(values) - start)
                padded[:size, :-1] = values[start : start + size]
                block = padded[:size].take(origin[:-1], axis=1, mode="clip")
                yield slice(first, first + size), block
                first += size

    def whole(self) -> NDArray[np.float64]:
        values = np.empty(self.shape)
        for rows, block in self.blocks():
            values[rows] = block
        return values


def merged_study(
    studies: Mapping[str, AnnData], consensus: Consensus, record: RunRecord, settings: MergeSettings
) -> AnnData:
    """All samples x the consensus features that `settings` keeps, marked as a merged study."""
    merged, values = merged_parts(studies, consensus, record, settings)
    merged.X = values.whole()
    return merged


def merged_parts(
    studies: Mapping[str, AnnData], consensus: Consensus, record: RunRecord, settings: MergeSettings
) -> tuple[AnnData, MergedValues]:
    """The merged study without `X`, which would double its size, and what belongs there."""
    originals = original_studies(studies, record)
    fewest = settings.fewest_studies(len(originals))
    kept = (consensus.features["n_studies"] >= fewest).to_numpy()
    kept = kept & ~consensus.features.index.isin(unfitted_ions(studies, consensus.members))
    shape = len(consensus.samples), int(kept.sum())
    require_size(*shape)
    column_of_row = np.where(kept, np.cumsum(kept) - 1, -1)
    columns = {name: column_of_row[rows] for name, rows in rows_by_study(consensus.members).items()}

    parts = split_by_method(originals, consensus.members)
    measured = np.zeros(shape, dtype=bool)
    ends = np.cumsum([len(original.rows) for original in originals])
    spans = {o.name: slice(end - len(o.rows), end) for o, end in zip(originals, ends, strict=True)}
    for part in parts:
        has = np.isin(np.arange(shape[1]), columns[part.input_name][part.columns])
        for row in compress(measured[spans[part.name]], part.measured):
            row |= has

    facts = {
        "format_version": record.format_version,
        "scale_study": record.scale_study,
        "min_studies": fewest,
        **({"protect": settings.protect} if settings.protect else {}),
    }
    given = json.dumps(settings_to_json(record.settings))
    merged = AnnData(
        obs=_storable(consensus.samples),
        var=_storable(consensus.features[kept]),
        layers={"measured": measured},
        uns={"featmatch": {"merging": facts, "settings": given}},
    )
    mark_as_merged(merged, [original.name for original in originals])
    if (spectra := best_spectra(studies, consensus.members)) is not None:
        with_spectra(merged, spectra.take(np.flatnonzero(kept)))
    own_values = _study_values(parts, columns, record)
    harmonise(merged, own_values, steps=settings.correct, protect=settings.protect)
    return merged, MergedValues(originals, columns, shape)


def _study_values(
    parts: Sequence[OriginalStudy], columns: Columns, record: RunRecord
) -> Iterator[StudyValues]:
    remove_dilution = {s.name: s.preprocess_settings.remove_dilution for s in record.studies}
    for part in parts:
        if part.measured.any() and len(part.columns):
            yield StudyValues(
                part.name,
                part.shared_values(),
                columns[part.input_name][part.columns],
                part.scale,
                part.zeros,
                remove_dilution[part.input_name],
                part.method,
                part.measured,
            )


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """The table as an .h5ad file can hold it: text as categories, and no "/" in a header."""
    columns: dict[str, pd.Series | pd.Categorical] = {}
    for header, column in plain(table).items():
        name = str(header).replace("/", "_")
        while name in columns or name in ("", ".", "_index"):
            name += "_"
        if column.dtype.kind in "biuf":
            columns[name] = column
        else:
            codes, categories = pd.factorize(column.to_numpy(dtype=object))
            columns[name] = pd.Categorical.from_codes(codes, pd.Index(categories, dtype=object))
    return pd.DataFrame(columns, index=table.index).set_axis(
        pd.Index(list(table.index), dtype=object)
    )


# Choose one MS/MS spectrum for each consensus feature from those of its members.

_NOISE = 0.01
"""A peak below this part of its spectrum's highest does not count towards its quality."""


def best_members(studies: Mapping[str, AnnData], members: pd.DataFrame) -> pd.DataFrame:
    """For each row that has a spectrum, the member with the best, and its `position` in its study.

    The best has the most peaks above the noise, since intensities do not compare between
    instruments. A library's spectrum is that of a standard, so it serves only as a last resort.
    """
    offers = [members[:0].assign(position=0, quality=0.0, from_samples=False)]
    for name, own in members.groupby("study"):
        if spectra := spectra_of(studies[name]):
            position = studies[name].var_names.get_indexer(own["id"])
            quality, from_samples = _quality(spectra)[position], studies[name].n_obs > 0
            offers.append(own.assign(position=position, quality=quality, from_samples=from_samples))
    ranked = pd.concat(offers).sort_values(["from_samples", "quality"], ascending=False)
    return ranked[ranked["quality"] > 0].drop_duplicates("row").sort_values("row")


def best_spectra(studies: Mapping[str, AnnData], members: pd.DataFrame) -> Spectra | None:
    """The spectra of the consensus features, or None if no study has any."""
    best = best_members(studies, members)
    parts, rows = [], []
    for name, own in best.groupby("study"):
        spectra = spectra_of(studies[name])
        parts.append(spectra and spectra.take(own["position"]))
        rows += own["row"].tolist()
    stacked = stack_spectra(parts, best.groupby("study").size().tolist())
    return stacked and stacked.take(pd.Index(rows).get_indexer(range(members["row"].max() + 1)))


def _quality(spectra: Spectra) -> np.ndarray:
    owners, highest = spectra.owners, np.zeros(len(spectra))
    np.maximum.at(highest, owners, spectra.intensity)
    return np.bincount(owners, spectra.intensity >= _NOISE * highest[owners], len(spectra))
