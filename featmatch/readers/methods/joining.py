"""Put the tables of a study's methods side by side, with one row for each specimen."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain, product

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.chemistry.spectra import spectra_of, stack_spectra, with_spectra
from featmatch.model.columns import as_text
from featmatch.model.consensus import merged_from
from featmatch.model.errors import InputError
from featmatch.model.reading import ReadingFacts
from featmatch.model.study import make_study, reading_facts
from featmatch.model.summary import is_summary
from featmatch.readers.vocabulary.sample_names import (
    SHORT_MARKS,
    loosely,
    mark_pattern,
    polarity_in,
)

Names = Mapping[str, pd.Index]
"""The sample names of each method."""

_REMEDY = (
    "Give each specimen the same name in every method, or names that differ only by the method's "
    "mark, as S01_pos and S01_neg do."
)

Tables = Mapping[str, AnnData]
"""The table of each method."""


def join_methods(tables: Tables, facts: ReadingFacts, source: str) -> AnnData:
    for method, table in tables.items():
        if is_summary(table):
            raise InputError(
                f"{source}: {method} is a summary, which cannot be one method of a study. Give "
                "it as a study of its own, or summarise the whole folder as one study."
            )
        if merged_from(table):
            raise InputError(
                f"{source}: {method} is a merged table, which cannot be one method of a study. "
                "Give that file as a study of its own."
            )
    names = {method: table.obs_names for method, table in tables.items()}
    is_real = {m: (table.obs["sample_type"] == "sample").to_numpy() for m, table in tables.items()}
    specimens = specimen_names(names, is_real, source)
    obs = _samples(tables, specimens)
    var = _features(tables, facts.level_column)

    values = np.full((len(obs), len(var)), np.nan)
    measured = np.zeros(values.shape, dtype=bool)
    sizes = [table.n_vars for table in tables.values()]
    for (method, table), end in zip(tables.items(), np.cumsum(sizes), strict=True):
        cells = obs.index.get_indexer(specimens[method]), slice(end - table.n_vars, end)
        values[cells], measured[cells] = table.X, True

    notes = [*facts.notes, *_renaming_note(names, specimens), *lacking_specimens(specimens)]
    reading = replace(facts, notes=tuple(notes)).for_uns()
    study = make_study(values, var, obs, source=source, reading=reading)
    study.layers["measured"] = measured
    with_spectra(study, stack_spectra([spectra_of(table) for table in tables.values()], sizes))
    return study


def joined_facts(tables: Tables) -> ReadingFacts:
    """How the tables were read, as one record. A note that is not true of all names its method."""
    each = {method: reading_facts(table) for method, table in tables.items()}
    parts = each.values()
    notes = [
        note if all(note in other.notes for other in parts) else f"{method}: {note}"
        for method, facts in each.items()
        for note in facts.notes
    ]
    return ReadingFacts(
        format=" and ".join(dict.fromkeys(facts.format for facts in parts)),
        orientation=" and ".join(dict.fromkeys(facts.orientation for facts in parts)),
        rt_unit=" and ".join(dict.fromkeys(facts.rt_unit for facts in parts)),
        left_out=tuple(dict.fromkeys(chain(*(facts.left_out for facts in parts)))),
        notes=tuple(dict.fromkeys(notes)),
        companions=tuple(chain(*(facts.companions for facts in parts))),
        spectra_files=tuple(chain(*(facts.spectra_files for facts in parts))),
        level_column=next(filter(None, (facts.level_column for facts in parts)), None),
        sample_types_lost=any(facts.sample_types_lost for facts in parts),
        tables={method: facts.path for method, facts in each.items() if facts.path},
    )


def _features(tables: Tables, level_column: str | None) -> pd.DataFrame:
    """All features. Where ids repeat between the methods, each gets its method in front."""
    ids = [feature for table in tables.values() for feature in table.var_names]
    if len(set(ids)) < len(ids):
        ids = [f"{m}:{feature}" for m, table in tables.items() for feature in table.var_names]
    parts = []
    for method, table in tables.items():
        var = table.var.assign(method=method)
        if own_level := reading_facts(table).level_column:
            var[level_column] = var[own_level]
        if (polarity := polarity_in(method)) and not var.get("polarity", pd.Series()).count():
            var["polarity"] = polarity
        parts.append(var.astype(object))
    var = pd.concat(parts).set_axis(pd.Index(ids, dtype=object))
    if "name_transferred" in var:
        var["name_transferred"] = var["name_transferred"].isin([True])
    return var.infer_objects()


def _samples(tables: Tables, specimens: Names) -> pd.DataFrame:
    """A column on which the methods disagree, such as `batch`, becomes `<column>_<method>`."""
    everyone = pd.Index(list(chain(*specimens.values())), dtype=object).unique()
    by_column: dict[str, dict[str, pd.Series]] = {}
    for method, table in tables.items():
        for column, values in table.obs.set_axis(specimens[method]).items():
            by_column.setdefault(column, {})[method] = values.astype(object).reindex(everyone)
    # "sample" is only what is assumed where a table says nothing else.
    kinds = pd.concat(by_column.pop("sample_type").values()).dropna()
    controls = kinds[kinds != "sample"].groupby(level=0).first()
    columns = {"sample_type": controls.reindex(everyone, fill_value="sample")}
    for column, by_method in by_column.items():
        stated = pd.concat(by_method.values())
        if as_text(stated).groupby(level=0).nunique().max() > 1:
            columns |= {f"{column}_{method}": values for method, values in by_method.items()}
        else:
            columns[column] = stated.groupby(level=0).first()
    obs = pd.DataFrame(columns, index=everyone).infer_objects()
    for method, table in tables.items():
        if not table.obs_names.equals(specimens[method]):
            obs[f"sample_{method}"] = pd.Series(table.obs_names, index=specimens[method])
    return obs


def _renaming_note(names: Names, specimens: Names) -> list[str]:
    examples = [
        f"Sample names lost their method's mark: {name!r} is the specimen {specimen!r}."
        for method in names
        for name, specimen in zip(names[method], specimens[method], strict=True)
        if name != specimen
    ]
    return examples[:1]


def specimen_names(
    names: Names, is_real: Mapping[str, NDArray[np.bool_]], source: str
) -> dict[str, pd.Index]:
    """The specimen of each sample. Names that leave it unclear raise an InputError."""
    specimens = _bare_names(names)
    real = {method: specimens[method][is_real[method]] for method in names}
    _refuse_near_misses(real, source)
    if unlinked := _unlinked({method: found for method, found in real.items() if len(found)}):
        one, other = (
            f"{method} ({', '.join(map(repr, names[method][is_real[method]][:3]))})"
            for method in unlinked
        )
        raise InputError(
            f"{source}: the methods {one} and {other} have no sample in common. {_REMEDY} If they "
            "are batches of different specimens, give each table as a study of its own."
        )
    return specimens


def has_marks(names: Names) -> bool:
    """Whether samples of different names are one specimen."""
    return _count(_bare_names(names)) < _count(names)


def lacking_specimens(specimens: Names) -> Iterator[str]:
    """A note for each method that did not measure all specimens."""
    everyone = pd.Index(list(chain(*specimens.values())), dtype=object).unique()
    for method, own in specimens.items():
        if len(own) and len(lacking := everyone.difference(own, sort=False)):
            yield (
                f"{method} lacks {len(lacking):,} of the {len(everyone):,} specimens, such as "
                f"{lacking[0]!r}; they count as not measured there."
            )


def _count(names: Names) -> int:
    return len(set(chain(*names.values())))


def _bare_names(names: Names) -> dict[str, pd.Index]:
    """Take off the least that brings most names together, and none within one method.

    >>> bare = _bare_names({"a": pd.Index(["P1_HILIC_pos"]), "b": pd.Index(["P1_C18-N"])})
    >>> list(bare["a"]), list(bare["b"])
    (['P1'], ['P1'])
    """
    best = dict(names)
    for short, own in product((None, *SHORT_MARKS), (False, True)):
        if _count(best) == max(map(len, names.values())):
            break
        patterns = {m: mark_pattern(_own_words(m, names) if own else (), short) for m in names}
        bare = _without_marks(names, patterns)
        if _count(bare) < _count(best) and all(b.is_unique and all(b) for b in bare.values()):
            best = bare
    return best


def _without_marks(names: Names, patterns: Mapping[str, re.Pattern[str]]) -> dict[str, pd.Index]:
    """A mark is a method word that most names of one method have, but not those of all methods."""
    usual = {m: _usual_words(own, patterns[m]) for m, own in names.items() if len(own)}
    bare = dict(names)
    for method, words in usual.items():
        marks = {
            word: n - min(other[word] for other in usual.values()) for word, n in words.items()
        }
        unmarked = [_unmarked(name, patterns[method], Counter(marks)) for name in names[method]]
        bare[method] = pd.Index(unmarked, dtype=object)
    return bare


def _own_words(method: str, methods: Collection[str]) -> set[str]:
    """The words of a method's name that tell it from the others. A number alone is none."""
    words = [set(re.findall(r"[^\W_]+", name.lower())) for name in (method, *methods)]
    return {word for word in words[0] - set.intersection(*words) if not word.isdigit()}


