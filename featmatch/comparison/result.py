"""The result of a comparison, and its files."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from featmatch.comparison.page import comparison_page
from featmatch.comparison.records import Methods
from featmatch.comparison.text import (
    CORRECTED_FIRST,
    count_findings,
    describe_samples,
    findings,
    methods_paragraph,
)
from featmatch.export.output_folder import OutputFolder
from featmatch.export.tables import write_csv
from featmatch.merging.harmonising import describe_corrections
from featmatch.model.columns import escape

_ION_MODES = ("positive", "negative")
FILES = (
    "effects.csv",
    "compare.html",
    "mummichog.tsv",
    *(f"mummichog_{m}.tsv" for m in _ION_MODES),
)
"""All that a comparison may write."""


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each feature's effect in each study and over all of them.

    Attributes
    ----------
    effects
        A row for each feature, by rising p-value, as in effects.csv.
    methods
        The record of the question, the samples, the models and the corrections.
    """

    effects: pd.DataFrame
    methods: Methods

    @property
    def hits(self) -> pd.DataFrame:
        """The rows of `effects` whose q-value is within the false discovery rate."""
        return self.effects[self.effects["q_value"] <= self.methods.question.fdr]

    def summary(self) -> str:
        """The question, the samples, the findings and what was done, in words."""
        question = self.methods.question
        left_out = "; ".join(f"{n:,} {reason}" for reason, n in self.methods.left_out.items())
        lines = [
            question.title,
            *(f"  {study.name}: {describe_samples(study)}" for study in self.methods.studies),
            "",
            findings(count_findings(self.effects, question.fdr), question.fdr),
            *self.methods.cautions,
            "",
            *([f"Injections left out: {left_out}."] if left_out else []),
            *self.methods.exclusions,
            *self.methods.notes,
            *describe_corrections(self.methods.corrections, steps=CORRECTED_FIRST),
        ]
        return "\n".join(lines).strip()

    def methods_text(self) -> str:
        """A paragraph for the methods section of a paper."""
        return methods_paragraph(self.methods)

    def write(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write effects.csv, compare.html and mummichog.tsv. A folder in use needs `force`."""
        with OutputFolder(folder, force=force, replaces=FILES).staging() as staged:
            self.write_into(staged)

    def write_into(self, folder: Path) -> list[str]:
        """Write the files straight into an existing folder, and give their names."""
        write_csv(self.effects, folder / "effects.csv")
        page = comparison_page(self.effects, self.methods)
        (folder / "compare.html").write_text(page, encoding="utf-8")
        peak_lists = _peak_lists(self.effects)
        for name, table in peak_lists.items():
            table.to_csv(folder / name, sep="\t", index=False, lineterminator="\n", na_rep="NA")
        return [*FILES[:2], *peak_lists]

    def __repr__(self) -> str:
        counts = count_findings(self.effects, self.methods.question.fdr)
        return (
            f"Comparison({self.methods.question.title}; {counts.tested:,} features tested, "
            f"{counts.hits:,} hits, {counts.replicated:,} replicate)"
        )


def _peak_lists(effects: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """All tested features for pathway analysis, by file name. The rest are the hits' background.

    mummichog reads the first five columns by position and needs numbers in four. MetaboAnalyst
    finds its columns by these headers. mummichog takes one ion mode at a time, so where there are
    two, each gets a file as well.
    """
    rows = effects.dropna(subset=["p_value", "mz"])
    if rows["rt"].notna().any():
        rows = rows.dropna(subset="rt")
    table = pd.DataFrame(
        {
            "m.z": rows["mz"],
            "r.t": (60 * rows["rt"].fillna(0)).round(3),
            "p.value": rows["p_value"],
            "t.score": rows["z"],
            "id": [escape("_".join(text.split())) for text in rows["id"]],
            "mode": rows["polarity"],
        }
    )
    if table["mode"].nunique() < 2:
        return {"mummichog.tsv": table} if len(table) else {}
    by_mode = {f"mummichog_{mode}.tsv": table[table["mode"] == mode] for mode in _ION_MODES}
    # MetaboAnalyst refuses a list of both modes in which any is unknown.
    return {"mummichog.tsv": table.dropna(subset="mode"), **by_mode}
