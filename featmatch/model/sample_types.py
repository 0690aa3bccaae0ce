"""The kinds of injection, and the names and labels that tell them apart."""

import re
from collections import Counter
from collections.abc import Sequence

SAMPLE_TYPES = ("sample", "qc", "blank", "standard")

_TYPE_LABELS = {
    "qc": r"qc\w*|\w*qcs?|pool\w*|qualitycontrol\w*|study(pool|reference)|sr|ltr|"
    r"longtermreference|externalreference",
    "blank": r"blank\w*|\w*blanks?|blk|solvent",
    "standard": r"standards?|stds?|calibra(tor|tion|nt)\w*",
}
# A word counts only if no letter touches it: "Blankenship", "Liverpool" and "AQC7" are samples.
_CERTAIN_NAMES = {
    "blank": r"(?<![a-z])(solvent|process|extraction|method|media)?(blanks?|blk)(?![a-z])",
    "qc": r"(?<![a-z])(pool(ed)?|[pbt])?qc(pool)?s?(?![a-z])"
    r"|(?-i:(?<![A-Z])[A-Z]\d+[SEW]\d+[_ ](SR|LTR)(?![A-Za-z]))"
    r"|^[\W\d_]*pool(ed)?([\W\d_]|min|pos|neg|mzx?ml|raw)*$",
    "standard": r"(?<![a-z])(std|standards?)[\W_]?mix(?![a-z])",
}
# These words also describe real samples, such as wines and pooled larvae.
_LIKELY_NAMES = {
    "blank": r"(?<![a-z])(blanco?|blnk)(?![a-z])",
    "qc": r"(?<![a-z])(pool(s|ed)?|poo)(?![a-z])",
    "standard": r"(?<![a-z])stds?(?![a-z])",
}
# Every pattern above holds one of these, so most names need no closer look.
_ANY_WORD = re.compile("bl|qc|poo|st|sr|ltr", re.I)
_START_OF_WORD = re.compile("(?<=[a-z])(?=[A-Z])|(?<=QC)(?=[A-Z][a-z])")
_MOST_LIKELY_SHARE = 0.4
_REAL_SAMPLE_AFTER_ALL = re.compile(
    r"(?<![a-z])(non|no|not|passed|minus)[\W_]?(qc|blank)"
    r"|(qc|blank)[\W_]?(pass|fail|ok|corr|norm|sub|filt|r[lf]sc|control|patient|subject|donor)"
    r"|(tide|rock)[\W_]?pool|std[\W_]?(diet|chow)",
    re.I,
)


def _type_named(name: str, patterns: dict[str, str]) -> str | None:
    if not _ANY_WORD.search(name):
        return None
    name = name.rpartition(":")[2]  # In merged tables the study comes before a colon.
    found = next((kind for kind, rule in patterns.items() if re.search(rule, name, re.I)), None)
    return None if found is None or _REAL_SAMPLE_AFTER_ALL.search(name) else found


def _likely_type(name: str) -> str | None:
    """A capital may start a word, as in "MtdBlank1" and "QCMix"."""
    words = _START_OF_WORD.sub(" ", name)
    return _type_named(name, _LIKELY_NAMES) or _type_named(words, _CERTAIN_NAMES)


def sample_type_from_name(name: str) -> str:
    """Tell blanks, QC injections and standards by their names; in doubt it is a sample.

    >>> [sample_type_from_name(name) for name in ("QC12", "Blank.20min.1", "Liverpool_3")]
    ['qc', 'blank', 'sample']
    """
    return _type_named(name, _CERTAIN_NAMES) or _likely_type(name) or "sample"


def sample_types_from_names(names: Sequence[str]) -> list[str]:
    """Type the injections of one study. A word that much of it shares describes its samples.

    >>> sample_types_from_names(["larvae_pool_1", "larvae_pool_2", "QC_1"])
    ['sample', 'sample', 'qc']
    """
    certain = [_type_named(name, _CERTAIN_NAMES) for name in names]
    likely = [None if x else _likely_type(name) for name, x in zip(names, certain, strict=True)]
    rare = {
        kind for kind, count in Counter(likely).items() if count <= _MOST_LIKELY_SHARE * len(names)
    }
    return [a or (b if b and b in rare else "sample") for a, b in zip(certain, likely, strict=True)]


def sample_type_from_label(label: object) -> str | None:
    """Translate a file's word for a kind of injection, or give None if it names no known kind.

    >>> [sample_type_from_label(label) for label in ("Pooled QC", "Sample", "plasma")]
    ['qc', 'sample', None]
    """
    word = re.sub(r"[\W_]", "", str(label).lower())
    if re.fullmatch(r"(study|real|biological)?samples?|unknown|subject", word):
        return "sample"
    return next((kind for kind, rule in _TYPE_LABELS.items() if re.fullmatch(rule, word)), None)
