"""Sample sheets: which row describes which sample, and what it says.

Each study gets only the rows that are its own. Cells become numbers where a whole column is such,
and otherwise stay as typed.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
from anndata import AnnData

from featmatch.model.columns import as_text
from featmatch.model.errors import InputError
from featmatch.model.records import merged_from
from featmatch.model.study import reading_facts
from featmatch.model.wording import quoted
from featmatch.readers.cells.table import Notation, Table, header_key, looks_numeric
from featmatch.readers.roles.sample_columns import standard_facts, typed_facts
from featmatch.readers.small_tables import TableSource, as_text_frame, open_side_table
from featmatch.readers.vocabulary.headers import RAW_FILE_SUFFIX, file_name, header_words

# What R, pandas, Excel and databases write for an empty cell. "None" and "-" are answers.
_EMPTY = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL")
_SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NV", "#WERT!")
_EMPTY_AMONG_NUMBERS = re.compile(r"-{1,3}|\.|\?|[Nn]\.?[Aa]\.?")
_FULL_WIDTH = re.compile("[\uff0b-\uff19]+")
# No program writes a number so, but wells and clones have such names.
_CODE = re.compile(r"[0-9]+E[0-9]+", re.I)

# Any study may have samples of such names, so that they do not show whose sheet it is.
_COMMON_NAME = re.compile(r"(s|sample)?[\W_]?[0-9]{1,3}", re.I)
_NO_NAMES = pd.Series(dtype=object)


# Headers that declare a column to hold the samples' names, the surest first.
_NAME_HEADERS = ("samples?", "sample(name|id|metadata|no|number)|(raw)?file(name)?")
_SMALL_NUMBER = 999
_HEADERS_OF_OTHER_NUMBERS = re.compile(
    r"order$|^(run|inj|injection|row|index)( (no|nr|number))?$"
    r"|\b(position|vial|rank|batch|plate|age|day|week|visit|time|dose|group|class|replicate)$"
)
"""The words of headers under which small numbers mean something other than a sample's name."""


@dataclass(frozen=True)
class Sample:
    id: str
    """Its name in `obs`, which in a merged study has the study in front."""
    name: str
    study: str | None
    """The `_study_key` of its study. None where the sheet's column `study` plays no part."""
    method: str | None = None
    """Set where the name is that of its injection in one LC method."""

    @cached_property
    def loose_id(self) -> str:
        return _loosely(self.id)

    @cached_property
    def loose_name(self) -> str:
        return _loosely(self.name)


