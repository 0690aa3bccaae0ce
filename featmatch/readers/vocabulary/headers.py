"""What headers suggest: the usual words of each role, and whether a numeric column is a sample."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache

from featmatch.model.effects import effect_columns
from featmatch.readers.cells.table import Column, Table, header_key

_RT = "(rt|rtime|retentiontime|rettime|retention)"
_MINUTES = "(in)?(min|mins|minutes?)"
_SECONDS = "(in)?(s|secs?|seconds?)"
_QUALIFIER = (
    "(average|avg|mean|median|med|row|apex|measured|observed|obs|exp|feature|peak|consensus"
    "|corrected|aligned|adjusted|calibrated)"
)

WEAK_ID_HEADER = "compoundid|peak(no|number)?|no|nr|number|index"
"""Headers that hold the ids only if no value repeats or is missing."""

FEATURE_HEADERS: dict[str, tuple[str, ...]] = {
    "id": (
        "featureid",
        "id",
        "features?|featurename|featurenumber|peakid|rowid|alignmentid|variableid|rownames",
        "uniqueid|idnumber",
        WEAK_ID_HEADER,
    ),
    "mz": (
        "mz",
        f"{_QUALIFIER}mz|mz{_QUALIFIER}|mz(meas|value|da|th)|moverz(quant)?|masstocharge(ratio)?",
        "masscharge|massmz|precursor(mz|mass|ion)|ionmass|quantmz",
    ),
    "neutral_mass": (
        "(neutral|monoisotopic|exact|molecular)m?mass(da)?|molecularweight(da)?|(calc)?mw",
    ),
    "rt": (
        _RT,
        f"{_QUALIFIER}?{_RT}{_QUALIFIER}?({_MINUTES}|{_SECONDS})?",
        f"time({_MINUTES}|{_SECONDS})?",
    ),
    "ccs": (f"{_QUALIFIER}?(ccs|collisioncrosssection)({_QUALIFIER}|(a|å|angstroms?)2)?",),
    "name": (
        "name",
        "(compound|metabolite|chemical|lipid|molecule|analyte)name|metaboliteidentification",
        "annotation|identification|metabolites?|biochemical|annotationid",
        "compounds?",
    ),
    "polarity": ("(ion)?polarity|ionmode|ioni[sz]ationmode|esimode|mode",),
    "method": ("(lc)?method",),
    "adduct": ("adduct(ion|type|name|ionname)?", "adducts|bestion|ions?|iontype"),
    "formula": ("(molecular|chemical|sum)?formula",),
    "inchikey": ("inchikey",),
    "database_id": ("database(id|identifier)", "hmdb(id)?", "chebi(id)?", "kegg(id)?"),
    "identification_level": ("(identification|annotation|msi|id|confidence)level",),
    "name_transferred": ("nametransferred",),
}
"""For each role, patterns for the keys of its usual headers, the best first."""

PLACE_ROLES = frozenset({"mz", "neutral_mass", "rt"})
"""The roles that say where in a run a feature lies."""

SAMPLE_HEADERS = {
    "sample_type": "(sample|file|injection)?type",
    "batch": "batch(id|number|no)?",
    "class": "(sample)?(class|group)|label|factors|condition",
    "injection_order": "(inj(ection)?|run|analytical|acquisition)?order|injection(number|no|index)",
}
SAMPLE_NAME_HEADER = "samples?(name|id|metadata)?|(raw)?file(name)?|injection|subject(id)?"
ROW_NUMBER_HEADER = re.compile(r"|X|V1|\.\.\.1|X1|Unnamed: ?0")
"""What R and pandas call a first column that had no header."""

RAW_FILE_SUFFIX = re.compile(r"\.(mzml|mzxml|mzdata|cdf|raw|wiff2?|d|lcd|abf|chrom)(\.gz)?$", re.I)

_ANY_ROLE = re.compile(
    "|".join(f"(?P<{role}>{'|'.join(usual)})" for role, usual in FEATURE_HEADERS.items())
)


@lru_cache(maxsize=2**16)
def header_words(header: str) -> str:
    """Split a header into lower-case words.

    >>> header_words("QCMeanIntensity"), header_words("log2FC")
    ('qc mean intensity', 'log2fc')
    """
    starts_of_words = r"(?<=[a-z])(?=[A-Z])|(?=Mean|Median|Average|Avg)"
    return re.sub(rf"[\W_]+|{starts_of_words}", " ", header).strip().casefold()


@lru_cache(maxsize=2**16)
def name_family(name: str) -> str:
    """Give what the names of a numbered series have in common.

    >>> name_family("QC_07"), name_family("qc12")
    ('qc#', 'qc#')
    """
    return re.sub(r"\d+", "#", header_key(name))


def feature_role(header: str) -> str | None:
    """Give the role that a header usually has in a feature table."""
    found = None if header[:1].isdigit() else _ANY_ROLE.fullmatch(header_key(header))
    return found.lastgroup if found else None


def usual_column(table: Table, role: str) -> Column | None:
    """Give the column that has the best of a role's usual headers."""
    return table.find(*FEATURE_HEADERS[role])


