"""The programs whose tables are recognised, described as data.

Patterns for headers are matched against their keys (lower-case letters and digits), except those
in `samples` and `per_sample`, which see the header as written.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from featmatch.readers.cells.table import Row, Table, header_key, looks_numeric
from featmatch.readers.layout.opening import feature_header
from featmatch.readers.producers import quirks
from featmatch.readers.vocabulary.headers import FEATURE_HEADERS


@dataclass(frozen=True)
class Producer:
    name: str
    signature: tuple[str, ...] = ()
    """Each pattern fits some header of this producer's tables."""
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Headers by role, the best first, in place of the usual ones. () means there is none."""
    rt_unit: str | None = None
    samples: tuple[str, ...] = ()
    """Headers of sample columns, with the name as group 1. The first pattern that fits is used."""
    per_sample: str | None = None
    """Headers of other columns that there is one of for each sample. They are left out."""
    samples_after: str | None = None
    """The last of the columns that precede the samples."""
    not_samples: str | None = None
    prepare: Callable[[Table], Table] | None = None
    """Deals with what a description cannot."""
    marks_samples: bool = False
    """Whether only the columns that `prepare` or the format marks are samples."""
    usual_headers_only: bool = False
    """Whether columns under other headers get no role, since `prepare` has dealt with them."""
    spectra: str | None = None
    """The column whose cells are MS/MS spectra."""
    own_export: bool = False
    """Whether featmatch wrote it, so that all its text is meant as it stands."""

    def is_per_sample(self, header: str) -> bool:
        return bool(self.per_sample and re.fullmatch(self.per_sample, header, re.I))

    def is_no_sample(self, key: str) -> bool:
        return bool(self.not_samples and re.fullmatch(self.not_samples, key))


UNKNOWN = Producer("feature table")
_OWN_COLUMNS = {role: (header_key(role),) for role in FEATURE_HEADERS}

MERGED_FORMAT = "featmatch merged table"
MERGED = Producer(
    MERGED_FORMAT,
    ("id", "namesource", "nameconflict", "nstudies"),
    _OWN_COLUMNS,
    rt_unit="minutes",
    prepare=quirks.merged,
    marks_samples=True,
    own_export=True,
)

XCMS = Producer(
    "XCMS",
    ("mzmed|mzmin", "rtmed|rtmax", "mzmed|npeaks"),
    {
        "id": ("rowid", *FEATURE_HEADERS["id"], "variablemetadata|name", "featureidx|x"),
        "name": ("(compound|metabolite)(name)?|annotation|identification", "name"),
        "adduct": ("bestion", "adduct"),
    },
    rt_unit="seconds",
    not_samples="featureidx|identifiedbyn|featuregroup|log2fold",
    prepare=quirks.xcms,
)

OPENMS = Producer(
    "OpenMS TextExporter",
    ("rtcf", "mzcf"),
    {"id": ("id",), "mz": ("mzcf", "mz"), "rt": ("rtcf", "rt")},
    rt_unit="seconds",
    samples=(r"(intensity_\d+)",),
    per_sample=r"(rt|mz|intensity|charge|width|quality)_\d+",
    marks_samples=True,
)

PRODUCERS = (
    MERGED,
    Producer(
        "featmatch annotated study",
        ("id", "nametransferred", "namesource", "consensusid"),
        _OWN_COLUMNS,
        rt_unit="minutes",
        prepare=quirks.annotated,
        marks_samples=True,
        own_export=True,
    ),
    Producer(
        "MS-DIAL",
        ("alignmentid|averagertmin", "averagemz|averagertmin", "averagemz|alignmentid"),
        {"id": ("alignmentid",), "mz": ("averagemz", "quantmass"), "name": ("metabolitename",)},
        rt_unit="minutes",
        samples_after="msmsspectrum|eispectrum",
        prepare=quirks.msdial,
        spectra="msmsspectrum",
    ),
    Producer(
        "MS-DIAL peak list",
        ("peakid", "precursormz", "rtleftmin", "height"),
        {"name": ("title|name",)},
        spectra="msmsspectrum",
        marks_samples=True,
    ),
    Producer(
        "Progenesis QI",
        (
            "compound",
            "mz|retentiontimemin",
            "(normali[sz]ed|raw)abundance|chromatographicpeakwidthmin|accepteddescription",
        ),
        {
            "id": ("compound",),
            "name": ("accepteddescription", "description"),
            "database_id": ("acceptedcompoundid",),
        },
        per_sample="(Normalised|Raw) abundance: .*",
        prepare=quirks.progenesis,
    ),
    Producer(
        "Compound Discoverer",
        (
            "rt(in)?min",
            r"calcmw|molecularweight|(norm)?area.+f\d+",
            "(norm|group)?area.+|annot.+|checked|tags",
        ),
        {"id": ("(compounds?|feature)?id",), "adduct": ("referenceion",)},
        # R and the program's scripting node write dots, spaces or underscores for punctuation.
        samples=tuple(
            pattern
            for area in ("Area", r"Norm[\W_]*Area")
            for pattern in (rf"{area} ?: *(.+?)(?: *\(F\d+\))?", rf"{area}[\W_]+(.+?)[\W_]+F\d+\W?")
        ),
        per_sample=r".+[\W_]F\d+\W?",
        not_samples="(group)?area.*",
        prepare=quirks.compound_discoverer,
    ),
    Producer(
        "MZmine",
        ("rowmz", "rowretentiontime|rowid"),
        {
            "id": ("rowid",),
            "name": ("rowidentitymainid", "rowidentity", "rowidentityallids", "name|compoundname"),
            "neutral_mass": ("neutralmmass",),
        },
        rt_unit="minutes",
        samples=(r"(.+?)[ ._]+Peak[ ._]area", r"(.+?)[ ._]+Peak[ ._]height"),
        per_sample=r".+[ ._](Peak|Feature)[ ._](area|height|status|m.z|RT|name|charge|duration"
        r"|FWHM|tailing|asymmetry|..?data).*",
    ),
    Producer(
        "MZmine modular",
        ("mz", "datafile.+(area|height)"),
        {"neutral_mass": ("ionidentitiesneutralmass",)},
        rt_unit="minutes",
        samples=(r"datafile:(.+):area", r"datafile:(.+):height"),
        per_sample="datafile:.*",
        prepare=quirks.mzmine_modular,
        usual_headers_only=True,
    ),
    Producer(
        "MetaboScape",
        ("featureid", "rt", "pepmass"),
        {"mz": (), "neutral_mass": ("pepmass",), "name": ("namemetaboscape", "name")},
        rt_unit="seconds",
        samples_after="maxintensity",
    ),
    Producer(
        "MetaboScape",
        ("mzmeas|mmeas", "mmeas|ions|msigma|boxplot"),
        {"id": ("bucketlabel|featureid|id",), "neutral_mass": ("mmeas",), "name": ("name",)},
        not_samples="boxplot|include|aq|msigma|δ.*|annotations?.*|mob1k0|.*meanintensity",
    ),
    Producer(
        "asari",
        ("(peak)?idnumber", "mz", "rtime"),
        {"id": ("(peak)?idnumber",)},
        rt_unit="seconds",
        samples_after="detectioncounts",
    ),
    Producer(
        "El-MAVEN",
        ("groupid", "medmz", "medrt"),
        {"id": ("groupid",), "name": ("compound",), "database_id": ("compoundid",)},
        rt_unit="minutes",
        samples=(r"(.+) \(intensity\)",),
        per_sample=r".+ \(RT width\)",
        samples_after="parent",
        not_samples="label|parent|ms2(eventcount|purity)|frag.+matched|ticmatched|.*dotproduct",
    ),
    Producer(
        "MetaboLights MAF",
        ("masstocharge", "smallmoleculeabundancesub|databaseidentifier|metaboliteidentification"),
        {
            "id": ("(feature)?id",),
            "name": ("metaboliteidentification", "description"),
            "database_id": ("databaseidentifier", "identifier"),
            "identification_level": ("reliability",),
        },
        samples_after="smallmoleculeabundancestderrorsub",
        not_samples="smallmolecule.*|taxid|species|database.*|uri|searchengine.*|fragmentation"
        "|modifications|comment.*",
        prepare=quirks.maf,
    ),
    replace(
        XCMS,
        name="XCMS Online",
        signature=("mzmed", "featureidx|updown"),
        rt_unit=None,
    ),
    XCMS,
    Producer(
        "Agilent Mass Profiler",
        ("mass", "(ms1?)?compositespectrum|compoundalgo"),
        {"id": ("compound",), "neutral_mass": ("mass",), "name": ("compoundname", "compound")},
        rt_unit="minutes",
        samples=(r"(.+?) *[(:] *raw\)?", r"\[Area\] *(.+)", r"(.+?) *[(:].*normalized\)?"),
        per_sample=r".+[(:].*(normalized|raw)\)?|\[.+\] *.+",
    ),
    Producer(
        "Agilent Profinder",
        ("massavg", "rtavg"),
        {
            "id": ("group|id",),
            "neutral_mass": ("massavg",),
            "rt": ("rtavg",),
            "name": ("(compound)?name",),
        },
        rt_unit="minutes",
        samples=tuple(rf"\[{amount}\] *(.+)" for amount in ("Area", "Vol", "Height")),
        per_sample=r"\[.+\] *.+",
    ),
    Producer(
        "Agilent compound table",
        ("compoundname", "formula", "mass", "rt", "casid"),
        {"id": ("id",)},
        rt_unit="minutes",
        prepare=quirks.agilent,
    ),
    OPENMS,
    Producer(
        "UmetaFlow",
        ("mz", "rt", "quality", "charge", ".+mzml"),
        rt_unit="seconds",
    ),
    Producer(
        "Eclipse input",
        ("compoundid", "mz", "rt", "annotationid|intensity"),
        {"id": ("compoundid",), "name": ("metabolite", "annotationid", "name")},
    ),
)


def recognise(headers: Sequence[str]) -> Producer:
    keys = "\n".join(header_key(header) for header in headers if not looks_numeric(header))
    for producer in PRODUCERS:
        if all(re.search(f"^({pattern})$", keys, re.M) for pattern in producer.signature):
            return producer
    return UNKNOWN


def find_header(rows: Sequence[Row]) -> int:
    """Give the position of a known producer's header, or else of the likeliest one."""
    known = (at for at, row in enumerate(rows) if recognise(row) is not UNKNOWN)
    at = next(known, None)
    return feature_header(rows) if at is None else at
