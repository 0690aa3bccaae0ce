"""Match one pair of studies: choose the route, run it, and describe what it found."""

from dataclasses import replace

import numpy as np
from anndata import AnnData

from featmatch.matching.curves import fit_curves
from featmatch.matching.fused.route import FusedRoute
from featmatch.matching.known_pairs import locate, pairs_by_name
from featmatch.matching.mass_shift import refuse_proton_shift
from featmatch.matching.masses import choose_mass_columns
from featmatch.matching.methods import whole_studies
from featmatch.matching.route import Coupling, shared_specimens
from featmatch.matching.side import Side, check_size
from featmatch.matching.summary import name_agreement, summarise
from featmatch.matching.table import candidate_table
from featmatch.model.arrays import Indices
from featmatch.model.pair import PairMatch, UserPairs
from featmatch.model.progress import Progress, silent
from featmatch.model.settings import MatchSettings

NO_USER_PAIRS = UserPairs()


def match_pair(
    study_a: AnnData,
    study_b: AnnData,
    settings: MatchSettings,
    *,
    names: tuple[str, str],
    user_pairs: UserPairs = NO_USER_PAIRS,
    progress: Progress = silent,
) -> PairMatch:
    """Match two preprocessed studies. Their order, and that of their features, does not matter."""
    for name, study in zip(names, (study_a, study_b), strict=True):
        check_size(name, study.n_vars)
    columns = choose_mass_columns(study_a.var, study_b.var, settings, names)
    a = Side.of(names[0], study_a, columns and columns[0])
    b = Side.of(names[1], study_b, columns and columns[1])
    if columns and settings.mz_shift is None:
        refuse_proton_shift(a, b)

    anchors = np.unique(locate(user_pairs.anchors, a, b), axis=0)
    masses = (a.mass + (settings.mz_shift or 0), b.mass) if columns else None
    named = pairs_by_name(a.features, b.features, masses)
    uses_names = not settings.ignore_names and settings.allows("anchors")
    coupling, without_names = _run_route(
        a, b, anchors, named if uses_names else named[:0], settings, progress
    )

    if columns:
        named = named[coupling.lists(named)]
    if uses_names:
        anchors = _union(anchors, named)
    curves = fit_curves(a, b, coupling, settings.mz_shift or 0.0)
    table = candidate_table(a, b, coupling, named, curves, settings)
    summary = summarise(a, b, coupling, anchors, table, curves, settings)
    agreement = name_agreement(a, b, without_names, named) if without_names else None
    return PairMatch(
        table, replace(summary, mass_column=columns and columns[0], name_agreement=agreement)
    )


def _run_route(
    a: Side, b: Side, anchors: Indices, named: Indices, settings: MatchSettings, progress: Progress
) -> tuple[Coupling, Coupling | None]:
    """The coupling, and the one with the names hidden where that costs nothing more."""
    if b.precedence() < a.precedence():
        mirrored = replace(settings, mz_shift=settings.mz_shift and -settings.mz_shift)
        coupling, hidden = _run_route(b, a, anchors[:, ::-1], named[:, ::-1], mirrored, progress)
        return coupling.transposed(), hidden and hidden.transposed()
    if np.isfinite(a.mass).any():
        route = FusedRoute(a, b, anchors, settings, progress)
        hidden = route.coupling()
        named = named[hidden.lists(named)]
        return route.with_anchors(_union(anchors, named)) if len(named) else hidden, hidden

    # Imported late, since its solvers take long to load.
    from featmatch.matching.blind import match_without_mz

    found = match_without_mz(a, b, _union(anchors, named), settings, progress)
    coupling = replace(
        found,
        pairs=replace(found.pairs, shape=(len(a), len(b))),
        methods=(replace(whole_studies(a, b), has_drift="rt" in found.evidence),),
        specimens=shared_specimens(a, b, found),
    )
    return coupling, None if len(named) else coupling


def _union(pairs: Indices, more: Indices) -> Indices:
    return np.unique(np.vstack([pairs, more]), axis=0)