def sample_role(header: str) -> str | None:
    """Give the column of `obs` that a header stands for."""
    key = header_key(header)
    return next((role for role, usual in SAMPLE_HEADERS.items() if re.fullmatch(usual, key)), None)


def names_samples(header: str) -> bool:
    return bool(re.fullmatch(SAMPLE_NAME_HEADER, header_key(header)))


def mentions_samples(header: str) -> bool:
    """Tell whether a header may be that of a long table's samples, as "Replicate Name" is."""
    words = r"\b(samples?|files?|filename|replicate|data ?set|run|injection)\b"
    return names_samples(header) or bool(re.search(words, header_words(header)))


def describes_samples(header: str) -> bool:
    """Tell whether a header names something that is commonly known of each sample."""
    traits = "age|bmi|weight|height|sex|gender|dose|time(point)?|visit|week|day|rep(licate)?|plate"
    return bool(
        sample_role(header) or names_samples(header) or re.fullmatch(traits, header_key(header))
    )


def stated_unit(text: str) -> str | None:
    """Give the unit of time that a header, or a cell below it, states.

    >>> stated_unit("RT [min]"), stated_unit("rt_s"), stated_unit("rt")
    ('minutes', 'seconds', None)
    """
    for unit, pattern in (("minutes", _MINUTES), ("seconds", _SECONDS)):
        if re.search(rf"(\b|(rt|time)(?!s$)){pattern}$", header_words(text)):
            return unit
    return None


def has_raw_file_suffix(name: str) -> bool:
    return bool(RAW_FILE_SUFFIX.search(name))


def file_name(location: str) -> str:
    """Give the last part of a Windows or POSIX path or of a URL."""
    return re.split(r"[\\/]", location.rstrip("\\/"))[-1]


class Suggests(Enum):
    """What the header of a column of numbers says about its being a sample."""

    NOTHING = "nothing"
    DOUBT = "doubt"
    """The word of a property beside a number: "SD" is a statistic, but "SD_12" may be a rat."""
    PROPERTY = "property"
    """A charge, a score, a p-value. These do not follow the samples, so values can tell."""
    SUMMARY = "summary"
    """A mean, a maximum, a detection limit. These follow the samples, so values cannot tell."""


AMOUNTS = ("area", "intensity", "abundance", "height")
AMOUNT_PREFIXES = ("peak", "total", "main", "sum")

