"""Samples' names without what programs write around them, and the words that say an LC method."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count

from featmatch.model.sample_types import sample_type_from_name
from featmatch.readers.vocabulary.headers import (
    AMOUNT_PREFIXES,
    AMOUNTS,
    file_name,
    has_raw_file_suffix,
)

_USUAL_NAME = re.compile(r"(s|sample|subject|patient|case|control|ctrl)[\W_]?\d+", re.I)
# R turns each punctuation mark of a header into a dot, and other programs into an underscore.
_GAP = r"[\W_]+"
_PREFIX = "|".join(("norm", "normali[sz]ed", r"(?<!\.)raw", *AMOUNT_PREFIXES))
_AMOUNT = rf"(?:(?:{_PREFIX})[\W_]*)*(?:{'|'.join(AMOUNTS)})"
_DECORATIONS = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"{_AMOUNT}\[(.+)\]",
        rf"\[?{_AMOUNT}{_GAP}(.+?)(?:{_GAP}F\d+\W|(?<=\.raw){_GAP}F\d+)?",
        rf"(?:datafile{_GAP})?(.+?)[ ._:(\[-]+{_AMOUNT}[.)\]]?",
        r"(.+?) *[(:] *raw\)?",
        r"raw (.+)",
    )
]
# MZmine appends the steps of its processing: "a.mzML filtered", "a.mzML chromatograms".
_STEPS = re.compile(r"(?<=\.mzML|mzXML)[ .]\D+$|(?<=\.cdf|\.raw) \D+$", re.I)

_POLARITY = {"positive": "positive|pos", "negative": "negative|neg"}
_WORDS = (
    *_POLARITY.values(),
    "hilic|philic|hil|amide|rplc|rp|c18|c30|c8|t3|lipids?|polar|esi|mode",
)
_ONLY_OF_METHODS = {"hilic", "philic", "rplc", "rp"}
SHORT_MARKS = (r"(?<=.)(?:[pn]|\([+-]\)|[+-])(?![a-z0-9])", r"^[pn]")
"""As in S01_P, S01(+) and S01_ESI-; and as in P_S01. A name's own letters can look like these."""


def is_sample_name(name: str) -> bool:
    """Tell the names that only samples have, such as "S1", "case_07" or that of a raw file."""
    return bool(_USUAL_NAME.fullmatch(name)) or has_raw_file_suffix(name)


def bare_names(headers: Sequence[str]) -> list[str]:
    """Take off a prefix or suffix that most of the headers have, if no two then coincide.

    >>> bare_names(["Area: a.raw (F1)", "Area: b.raw (F2)"])
    ['a.raw', 'b.raw']
    >>> bare_names(["a.mzML filtered Peak area", "b.mzML.Peak.area"]), bare_names(["Area 1"])
    (['a.mzML', 'b.mzML'], ['Area 1'])
    """
    names = list(headers)
    for pattern in _DECORATIONS:
        found = [pattern.fullmatch(header) for header in headers]
        inner = [match[1] for match in found if match]
        if len(inner) > len(headers) / 2 and any(len(x) > 2 or not x.isdigit() for x in inner):
            names = [match[1] if match else x for match, x in zip(found, headers, strict=True)]
            break
    return without_traces(names) if len(set(names)) == len(names) else list(headers)


def without_traces(names: Sequence[str]) -> list[str]:
    """Take folders and steps of processing off the names of raw files, if they still differ."""
    stepless = [_STEPS.sub("", name) for name in names]
    files = [file_name(name) if _is_path(name) else name for name in stepless]
    return next((x for x in (files, stepless) if len(set(x)) == len(x)), list(names))


def _is_path(name: str) -> bool:
    return has_raw_file_suffix(name) and bool(re.search(r"[\\/]", name))


def with_controls_numbered(names: Sequence[str]) -> list[str]:
    """People give all their QCs or blanks one name. Any other repeat is a mistake, and stays.

    >>> with_controls_numbered(["QC", "a", "QC", "a"])
    ['QC 1', 'a', 'QC 2', 'a']
    """
    repeated = (name for name, times in Counter(names).items() if times > 1)
    numbers = {name: count(1) for name in repeated if sample_type_from_name(name) != "sample"}
    return [f"{name} {next(numbers[name])}" if name in numbers else name for name in names]


def mark_pattern(own_words: Iterable[str] = (), short: str | None = None) -> re.Pattern[str]:
    """Find runs of method words that are not part of a longer word or number.

    >>> mark_pattern().findall("Compost7_HILICpos c18 C181 posS01")
    ['HILICpos', 'c18', 'pos']
    """
    own = sorted(map(re.escape, own_words), key=len, reverse=True)
    words = "|".join([*own, *_WORDS, *([short] if short else [])])
    inside = r"(?<=[a-z])(?=[a-z])|(?<=[A-Z])(?=[A-Za-z])|(?<=[0-9])(?=[0-9])"
    return re.compile(rf"(?!{inside})(?i:{words})+(?!{inside})")


def polarity_in(method: str) -> str | None:
    """The polarity that a method's name states.

    >>> [polarity_in(name) for name in ("stool_hilicpos", "RP-NEG", "hippos", "pos_and_neg")]
    ['positive', 'negative', None, None]
    """
    marks = " ".join(_ANY_MARK.findall(method)).lower()
    stated = [polarity for polarity, words in _POLARITY.items() if re.search(words, marks)]
    return stated[0] if len(stated) == 1 else None


_ANY_MARK = mark_pattern()
_LEADING_MARKS = re.compile(rf"((?:{_ANY_MARK.pattern}[_.-])*{_ANY_MARK.pattern})[_.-]")


def method_words(text: str) -> set[str]:
    """The words of a text that says nothing but a method or a polarity.

    >>> sorted(method_words("HILICpos")), method_words("HIV pos")
    (['hilic', 'pos'], set())
    """
    words = re.findall("|".join(_WORDS), text.lower())
    return set() if re.search(r"[^\W_]", _ANY_MARK.sub("", text)) else set(words) - {"mode"}


def are_lc_methods(labels: Iterable[str]) -> bool:
    """Whether labels of features name LC methods, and not polarities, classes or chain lengths.

    >>> [are_lc_methods(x) for x in (["C18", "C8"], ["HILICpos", "Cyano"], ["C18", "C16"])]
    [True, True, False]
    """
    words = [method_words(label) for label in labels]
    told = set().union(*words) - {"pos", "positive", "neg", "negative", "esi"}
    return len(words) > 1 and bool(told if all(words) else told & _ONLY_OF_METHODS)


def leading_marks(ids: Iterable[str]) -> list[str]:
    """The method words with which each id begins.

    >>> leading_marks(["HILIC-neg_Cluster_7", "C18_85.028_49", "C18:1", "F7_pos"])
    ['HILIC-neg', 'C18', '', '']
    """
    return [found[1] if (found := _LEADING_MARKS.match(text)) else "" for text in ids]


def loosely(name: str) -> tuple[str, ...]:
    """What is left of a sample's name without marks, case, punctuation and leading zeros.

    >>> loosely("S01_pos.mzML") == loosely("s-1"), loosely("X7") == loosely("7")
    (True, True)
    """
    # R puts an X before a leading digit.
    plain = re.sub(r"^X(?=\d)|(?i:\.(mzx?ml|raw|d))$", "", _ANY_MARK.sub(" ", name))
    return tuple(part.lstrip("0") for part in re.findall(r"[^\W\d_]+|\d+", plain.casefold()))
