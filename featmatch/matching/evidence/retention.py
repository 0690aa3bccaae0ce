"""Evidence from retention time, in any unit: a curve that rises or falls, or a loose cloud."""

import numpy as np
from numpy.typing import NDArray

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import (
    CHANCE,
    MATCHES,
    Context,
    Likelihoods,
    RtCurve,
    Term,
    full_ratios,
    residual_densities,
)
from featmatch.matching.masses import NOMINAL_MASS
from featmatch.model.arrays import Floats, Indices
from featmatch.solvers.partial_matching import Pairs, rank_among_equals
from featmatch.solvers.scores import Cloud, bell, student, varies, weighted_correlation
from featmatch.solvers.trend import Trend, blurred, likeliest_track, on_monotone_path

# Times are in shares of the run, and clipped to this range.
EARLIEST, LATEST, CELLS_PER_RUN = -1, 2, 200
MOST_KNOTS, SCALE_FLOORS = 60, (2e-4, 0.005)
# Tracking takes a step for each feature. With more, a grid is fine enough to find the curve.
MOST_TRACKED, LEAST_WEIGHT = 200, 1e-4
# A curve that was given up this often is not sought again.
MOST_STARTS = 3
NEGLIGIBLE_CLOUD = 0.005
_MATCH_BLEND = (priors.MATCH_COUNTS @ priors.RT_COUNTS[MATCHES, :-1]).astype(np.float32)

# Isomers' gaps, residuals and scales are tabulated on this one grid.
SMALLEST, CELLS_PER_DOUBLING, N_CELLS = 2e-4, 4, 52
GRID = SMALLEST * 2 ** (np.arange(N_CELLS) / CELLS_PER_DOUBLING)
# Residual x gap x scale: the density of the residual, if the gap may have either sign and is
# itself known to about a quarter.
_RESIDUAL, _GAP = GRID[:, None, None], GRID[None, :, None]
_WIDTH = np.hypot(GRID, 0.25 * _GAP)
_BLUR = (student(_RESIDUAL - _GAP, _WIDTH) + student(_RESIDUAL + _GAP, _WIDTH)) / 2


def rt_terms(candidates: Candidates) -> list[Term]:
    return [Retention(candidates)] if varies(*candidates.column("rt")) else []