# The words of the CERTAIN patterns count beside a number too.
_CERTAIN_SUMMARY = re.compile(
    r"\b(mean|average|avg|median|stdev|stddev|variance)\d*\b"
    r"|(mean|average|avg|median|max)(intens|area|abund|height)"
)
_SUMMARY = re.compile(
    r"\b(sd|se|sem|std(?! ?mix)|max|min|maximum|minimum|sum|total(?! area| height)"
    r"|noise|l?lo[dq]|limit|threshold|s n|snr|ave expr)\b"
    r"|^(peak |total )?(intensity|area|height|abundance)$|^(maxint|maxo|int[ob]|sn)$"
)
TEST_WORDS = re.compile(
    r"\b(p|q|adj ?p|t) ?(vals?|values?|adj|stat|test)\d*\b|statistic|fold ?change|\blog ?\d* ?fc\b"
)
_CERTAIN_PROPERTY = re.compile(
    rf"{TEST_WORDS.pattern}|\b(anova|rsd|score|fwhm|vs|vip)\d*\b"
    r"|^(r2|ms2|1 k0|(neg ?)?log ?10 ?[pq]|unnamed[ \d]+)$"
)
_PROPERTY = re.compile(
    r"\b(cv|fc|fold|ratio|counts?|charge|ppm|error|delta|m ?z|rt|retention|mass|weight|width"
    r"|drift|mobility|quality|rank|index|idx|ri|scans?|number|num|frequency|fill|missing"
    r"|detected|detection|percent|pct|isotopes?|cluster|pcgroup|npeaks|peaks|correlation|beta"
    r"|estimate|fdr|loadings?|level|flags?|ids?|code|cid|pubchem|chebi|log ?p|rating|confidence"
    r"|probability|auc|slope|status|presence|dot product|[lu]?ci|[lu]cl|odds|hazard|coef)\b"
    r"|^(a?[ohr]r|lower|upper)\b"
    r"|^((mz|rt)(min|max)|group|class|row|ms ?ms|mslevel|[pqztnrf]|[pq] \w+|n (qc|blank)s?)$"
)
_SPREAD = re.compile(r"\b(sd|se|sem|std|cv)(?![a-z])")
_CENTRAL = re.compile(r"\b(mean|average|avg|median)(?![a-z])")
_PROCESSED = re.compile(r"(norm|normali[sz]ed|corrected|scaled|imputed|log\d*)\b.*")
_REPLICATE = re.compile(r"\d| [a-l]$")
_LONGEST_LABEL = 3


@lru_cache(maxsize=2**16)
def series_of(header: str) -> str:
    """Give a header without the numbers or the letter that tell replicates apart.

    >>> [series_of(header) for header in ("WT_12", "wt b", "Area.1", "Area", "B")]
    ['wt', 'wt', 'area', 'area', 'letter']
    """
    words = header_words(header)
    return "letter" if len(words) == 1 and words.isalpha() else re.sub(r" [a-z]$|[\d ]", "", words)


def suggestions(headers: Sequence[str]) -> list[Suggests]:
    """Say what each header suggests. In a series with a plain header, as R2 with R1, it is plain.

    >>> [x.value for x in suggestions(["adj.P.Val", "QC mean", "SD_12", "R1", "R2", "R3"])]
    ['property', 'summary', 'doubt', 'nothing', 'nothing', 'nothing']
    """
    alone = list(map(_suggestion, headers))
    plain = {series_of(x) for x, own in zip(headers, alone, strict=True) if own is Suggests.NOTHING}
    words = list(map(header_words, headers))
    means = {_CENTRAL.sub("*", text) for text in words if _CENTRAL.search(text)}

    def in_company(header: str, text: str, own: Suggests) -> Suggests:
        if means and _SPREAD.sub("*", text) in means:  # "sd1" beside "mean1"
            return Suggests.SUMMARY
        return Suggests.NOTHING if series_of(header) in plain else own

    found = list(map(in_company, headers, words, alone))
    # Where most headers name properties, of several kinds, "OR 1" and "OR 2" are no rats.
    kinds = Counter(
        series_of(x) for x, own in zip(headers, found, strict=True) if own is not Suggests.NOTHING
    )
    is_results = kinds.total() > len(headers) / 2 and (len(kinds) > 2 or max(kinds.values()) < 3)
    effects = set(effect_columns(headers))
    return [
        Suggests.PROPERTY if header in effects or (is_results and own is Suggests.DOUBT) else own
        for header, own in zip(headers, found, strict=True)
    ]