@dataclass(frozen=True, eq=False)
class SheetColumn:
    header: str
    cells: pd.Series
    """Text, by the row's number in the file."""

    @cached_property
    def rank(self) -> int:
        """The place of its header in `_NAME_HEADERS`; one beyond them for any other header."""
        fits = [bool(re.fullmatch(name, header_key(self.header))) for name in _NAME_HEADERS]
        return [*fits, True].index(True)

    @property
    def is_declared(self) -> bool:
        return self.rank < len(_NAME_HEADERS)

    @cached_property
    def counts_rows(self) -> bool:
        cells = self.cells.tolist()
        return any(cells == [str(n + start) for n in range(len(cells))] for start in (0, 1))

    @property
    def is_row_numbers(self) -> bool:
        """R and pandas write them with no header, which pandas then reads as "Unnamed: 0"."""
        return self.header in ("", "Unnamed: 0") and self.counts_rows

    @cached_property
    def rows_by_name(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, cell in self.cells.dropna().items():
            rows.setdefault(_loosely(cell), []).append(row)
        return rows

    @cached_property
    def cell_by_row(self) -> dict[int, str]:
        return self.cells.dropna().to_dict()


@dataclass(frozen=True)
class Links:
    """The samples that one column names, each as its id and a row."""

    column: SheetColumn
    pairs: tuple[tuple[str, int], ...]
    methods: dict[int, str]
    """The LC method of each row that names an injection, not a specimen."""

    @cached_property
    def n_samples(self) -> int:
        return len({sample for sample, _ in self.pairs})

    @cached_property
    def is_by_small_numbers(self) -> bool:
        """Row numbers, run orders and ages are such numbers too, and fit by coincidence."""
        largest = max(_SMALL_NUMBER, len(self.column.cells))
        cells = (_loosely(self.column.cell_by_row[row]) for _, row in self.pairs)
        return all(re.fullmatch("[0-9]{1,9}", cell) and int(cell) <= largest for cell in cells)


class Sheet:
    """A sheet's text, indexed once for all the studies that it may describe."""

    def __init__(self, text: pd.DataFrame, source: str) -> None:
        self.source = source
        self.columns = [SheetColumn(str(header), cells) for header, cells in text.items()]
        self.study_column = next((c for c in self.columns if header_key(c.header) == "study"), None)
        cells = self.study_column.cell_by_row if self.study_column else {}
        self._study_of_row = {row: _study_key(cell) for row, cell in cells.items()}
        self.studies = list(dict.fromkeys(cells.values()))

    def link(self, samples: Sequence[Sample]) -> Links | None:
        """Pair the samples with rows by the one column that names them, if there is one."""
        fits = [self.link_by(c, samples) for c in self.columns if c is not self.study_column]
        n_samples = len({sample.id for sample in samples})
        fits = [fit for fit in fits if fit.pairs and not self._is_coincidence(fit, n_samples)]
        if not fits:
            return None
        # A column that names few samples, such as a twin's, is no rival of one that names most.
        most = max((fit.n_samples for fit in fits if not fit.is_by_small_numbers), default=0)
        fits = [fit for fit in fits if 2 * fit.n_samples > most]
        best = min(fits, key=lambda fit: (fit.column.rank, -fit.n_samples, len(fit.pairs)))
        for rival in fits:
            if rival.column.rank == best.column.rank:
                self._require_agreement(best, rival)
        if best.is_by_small_numbers and _HEADERS_OF_OTHER_NUMBERS.search(
            header_words(best.column.header)
        ):
            raise InputError(
                f"{self.source}: only the column {best.column.header!r} fits the samples, which "
                "are numbered, and it may do so by coincidence. Add a column 'sample' with "
                "their names, or rename this one if it holds them."
            )
        self._require_header(best, samples)
        wider = [
            fit for fit in fits if not fit.is_by_small_numbers and set(fit.pairs) >= set(best.pairs)
        ]
        return max([best, *wider], key=lambda fit: fit.n_samples)

    def link_by(self, column: SheetColumn, samples: Sequence[Sample]) -> Links:
        """Names count as written, or else loosely where no other sample could be meant."""
        spellings = {(sample.study, sample.name, sample.loose_name) for sample in samples}
        look_alikes = Counter((study, loose) for study, _, loose in spellings)
        named = column.rows_by_name
        pairs: list[tuple[str, int]] = []
        methods: dict[int, str] = {}
        for sample in samples:
            rows = named.get(sample.loose_id) or named.get(sample.loose_name, [])
            rows = [row for row in rows if self._may_describe(row, sample)]
            exact = [row for row in rows if column.cell_by_row[row] in (sample.id, sample.name)]
            is_alone = look_alikes[sample.study, sample.loose_name] == 1
            rows = exact or (rows if is_alone else [])
            pairs += [(sample.id, row) for row in rows]
            methods |= dict.fromkeys(rows, sample.method) if sample.method else {}
        return Links(column, tuple(dict.fromkeys(pairs)), methods)

    def _may_describe(self, row: int, sample: Sample) -> bool:
        return sample.study is None or self._study_of_row.get(row, sample.study) == sample.study

    def _is_coincidence(self, fit: Links, n_samples: int) -> bool:
        column = fit.column
        if column.is_declared or not fit.is_by_small_numbers:
            return False
        is_id = header_key(column.header) in ("id", "name") and not column.counts_rows
        if not is_id and any(other.is_declared for other in self.columns):
            return True
        if column.is_row_numbers:
            return True
        return not is_id and 2 * fit.n_samples <= min(n_samples, len(column.cells))

    def _require_header(self, links: Links, samples: Sequence[Sample]) -> None:
        """Refuse a sheet whose first sample has been taken for its header."""
        header, linked = links.column.header, {sample for sample, _ in links.pairs}
        if any(s.loose_name == _loosely(header) and s.id not in linked for s in samples):
            raise InputError(
                f"{self.source}: the first row holds the sample {header!r}, not the names of the "
                "columns. Add a header such as sample, group."
            )

    def _require_agreement(self, one: Links, other: Links) -> None:
        """Refuse two columns that give a sample different rows, or a row to different samples."""
        for side in (0, 1):
            named = {pair[side] for pair in one.pairs}
            differing = [pair for pair in set(other.pairs) - set(one.pairs) if pair[side] in named]
            # Several rows for one sample are no rival reading: a subject has several samples.
            if differing and len(other.pairs) == len({sample for sample, _ in other.pairs}):
                sample, row = min(differing, key=lambda pair: pair[1])
                raise InputError(
                    f"{self.source}: the columns {one.column.header!r} and "
                    f"{other.column.header!r} both hold names of samples, but pair them with "
                    f"different rows: only the second gives row {row} to {sample!r}. Name the "
                    "right column 'sample'."
                )


def with_sample_metadata(
    study: AnnData, source: TableSource, *, name: str | None = None
) -> AnnData:
    """Give a study with the columns of a sample sheet in its `obs`. The values are shared.

    Parameters
    ----------
    study
        As `featmatch.read` returns it.
    source
        One row for each sample, named in a column `sample`; rows of other samples are ignored.
    name
        The name of the study, by default its file's. A column `study` says whose each row is.
    """
    name = name or _file_of(study)
    return with_sample_sheets({name: study}, source)[name]


def with_sample_sheets(studies: Mapping[str, AnnData], source: TableSource) -> dict[str, AnnData]:
    """Join one sheet to all the studies that it describes, which must be at least one."""
    table = open_side_table(source)
    text = as_text_frame(table)
    sheet = Sheet(text, table.source)
    keys = _study_keys(studies, sheet)
    samples = {name: _samples(study, keys.get(name)) for name, study in studies.items()}
    links = {name: sheet.link(samples[name]) for name in studies}
    if any(samples.values()) and not any(links.values()):
        raise InputError(_no_link_message(sheet, samples, by_study=bool(keys)))
    if not keys:
        _require_clear_owner(sheet, studies, links)

    label, joined = Path(table.source).name, {}
    users = Counter(row for found in links.values() if found for row in {r for _, r in found.pairs})
    for name, study in studies.items():
        found = links[name]
        if found is None:
            joined[name] = _described(study, [f"{label} has no row for this study."])
            continue
        unwanted = ["study", "sample"] if merged_from(study) else []
        unwanted += [sheet.study_column.header] if keys and sheet.study_column else []
        rows = _rows(text, found, sheet, _methods(study)).drop(columns=unwanted, errors="ignore")
        notes = [*table.notes, _join_note(label, found, study.obs_names)]
        metadata = _sample_metadata(rows, table.notation)
        notes += [f"In {label}, {slip}." for slip in _likely_slips(metadata.filter(rows.columns))]
        if any(users[row] > 1 for _, row in found.pairs):
            notes.append(f"{label} also gives these rows to another study's samples.")
        joined[name] = _described(study, notes, metadata)
    return joined


def with_sample_sheet(obs: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Give `obs` with the sheet that was written with its table, and whose first column names it.

    That is so for featmatch's own `_samples.csv` and Workflow4Metabolomics' sampleMetadata.
    """
    text = as_text_frame(table)
    sheet, samples = Sheet(text, table.source), [Sample(name, name, None) for name in obs.index]
    by_first = sheet.link_by(sheet.columns[0], samples)
    is_named = by_first.pairs and not by_first.column.is_row_numbers
    links = by_first if is_named else sheet.link(samples)
    if links is None:
        raise InputError(_no_link_message(sheet, {"": samples}, by_study=False))
    if links.n_samples < len(obs):
        table.notes.append(_join_note(Path(table.source).name, links, obs.index))
    own = obs.columns.intersection(["study", "sample"])
    rows = _rows(text, links, sheet, []).drop(columns=own, errors="ignore")
    return _laid_over(obs, _sample_metadata(rows, table.notation))


def _file_of(study: AnnData) -> str:
    return Path(reading_facts(study).path).name


def _study_keys(studies: Mapping[str, AnnData], sheet: Sheet) -> dict[str, str]:
    """What the column `study` calls each input. Nothing, if it names none of the studies."""
    named = set(map(_study_key, sheet.studies))
    inside = {_study_key(name) for study in studies.values() for name in merged_from(study)}
    by_name = {name: _study_key(name) for name in studies}
    by_file = {name: _study_key(_file_of(study)) for name, study in studies.items()}
    return next((keys for keys in (by_name, by_file) if named & {*keys.values(), *inside}), {})


def _methods(study: AnnData) -> list[str]:
    return list(study.var["method"].dropna().unique()) if "method" in study.var else []


def _samples(study: AnnData, key: str | None) -> list[Sample]:
    if not (merged_from(study) and study.n_obs):
        injections = [
            Sample(specimen, name, key, method)
            for method in _methods(study)
            for specimen, name in as_text(study.obs.get(f"sample_{method}", _NO_NAMES))
            .dropna()
            .items()
        ]
        return [Sample(name, name, key) for name in study.obs_names] + injections
    rows = study.obs[["sample", "study"]].astype(str).itertuples()
    return [
        Sample(id_, name, None if key is None else _study_key(owner)) for id_, name, owner in rows
    ]


def _require_clear_owner(
    sheet: Sheet, studies: Mapping[str, AnnData], links: Mapping[str, Links | None]
) -> None:
    """Refuse rows that no column gives to a study, where they may well be another study's."""
    given = [(name, *pair) for name, found in links.items() if found for pair in found.pairs]
    users = Counter(row for _, _, row in given)
    shared = [(name, sample, row) for name, sample, row in given if users[row] > 1]
    is_common = [bool(_COMMON_NAME.fullmatch(sample)) for _, sample, _ in given]
    if sheet.studies and any(studies) and (shared or 2 * sum(is_common) > len(given)):
        raise InputError(
            f"{sheet.source}: its column 'study' has {quoted(sheet.studies, 4)}, but not "
            f"{quoted(list(studies), 4)}, so its rows may be another study's. Write the study's "
            "name there, or rename the column if it means something else."
        )
    for name, study in studies.items():
        rows = pd.Series({sample: row for owner, sample, row in shared if owner == name})
        if merged_from(study) and "specimen" in study.obs and len(rows):
            n_specimens = study.obs.loc[rows.index, "specimen"].groupby(rows).nunique()
            if 2 * (n_specimens > 1).sum() > len(n_specimens):
                same = rows.index[rows == n_specimens.idxmax()]
                raise InputError(
                    f"{sheet.source}, row {n_specimens.idxmax()}: it fits {quoted(list(same), 3)}, "
                    "which are different specimens. Add a column 'study' with each row's study."
                )


def _no_link_message(sheet: Sheet, samples: Mapping[str, list[Sample]], *, by_study: bool) -> str:
    named = set(map(_study_key, sheet.studies))
    everyone = [sample for own in samples.values() for sample in own]
    meant = [sample for sample in everyone if by_study and sample.study in named] or everyone
    return (
        f"{sheet.source}: no column holds the names of the samples, which are "
        f"{quoted([sample.name for sample in meant], 4)}. Add a column 'sample' with these names."
    )


def _rows(text: pd.DataFrame, links: Links, sheet: Sheet, methods: Sequence[str]) -> pd.DataFrame:
    """The linked rows by sample id and LC method, which is "" for a row that holds for all."""
    row_numbers = [column.header for column in sheet.columns if column.is_row_numbers]
    places = [row for _, row in links.pairs]
    rows = text.loc[places].drop(columns=[links.column.header, *row_numbers])
    method = pd.Series([links.methods.get(row, "") for row in places], rows.index, dtype=object)
    for header, cells in text.loc[places].items():
        if header_key(str(header)) == "method" and cells.isin(methods).any():
            rows, method = rows.drop(columns=header), cells.fillna("")
    rows.index = pd.MultiIndex.from_arrays([[sample for sample, _ in links.pairs], method])
    rows = rows[~rows.assign(**{links.column.header: rows.index.to_list()}).duplicated().to_numpy()]
    if rows.index.has_duplicates:
        sample, _ = rows.index[rows.index.duplicated()][0]
        first, second, *_ = (row for linked, row in links.pairs if linked == sample)
        raise InputError(
            f"{sheet.source}: the sample {sample!r} has several rows that differ (rows {first} and "
            f"{second}). Keep one, or add a column 'study' or 'method' that says whose each is."
        )
    return rows


def _join_note(label: str, links: Links, samples: pd.Index) -> str:
    joined = f"{label} is joined on its column {links.column.header!r}"
    if links.n_samples == len(samples):
        return f"{joined}, for all {len(samples):,} samples."
    absent = samples.difference([sample for sample, _ in links.pairs], sort=False)
    return (
        f"{joined}, and has no row for {len(absent):,} of {len(samples):,} samples, such as "
        f"{absent[0]!r}."
    )


def _described(study: AnnData, notes: list[str], metadata: pd.DataFrame | None = None) -> AnnData:
    facts = reading_facts(study)
    has_types = metadata is not None and metadata["sample_type"].notna().any()
    facts = replace(
        facts,
        notes=(*facts.notes, *(notes if study.n_obs else ())),
        sample_types_lost=facts.sample_types_lost and not has_types,
    )
    own = {**study.uns.get("featmatch", {}), "reading": facts.for_uns()}
    return AnnData(
        study.X,
        obs=study.obs if metadata is None else _laid_over(study.obs, metadata),
        var=study.var,
        uns={**study.uns, "featmatch": own},
        varm=dict(study.varm),
        layers=dict(study.layers),
    )


def _sample_metadata(text: pd.DataFrame, notation: Notation) -> pd.DataFrame:
    """A row for each sample, from rows of text that are indexed by sample and LC method.

    A column on which a sample's methods differ, such as `batch`, becomes `<column>_<method>`.
    """
    rows = text.reset_index(drop=True)
    typed = {header: _typed(cells, notation) for header, cells in rows.items()}
    facts = standard_facts(pd.DataFrame(typed, index=rows.index)).set_axis(text.index)
    if text.index.get_level_values(0).is_unique:
        return facts.droplevel(1)
    columns: dict[str, pd.Series] = {}
    for header, cells in facts.items():
        by_sample = cells.groupby(level=0, sort=False)
        if header != "sample_type" and (by_sample.nunique() > 1).any():
            by_method = cells.unstack()
            columns |= {f"{header}_{m}" if m else header: by_method[m] for m in by_method}
        else:
            columns[header] = by_sample.first()
    return pd.DataFrame(columns)


def _typed(cells: pd.Series, notation: Notation) -> pd.Series:
    text = cells.where(~cells.isin(_EMPTY + _SPREADSHEET_ERRORS))
    answers = set(text.dropna())
    values = {
        cell: unicodedata.normalize("NFKC", cell) if _FULL_WIDTH.fullmatch(cell) else cell
        for cell in answers
        if not _EMPTY_AMONG_NUMBERS.fullmatch(cell)
    }
    are_numbers = all(looks_numeric(cell) and not _CODE.fullmatch(cell) for cell in values.values())
    are_flags = {cell.lower() for cell in answers} <= {"true", "false"}
    if values and (are_numbers or are_flags):
        typed = typed_facts(text.map(values).to_frame(), notation).iloc[:, 0]
        if typed.dtype.kind in "bif":
            return typed
    return text if answers else text.astype(float)


def _likely_slips(metadata: pd.DataFrame) -> Iterator[str]:
    """Cells that stay as typed, but would split a group or keep a column from being numbers."""
    for header, column in metadata.select_dtypes(exclude=["number", "bool"]).items():
        counts = column.value_counts()
        spellings: dict[str, str] = {}
        for cell in map(str, counts.index):
            key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
            if (usual := spellings.setdefault(key, cell)) != cell:
                yield f"the column {header!r} has both {usual!r} and {cell!r}, as two values"
                break
        words = counts[[not looks_numeric(str(cell)) for cell in counts.index]]
        if 0 < 4 * words.sum() < counts.sum():
            yield f"the column {header!r} is text, because {words.index[0]!r} is no number"


def _laid_over(obs: pd.DataFrame, metadata: pd.DataFrame) -> pd.DataFrame:
    """`obs` with the metadata's columns. Its own cells remain where the metadata have none."""
    columns = dict(obs.items())
    for name, column in metadata.reindex(obs.index).items():
        if name in obs and column.isna().any():
            column = column.astype(object).where(column.notna(), obs[name].astype(object))
            is_mixed = pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
            column = as_text(column) if is_mixed else column.infer_objects()
        # An .h5ad file cannot hold a column of objects that are all missing.
        columns[name] = column if column.count() else column.astype(float)
    return pd.DataFrame(columns, index=obs.index)


def _study_key(name: str) -> str:
    """A study's name as a sheet may give it: in any case, or as the name of its file.

    >>> _study_key("Cohort_1.csv"), _study_key("cohort 1")
    ('cohort_1', 'cohort_1')
    """
    stem = re.sub(r"(\.(csv|tsv|txt|xlsx|h5ad|mztab|parquet|gz))+$", "", name.casefold())
    return stem.replace(" ", "_")


def _loosely(name: str) -> str:
    """A name without what people and programs change.

    That is its case, what surrounds a raw file's name, the zeros of a number, and what R does to
    a header. R's X stays before a small number, which a run order would fit by coincidence.

    >>> [_loosely(name) for name in ("D:/runs/S1.mzML Peak area", "007", "7.0", "X2019  WT-1")]
    ['s1', '7', '7', '2019.wt.1']
    """
    name = re.sub(r"[ .]Peak[ .](area|height)$", "", name)
    if RAW_FILE_SUFFIX.search(name):
        name = RAW_FILE_SUFFIX.sub("", file_name(name))
    name = re.sub(r"^X(?=\d)(?!\d{1,3}$)", "", name)
    if number := re.fullmatch(r"0*(\d+)(\.0)?", name):
        return number[1]
    return re.sub(r"(?<=\w)( +|[-_])(?=\w)", ".", name.casefold())
