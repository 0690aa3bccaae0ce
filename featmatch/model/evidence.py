"""The one list of the kinds of evidence.

It gives the choices of `--evidence`, the `evidence_<kind>` columns, and the words of the report and
of `explain`. Each kind is learnt by its terms in `featmatch.matching.evidence`.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EvidenceKind:
    name: str
    label: str
    compares: str = ""
    """What stands beside the odds in `explain`."""
    in_methods: str
    """A noun phrase for the methods paragraph."""
    if_used: str
    if_ignored: str
    """The studies have what it takes, but it does not tell matches from other pairs."""
    if_absent: str
    needs_mz: bool = False


EVIDENCE = (
    EvidenceKind(
        name="mz",
        label="m/z",
        in_methods="m/z",
        if_used="The m/z errors of matches are smaller than the window.",
        if_ignored="Within the window, m/z does not tell matches from other pairs.",
        if_absent="The masses are whole numbers or too few, so they only set the candidates.",
        needs_mz=True,
    ),
    EvidenceKind(
        name="rt",
        label="retention time",
        in_methods="retention time",
        if_used="Retention times follow one drift curve.",
        if_ignored="The retention times of the two studies are unrelated, and were ignored.",
        if_absent="At least one study has no retention times, or there are too few pairs.",
    ),
    EvidenceKind(
        name="level",
        label="intensity",
        compares="how high and how variable",
        in_methods="the distribution of intensities",
        if_used="Matched features agree in the level, spread or shape of their intensities.",
        if_ignored="Intensity level, spread and shape do not agree between the studies, and were "
        "ignored.",
        if_absent="At least one study has no intensities, or there are too few pairs.",
    ),
    EvidenceKind(
        name="correlation",
        label="correlations",
        compares="with the other matched features",
        in_methods="a Gromov-Wasserstein comparison of the features' correlations",
        if_used="Matched features correlate with the same other features.",
        if_ignored="The correlations do not agree between the studies, and were ignored.",
        if_absent="There are too few samples (under 5 in a study) or possible pairs to correlate.",
    ),
    EvidenceKind(
        name="samples",
        label="shared samples",
        compares="across the samples in both studies",
        in_methods="intensities in samples that both studies measured",
        if_used="Matched features rise and fall together across the samples that both studies "
        "measured.",
        if_ignored="Matched features do not rise and fall together across the samples that seem "
        "to be shared, so those were ignored.",
        if_absent="The studies share fewer than 5 specimens.",
    ),
    EvidenceKind(
        name="anchors",
        label="known pairs",
        compares="same name, or a pair that you gave",
        in_methods="pairs known beforehand",
        if_used="Known pairs, or the names of the features, were taken into account.",
        if_ignored="The data contradict the known pairs, which were ignored.",
        if_absent="No known pairs are among the candidates.",
    ),
    EvidenceKind(
        name="neighbours",
        label="similar masses",
        compares="its retention, beside that of homologues and like compounds",
        in_methods="the retention of homologues and of compounds of similar mass",
        if_used="Homologues and compounds of similar mass shift in retention together.",
        if_ignored="Compounds of similar mass say no more than retention time does, and were "
        "ignored.",
        if_absent="It takes retention times in both studies.",
        needs_mz=True,
    ),
    EvidenceKind(
        name="spectra",
        label="MS/MS spectra",
        compares="the fragments",
        in_methods="the similarity of MS/MS spectra",
        if_used="Matched features break into the same fragments.",
        if_ignored="The spectra do not agree between the studies, and were ignored.",
        if_absent="Fewer than 10 candidate pairs have a spectrum in both studies.",
        needs_mz=True,
    ),
    EvidenceKind(
        name="ccs",
        label="cross section",
        compares="beyond what the mass implies",
        in_methods="collision cross sections",
        if_used="Matched features agree in collision cross section.",
        if_ignored="The cross sections do not agree between the studies, and were ignored.",
        if_absent="At least one study has no collision cross sections.",
        needs_mz=True,
    ),
)

EVIDENCE_KINDS = tuple(kind.name for kind in EVIDENCE)
EVIDENCE_LABELS = {kind.name: kind.label for kind in EVIDENCE}