@lru_cache(maxsize=2**16)
def _suggestion(header: str) -> Suggests:
    words = header_words(header)
    if has_raw_file_suffix(header):
        return Suggests.NOTHING
    is_replicate = _REPLICATE.search(words)
    if _CERTAIN_SUMMARY.search(words) or (not is_replicate and _SUMMARY.search(words)):
        return Suggests.SUMMARY
    counts = re.match(r"[#%] ?[a-zA-Z]|\D+%$", header)
    ratio = "/" in header and re.fullmatch(r"(blank|qc)s? \D+|\D+ (blank|qc)s?", words)
    if counts or ratio or _CERTAIN_PROPERTY.search(words) or feature_role(header):
        return Suggests.PROPERTY
    if _PROPERTY.search(words) or _SUMMARY.search(words):
        return Suggests.DOUBT if is_replicate else Suggests.PROPERTY
    return Suggests.NOTHING


def may_be_a_name(header: str) -> bool:
    """Tell the summaries that are also names or initials, as "Max" and "SD" are."""
    return (
        len(header) < 5 and _suggestion(header) is Suggests.SUMMARY and not names_an_amount(header)
    )


def names_an_amount(header: str) -> bool:
    """Tell whether a header stands for the amounts of all samples, as "Area of PI" does."""
    amounts = "|".join((*AMOUNTS, "into", "value", "response", "conc", "concentration", "amount"))
    return bool(re.search(rf"\b({amounts})\b", header_words(header))) and not re.search(
        r"\d", header_key(header)
    )


def other_measures(headers: Sequence[str]) -> set[str]:
    """Give the headers that stand beside each sample's amount and hold something else of it.

    >>> sorted(other_measures(["S1 area", "S2 area", "S1 RT", "S2 RT", "S1 height", "S2 height"]))
    ['S1 RT', 'S1 height', 'S2 RT', 'S2 height']
    >>> sorted(other_measures(["S1", "S2", "norm_S1", "norm_S2", "S1_rep", "S2_rep"]))
    ['norm_S1', 'norm_S2']
    """
    blocks: dict[str, dict[str, str]] = defaultdict(dict)
    for header in headers:
        words = header_words(header).split()
        blocks[""][" ".join(words)] = header
        for length in range(1, min(_LONGEST_LABEL + 1, len(words))):
            blocks[" ".join(words[:length])][" ".join(words[length:])] = header
            blocks[" ".join(words[-length:])][" ".join(words[:-length])] = header
    labels = (f"{kind} {amount}".strip() for amount in AMOUNTS for kind in (*AMOUNT_PREFIXES, ""))
    amount = next((label for label in (*labels, "raw") if len(blocks.get(label, ())) > 1), "")
    samples = blocks.pop(amount, {})
    # Beside "S1 area", "S1 anything" is no sample. But "Area 1" and "Site 1" may both be.
    any_label = amount not in ("", "raw") and not all(map(str.isdigit, samples))
    found: set[str] = set()
    for label, block in blocks.items():
        # A ratio names two samples, as in "s1/c".
        shared = [
            x
            for name, x in block.items()
            if name in samples or ("/" in x and name.split()[0] in samples)
        ]
        whole = len(samples) if amount else len(block)
        if label and len(shared) > max(1, whole / 2) and (any_label or _is_measure(label)):
            found.update(shared)
    return found - set(samples.values()) if amount else found


def _is_measure(label: str) -> bool:
    return len(label) > 1 and (
        _suggestion(label) in (Suggests.PROPERTY, Suggests.SUMMARY)
        or bool(_PROCESSED.fullmatch(label))
    )