class Retention(Term):
    """The ratio for each shape is (1 - c) x that around the curve + c x that in the cloud.

    The cloud's share c grows with the scatter around the curve, and is 1 where there is no curve.

    For the curve, both runs are scaled to about 0..1, and their difference is modelled along their
    mean. That treats the two studies alike, and lets the curve be as steep as it can be flat. With
    scaled times x and y, u = (x + y) / 2 and the residual r = y - x - curve(u), a shape of density
    f has the ratio f(r) p(u) / (p(x) p(y)), where each p is a density of times. A falling curve is
    a rising one with y reversed.
    """

    favours_strong = True

    def __init__(self, candidates: Candidates) -> None:
        a, b = candidates.column("rt")
        self._known = known = np.isfinite(a + b)
        self._time_a = _scaled(candidates.a.column("rt"), a[known])
        self._time_b = _scaled(candidates.b.column("rt"), b[known])
        pairs = candidates.pairs[known]
        self._x, self._y = x, y = self._time_a[pairs.rows], self._time_b[pairs.columns]
        self._rivals, self._traits = (
            candidates.rivalry.rows[known],
            candidates.noise_traits[:, known],
        )
        rounding = max(np.diff(np.unique(times)).min() for times in (x, y))
        self._smallest = float(np.clip(rounding / 2, *SCALE_FLOORS))
        self._by_chance = _density(x) * _density(y)
        self._gaps = IsomerGaps(candidates, [self._time_a, self._time_b])
        self._candidates = candidates
        self._cloud: Cloud | None = None
        self._trend: Trend | None = None
        self._on_curve: NDArray[np.floating] = np.ones(len(x))
        self._rises, self._n_starts = True, 0
        self.curve: RtCurve | None = None

    def refit(self, context: Context, restart: bool) -> Likelihoods:
        weights = context.weights[self._known] + 1e-9
        trend = self._trend = self._refitted_trend(weights, restart)
        if trend is None:
            self.curve, ratios = None, self._in_cloud(weights)
        else:
            self.curve = self._described(trend, weights)
            ratios = self._around_curve(trend, weights)
            if (share := self.curve.cloud_share) > NEGLIGIBLE_CLOUD:
                ratios = (1 - share) * ratios + share * self._in_cloud(weights)
        return Likelihoods(
            full_ratios(ratios, self._known), priors.RT_COUNTS, most_unrelated=priors.MOST_RT_STRAYS
        )

    def _refitted_trend(self, weights: Floats, restart: bool) -> Trend | None:
        """The first start needs no clear slope, which crowds of isomers hide in a short list."""
        slope = _slope(self._x, self._y, weights)
        is_clear = abs(slope) >= priors.SMALLEST_RT_SLOPE
        if self._trend and not restart and is_clear and self._rises == (slope > 0):
            self._trend.refit(weights * self._on_curve + 1e-9)
            return self._trend
        if self._n_starts and not (is_clear and self._n_starts < MOST_STARTS):
            return None
        self._n_starts += 1
        self._rises = slope > -priors.SMALLEST_RT_SLOPE
        return self._first_trend(weights)

    def _oriented(self, time_b: Floats) -> Floats:
        return time_b if self._rises else 1 - time_b

    def _first_trend(self, weights: Floats) -> Trend:
        """Start from the likeliest track, or where that costs too much, from a path on a grid."""
        x, y = self._x, self._oriented(self._y)
        is_listed = weights > LEAST_WEIGHT * weights.max()
        if len(np.unique(self._rivals[is_listed])) <= MOST_TRACKED:
            start = weights = self._on_track(y, weights, np.flatnonzero(is_listed)) + 1e-9
        else:
            n_bins = int(np.clip(1.2 * np.sqrt(weights.sum()), 8, 64))
            start = weights * (on_monotone_path(x, y, weights, n_bins) + 1e-9)
        trend = Trend(
            (x + y) / 2,
            y - x,
            self._traits,
            start,
            most_knots=MOST_KNOTS,
            smallest_scale=self._smallest,
            groups=self._rivals,
        )
        trend.refit(weights)
        return trend

    def _on_track(self, y: Floats, weights: Floats, listed: Indices) -> Floats:
        """1 for the pairs on the likeliest track.

        Their weights are flattened first, since a standard's partner is often not the strongest.
        """
        rivals, shares = self._rivals[listed], np.sqrt(weights[listed])
        shares /= np.bincount(rivals, shares)[rivals]
        track = likeliest_track(self._x[listed], y[listed], shares / _density(y)[listed], rivals)
        on_track = np.zeros(len(weights))
        on_track[listed[track]] = 1
        return on_track if len(track) > 2 else weights

    def _around_curve(self, trend: Trend, weights: Floats) -> NDArray[np.floating]:
        bells = residual_densities(trend.residual, trend.scale)
        ratios = np.vstack([bells, self._gaps.densities(trend.residual, trend.scale)])
        # A match that lies off the curve as an isomer would says nothing of the scatter around it.
        # Counted in, it would widen the band, let in more isomers, and so on.
        self._on_curve = _MATCH_BLEND[: len(bells)] @ bells / (_MATCH_BLEND @ ratios + 1e-30)
        along = (self._x + self._oriented(self._y)) / 2
        return ratios * (_density(along, weights) / self._by_chance).astype(np.float32)

    def _in_cloud(self, weights: Floats) -> NDArray[np.floating]:
        """The shapes near the curve become the matches' cloud, and the wide gaps a fainter one."""
        self._cloud = self._cloud or cloud_of(self._candidates, self._known, priors.CLOUD_BANDWIDTH)
        followed = np.repeat(
            [priors.CLOUD_FOLLOWED_BY_MATCHES, priors.CLOUD_FOLLOWED_BY_ISOMERS],
            [len(priors.BELLS) + 1, 2],
        )
        return 1 + np.outer(followed, self._cloud.ratios(weights, priors.CLOUD_PSEUDO_PAIRS) - 1)

    def _described(self, trend: Trend, weights: Floats) -> RtCurve:
        residual, scale = np.full((2, len(self._known)), np.nan)
        residual[self._known], scale[self._known] = trend.residual, trend.scale
        scatter = float(np.exp(np.average(np.log(trend.scale), weights=weights)))
        times = self._time_a, self._oriented(self._time_b)
        return RtCurve(*times, residual, scale, scatter, self._rises, self._gaps.twin_share)


