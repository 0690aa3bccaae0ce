"""Evidence from neighbours in mass: compounds of one sort feel another column alike."""

import numpy as np

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import (
    CHANCE,
    Context,
    Likelihoods,
    RtCurve,
    Term,
    full_ratios,
)
from featmatch.matching.evidence.retention import cloud_of
from featmatch.matching.masses.window import NOMINAL_MASS
from featmatch.solvers.cloud import Cloud
from featmatch.solvers.pairs import Floats, Indices, Pairs, rank_among_equals
from featmatch.solvers.scores import student, varies

LEAST_VOTE, LEAST_TRUST = 0.05, 0.15
# In a crowd of masses the nearest few homologues say as much as all, at a cost that stays linear.
MOST_PER_STEP, MOST_HOMOLOGUES = 4, 8


def neighbour_terms(candidates: Candidates) -> list[Term]:
    has_times = varies(*candidates.column("rt"))
    return [Homologues(candidates), Analogues(candidates)] if has_times else []


class Homologues(Term):
    """Homologues leave the RT curve together: a second Gromov-Wasserstein term, on gaps in time.

    Two candidates p and q are homologues if their masses differ by a step of a homologous series
    and they elute near each other. If both are matches, the gap in time between them is the same in
    both studies once the curve is taken out, which is to say that their residuals r agree. So

        density(p) = (sum over q of P_q t(r_p - r_q) + k f(r_p)) / (sum over q of P_q + k)

    with the coupling P, a narrow Student density t, the density f around the common curve and k
    pseudo-homologues. The sum is the gradient of the Gromov-Wasserstein objective with kernel t.
    """

    pairs_vote = True

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._links: Pairs | None = None

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        if (curve := context.curve) is None:
            return None
        if self._links is None:
            self._links = _linked_features(self._candidates, curve.time_a)
        voters = np.flatnonzero((context.weights > LEAST_VOTE) & np.isfinite(curve.residual))
        judged, voter = self._ballots(self._links, voters)
        return self._likelihoods(curve, judged, voter, context.weights[voter])

    def _ballots(self, links: Pairs, voters: Indices) -> tuple[Indices, Indices]:
        """Each candidate, beside each voter whose first feature is linked with its own."""
        rows = self._candidates.pairs.rows
        voting = _joined(links.columns, rows[voters], links.shape[0])
        reached = _joined(rows, links.rows[voting.rows], links.shape[0])
        return reached.rows, voters[voting.columns][reached.columns]

    @staticmethod
    def _likelihoods(curve: RtCurve, judged: Indices, voter: Indices, votes: Floats) -> Likelihoods:
        residual, scale, size = curve.residual, curve.scale, len(curve.residual)
        # Far off the curve, a match is about as likely anywhere in the run.
        common = student(residual, scale) + 1
        apart, total = residual[judged] - residual[voter], np.bincount(judged, votes, size)
        nearby = np.array(
            [
                np.bincount(judged, votes * student(apart, width * scale[judged]), size)
                for width in priors.HOMOLOGUE_WIDTHS.values()
            ]
        )
        ratios = (nearby / common + priors.PSEUDO_HOMOLOGUES) / (total + priors.PSEUDO_HOMOLOGUES)
        known = np.isfinite(residual)
        return Likelihoods(
            full_ratios(ratios[:, known], known), priors.HOMOLOGUE_COUNTS, tied=CHANCE.start
        )


class Analogues(Term):
    """The cloud of retention times among compounds of similar mass and mass defect.

    Between unlike columns, lipids, amino acids and sugars each have a relation of their own, even
    where all together show none. The mass defect tells them apart, as it grows with the hydrogens.
    """

    favours_strong = pairs_vote = True

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._known = np.isfinite(np.add(*candidates.column("rt")))
        self._cloud: Cloud | None = None

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        # Beside a tight curve, they would only repeat what it says.
        trust = context.curve.cloud_share if context.curve else 1.0
        if trust < LEAST_TRUST:
            return None
        if self._cloud is None:
            mass = self._candidates.mass[self._known]
            defect_ppm = 1e6 * (1 - np.rint(mass / NOMINAL_MASS) / mass)
            traits = [np.log(mass) / priors.ANALOGUE_LOG_MASS, defect_ppm / priors.ANALOGUE_DEFECT]
            self._cloud = cloud_of(
                self._candidates, self._known, priors.ANALOGUE_BANDWIDTH, np.array(traits)
            )
        ratios = self._cloud.ratios(context.weights[self._known], priors.ANALOGUE_PSEUDO_PAIRS)
        return Likelihoods(
            full_ratios(ratios[None], self._known), priors.ANALOGUE_COUNTS, trust=trust
        )


def _linked_features(candidates: Candidates, time: Floats) -> Pairs:
    """Ordered pairs of the first study's features that are homologues, sorted by the first."""
    mass, window = candidates.a.mass, candidates.formula_window
    listed = np.where(candidates.pairs.row_sums(candidates.is_real) > 0, mass, np.nan)
    steps = [
        window.moved(step).pairs(listed, mass, most_each=MOST_PER_STEP)
        for step in priors.HOMOLOGUE_STEPS.values()
    ]
    lighter, heavier = (
        np.concatenate(ends) for ends in zip(*((s.rows, s.columns) for s in steps), strict=True)
    )
    near = np.abs(time[lighter] - time[heavier]) < priors.HOMOLOGUE_REACH
    links = Pairs(lighter[near], heavier[near], (len(mass), len(mass)))
    links = links.followed_by(links.transposed())
    links = links[np.lexsort((np.abs(time[links.rows] - time[links.columns]), links.rows))]
    return links[rank_among_equals(links.rows) < MOST_HOMOLOGUES]


def _joined(keys: Indices, sorted_keys: Indices, n_keys: int) -> Pairs:
    """The positions in the two arrays of all pairs of equal keys."""
    counts = np.bincount(sorted_keys, minlength=n_keys)
    return Pairs.of_ranges((np.cumsum(counts) - counts)[keys], counts[keys], len(sorted_keys))
