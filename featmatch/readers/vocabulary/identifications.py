"""Tell identifications from placeholders and suggestions, and read the words for a polarity."""

import re

import numpy as np
import pandas as pd

from featmatch.readers.cells.numbers import without_missing_words
from featmatch.readers.cells.table import looks_numeric
from featmatch.readers.vocabulary.coded_ids import is_coded_id
from featmatch.readers.vocabulary.headers import name_family
from featmatch.readers.vocabulary.sample_names import polarity_in

_PLACEHOLDER = re.compile(
    r"(unknown|unidentified|unannotated|unassigned|unnamed|unk)"
    r"([\W_]*(compound|metabolite|feature|peak|lipid))?([\W_]*\d.*|[\W_].*\d.*|\W*)"
    r"|no (match(es)?|hits?|results?|id|name|annotation)|not (identified|annotated|found|assigned)"
    r"|\?+|n\.?d\.?|0|(feature|ft|peak)[\W_]?\d+|x ?- ?\d{5}|RIKEN .*\bID-\d+.*"
    r"|.*m/z adduct of .*|complex of [\d.]+ .*|fragment of [\d.]+ m/z|m/?z ?[\d.]+",
    re.I | re.S,
)
_SUGGESTION = re.compile(
    r"(w/o MS2|no MS2|low score|\[?similar to|unsettled|candidates?) ?: *", re.I
)
_POLARITY_WORDS = {
    "positive": r"(esi|ion)?[\W_]*\+1?|.*(?<![a-z])pos(itive)?(?![a-z]).*|p",
    "negative": r"(esi|ion)?[\W_]*-1?|.*(?<![a-z])neg(ative)?(?![a-z]).*|n",
}
_CHEMICAL = re.compile(
    r"[a-z]{3}(ine|ate|ol|ole|ose|ide|one|ene|ane|ite|yl)\b|\bacid\b|[a-z]\W*[dto]?\d{1,2}:\d\b",
    re.I,
)
_NO_COMPOUND = re.compile(r"control|baseline|replicate|plate|urine|lysate|metabolite", re.I)


def looks_chemical(name: str) -> bool:
    """Tell whether a text is spelt like the name of a compound. Many true names are not.

    >>> [looks_chemical(name) for name in ("L-Valine", "PC 34:1", "ATP", "leaf_a")]
    [True, True, False, False]
    """
    return bool(_CHEMICAL.search(name.replace("_", " "))) and not _NO_COMPOUND.search(name)


def split_names(names: pd.Series, *, also_ids: bool) -> tuple[pd.Series, pd.Series]:
    """Give the identifications and the weak suggestions; placeholders are in neither.

    >>> names = pd.Series(["Valine", "Unknown_12", "low score: Choline", "M151T34"])
    >>> [list(part.dropna()) for part in split_names(names, also_ids=False)]
    [['Valine'], ['low score: Choline']]
    """
    names = without_missing_words(names)
    present = names.dropna()
    bare = present.map(lambda name: _SUGGESTION.sub("", name, count=1))
    empty = bare.map(lambda name: bool(_PLACEHOLDER.fullmatch(name) or is_coded_id(name)))
    # A few compounds are registered under a number, but many numbers stand for unknowns.
    numeric = present.map(looks_numeric).astype(bool)
    empty = empty.astype(bool) | (numeric & (numeric.mean() > 0.2))
    if also_ids:
        # Ids such as "V1", "V2" are a numbered series. Lipids such as "PC 34:1" are not.
        serial = present.astype(str).str.fullmatch(r"[^:()]*[^\d:()]\d+")
        families = present.map(name_family)
        empty |= serial & (families.map(families.value_counts()) > max(1, len(names) / 10))
    kept = present[~empty]
    weak = kept.map(lambda name: bool(_SUGGESTION.match(name))).astype(bool)
    return kept[~weak].reindex(names.index), kept[weak].reindex(names.index)


def polarity_from_word(word: object) -> str | None:
    """Read a polarity.

    >>> [polarity_from_word(word) for word in ("ESI+", "Negative", "QC_pos_1", "post")]
    ['positive', 'negative', 'positive', None]
    """
    text = word if isinstance(word, str) else ""
    found = [name for name, rule in _POLARITY_WORDS.items() if re.fullmatch(rule, text.lower())]
    return found[0] if len(found) == 1 else polarity_in(text)


def polarity_from_runs(values: np.ndarray, runs: list[str | None]) -> np.ndarray | None:
    """Where runs of both polarities share a table, give that of the runs that saw each feature."""
    if not {"positive", "negative"} <= set(runs):
        return None
    seen = {mode: np.zeros(values.shape[1], dtype=bool) for mode in ("positive", "negative")}
    for row, mode in zip(values, runs, strict=True):
        if mode:
            seen[mode] |= np.nan_to_num(row) != 0
    alone = seen["positive"] ^ seen["negative"]
    # Samples called "pos" and "neg" that share their features are patients, not polarities.
    if alone.mean() < 0.9:
        return None
    polarity = np.where(seen["positive"], "positive", "negative").astype(object)
    polarity[~alone] = np.nan
    return polarity