# A fold holds blocks of this many Da, so that rivals and isotopes seldom vote for each other.
N_FOLDS, FOLD_WIDTH = 6, 7


def cloud_of(
    candidates: Candidates,
    known: NDArray[np.bool_],
    bandwidth: float,
    traits: Floats | None = None,
) -> Cloud:
    """The `known` candidates in the plane of their two RT ranks."""
    pairs = candidates.pairs[known]
    x, y = candidates.a.ranks("rt")[pairs.rows], candidates.b.ranks("rt")[pairs.columns]
    folds = (candidates.mass[known] // FOLD_WIDTH).astype(np.intp) % N_FOLDS
    return Cloud(x, y, bandwidth, folds, traits)


class IsomerGaps:
    """How far apart isomers elute. It is learnt within each study, where no pair is a match.

    Between the studies the same gaps appear as residuals from the curve, blurred by the scatter of
    the matches. Learning them there would confuse near isomers with poorly measured matches.
    """

    def __init__(self, candidates: Candidates, times: list[Floats]) -> None:
        """`times` has each study's scaled retention times."""
        expected = bell(np.log(GRID / priors.ISOMER_GAP), priors.ISOMER_GAP_LOG_DEVIATION)
        counts = priors.ISOMER_GAP_PSEUDO_PAIRS * expected / expected.sum()
        real, same_formula = candidates.pairs, candidates.same_formula * candidates.is_real
        sides, ends = (candidates.a, candidates.b), (real, real.transposed())
        for side, own, time, pairs in zip(sides, candidates.own_isomers, times, ends, strict=True):
            own = own[np.isfinite(time[own.rows] + time[own.columns])]
            # What matters are the isomers of likely matches. A background ion with dozens of
            # peaks must not stand for all of them.
            crowd = own.row_sums(np.ones(len(own)))[own.rows]
            weights = np.sqrt(side.strength[own.rows] * side.strength[own.columns] / crowd)
            weights *= pairs.row_maxima(same_formula)[own.rows]
            counts += np.bincount(_cells(time[own.rows] - time[own.columns]), weights, N_CELLS)
        is_twin = GRID < priors.TWIN_GAP
        self.twin_share = float(counts[is_twin].sum() / counts.sum())
        shares = [counts * own / counts[own].sum() for own in (is_twin, ~is_twin)]
        self._table = np.einsum("kg,rgs->krs", shares, _BLUR).astype(np.float32).reshape(2, -1)

    def densities(self, residual: Floats, scale: Floats) -> NDArray[np.float32]:
        """The density of each residual among twins, among near isomers, and among all others."""
        twins, isomers = self._table.take(_cells(residual) * N_CELLS + _cells(scale), axis=1)
        return np.array([twins, isomers * (np.abs(residual) < priors.FURTHEST_MATCH), isomers])


def _cells(values: Floats) -> Indices:
    doublings = np.log2(np.clip(np.abs(values), SMALLEST, GRID[-1]) / SMALLEST, dtype=np.float32)
    return np.rint(doublings * CELLS_PER_DOUBLING).astype(np.intp)


def _slope(x: Floats, y: Floats, weights: Floats) -> float:
    """How clearly late goes with late: Fisher's z of the correlation, in standard errors."""
    correlation = weighted_correlation(x, y, weights)
    return float(np.arctanh(0.9999 * correlation) * np.sqrt(max(weights.sum() - 1, 1)))


def _scaled(times: Floats, listed: Floats) -> Floats:
    """The times as shares of the run that the `listed` ones span."""
    start, end = np.quantile(listed, [0.01, 0.99])
    return np.clip((times - start) / (end - start or np.ptp(listed)), EARLIEST, LATEST)


def _density(times: Floats, weights: Floats | None = None) -> Floats:
    """A kernel density estimate at each time, drawn toward a flat one by two pseudo-points."""
    cells = np.rint((times - EARLIEST) * CELLS_PER_RUN).astype(np.intp)
    counts = np.bincount(cells, weights, (LATEST - EARLIEST) * CELLS_PER_RUN + 1).astype(float)
    total = counts.sum()
    bandwidth = 0.25 * max(total, 1) ** -0.3
    return ((blurred(counts, bandwidth * CELLS_PER_RUN) * CELLS_PER_RUN + 2) / (total + 2))[cells]


# Evidence from neighbours in mass: compounds of one sort feel another column alike.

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
