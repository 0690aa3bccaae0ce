"""Write a result's folder."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd
from anndata import AnnData

from featmatch.export.h5ad import write_merged_h5ad
from featmatch.export.merged import REPORT, ValueWriter, inputs_in, result_folder, write_exports
from featmatch.export.output_folder import files_in
from featmatch.export.store import RECORD, write_record, write_store
from featmatch.export.tables import write_csv, write_csv_parts
from featmatch.merging.annotation.records import annotated_input
from featmatch.merging.harmonising import (
    correction_warnings,
    corrections_in_methods,
    corrections_of,
    describe_corrections,
)
from featmatch.merging.members import pair_tables
from featmatch.merging.pooled import merged_parts
from featmatch.model.progress import Progress
from featmatch.model.records import Records
from featmatch.model.run import FORMAT_VERSION, Outcome, RunRecord
from featmatch.result.tables import listed_pairs
from featmatch.views.report import pooled_charts, write_report


def write_result(
    records: Records,
    path: str | os.PathLike[str],
    *,
    force: bool,
    exports: Collection[str],
    report: bool,
    progress: Progress,
) -> RunRecord:
    """Give the run's record as it was saved, with the outcome and the files."""
    run, studies, consensus = records.run, records.studies, records.consensus
    inputs = run.input_paths or list(inputs_in(path, run))
    output = result_folder(
        path, force=force, inputs=inputs, studies=studies, exports=exports, report=report
    )
    with output.staging(last=RECORD) as folder:
        with ValueWriter(folder) as writer:
            for done, (name, study) in enumerate(studies.items()):
                progress("Writing the annotated studies", done, len(studies))
                writer.write_annotated(name, annotated_input(study, name, consensus))
            progress("Merging", 0, None)
            merged, values = merged_parts(studies, consensus, run, run.settings.merging)
            progress("Writing the merged table", 0, None)
            writer.write_merged(merged, values)
            write_exports(records, merged, values, folder, exports)
            write_merged_h5ad(merged, values, folder / "merged.h5ad")
            matches = listed_pairs(records.pairs, consensus.members, accepted_only=True)
            outcome = _outcome(records, matches, merged)
            warnings = dict.fromkeys([*run.warnings, *correction_warnings(corrections_of(merged))])
            run = replace(run, warnings=tuple(warnings))
            charts = pooled_charts(records, merged) if report else []
            del merged  # The largest object of the run makes room for the rest.

            if report:
                progress("Writing the report", 0, None)
                write_report(replace(records, run=run), charts, outcome, folder / REPORT)
            progress("Writing the matches", 0, None)
            _write_pairs(records, matches, folder)
            write_store(folder, records)
            progress("Writing merged.csv", 0, None)

        files = tuple(files_in(folder))
        run = replace(run, format_version=FORMAT_VERSION, outcome=outcome, files=files)
        write_record(run, folder)
    return run


def _write_pairs(records: Records, matches: pd.DataFrame, folder: Path) -> None:
    write_csv(matches, folder / "matches.csv")
    candidates = pair_tables(records.pairs, records.consensus.members, accepted_only=False)
    write_csv_parts(candidates, folder / "candidates.csv", list(matches.columns))
    write_csv(records.consensus.conflicts, folder / "annotation_conflicts.csv")


def _outcome(records: Records, matches: pd.DataFrame, merged: AnnData) -> Outcome:
    features, transfers = records.consensus.features, records.consensus.transfers
    return Outcome(
        n_matches=len(matches),
        n_overruled_matches=int(matches["consensus_id"].isna().sum()),
        n_consensus_features=len(features),
        n_shared_features=int((features["n_studies"] > 1).sum()),
        n_merged_features=merged.n_vars,
        n_merged_samples=merged.n_obs,
        n_names_transferred=int(transfers["name"].count()),
        n_name_conflicts=int(features["name_conflict"].sum()),
        n_mass_mismatches=int((transfers["mass_check"] == "mismatch").sum()),
        n_split_peaks=int(features["split_peak"].sum()),
        n_high_in_blanks=int(features["high_in_blanks"].sum()),
        n_repeated_specimens=int(records.consensus.samples["repeated_specimen"].sum()),
        corrections=tuple(describe_corrections(corrections_of(merged))),
        corrections_in_methods=tuple(corrections_in_methods(corrections_of(merged))),
    )