def _usual_words(names: pd.Index, pattern: re.Pattern[str]) -> Counter[str]:
    """How often the median name has each word."""
    counts = pd.DataFrame([Counter(map(str.lower, pattern.findall(name))) for name in names])
    return Counter({word: int(np.median(column.fillna(0))) for word, column in counts.items()})


def _unmarked(name: str, pattern: re.Pattern[str], marks: Counter[str]) -> str:
    for found in reversed(list(pattern.finditer(name))):
        if marks[found[0].lower()] > 0:
            marks[found[0].lower()] -= 1
            before, after = name[: found.start()], name[found.end() :]
            name = re.sub(r"[ _.-]+$", "", before) + after if before else after.lstrip(" _.-")
    return name


def _refuse_near_misses(specimens: Names, source: str) -> None:
    """Stop at names that could be one specimen: s1 and S01, or a mark on only a few names."""
    spellings: dict[tuple[str, ...], dict[str, set[str]]] = {}
    for method, names in specimens.items():
        for name in names:
            spellings.setdefault(loosely(name), {}).setdefault(name, set()).add(method)
    doubts = [
        f"{one!r} in {min(found[one])} and {other!r} in {min(found[other])}"
        for found in spellings.values()
        for one, *others in [found]
        for other in others
        if found[one].isdisjoint(found[other])
    ]
    if doubts:
        raise InputError(
            f"{source}: it is unclear whether these samples are one specimen: "
            f"{'; '.join(doubts[:3])}. {_REMEDY} Give different specimens clearly different names."
        )


def _unlinked(specimens: Names) -> tuple[str, str] | None:
    """Two methods between which no chain of shared specimens leads, if there are any."""
    linked = list(specimens)[:1]
    for method in linked:
        others = [other for other in specimens if other not in linked]
        linked += [other for other in others if specimens[other].isin(specimens[method]).any()]
    return next(((linked[0], method) for method in specimens if method not in linked), None)
