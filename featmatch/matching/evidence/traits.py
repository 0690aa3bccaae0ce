"""Evidence from one number of each feature: its m/z, level, spread or cross section.

A true pair lies near a smooth trend between the two studies' numbers.
"""

import numpy as np

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import (
    N_CLASSES,
    Context,
    Likelihoods,
    Term,
    full_ratios,
    residual_densities,
    trust_from,
)
from featmatch.model.arrays import Floats
from featmatch.solvers.scores import varies, weighted_correlation
from featmatch.solvers.trend import Trend

MZ_KNOTS, TRAIT_KNOTS = 16, 6
# In half-widths of the m/z window, and in standard deviations of a trait.
SMALLEST_MZ_SCALE, SMALLEST_TRAIT_SCALE = 1e-3, 0.005


def mz_terms(candidates: Candidates) -> list[Term]:
    step = candidates.mass_rounding
    has_errors = step < 1 and varies(candidates.mass, candidates.b.mass[candidates.pairs.columns])
    return [MassError(candidates, step / candidates.window.half_width)] if has_errors else []


def level_terms(candidates: Candidates) -> list[Term]:
    level, (spread_a, spread_b) = candidates.column("level"), np.log(candidates.column("spread"))
    # No trait may explain its own scatter.
    by_level, by_missing, by_spread = candidates.noise_traits
    found: list[Term] = []
    if varies(*level):
        found.append(Agreement(*level, [by_missing, by_spread], priors.FULL_TRUST_LEVEL))
    if varies(spread_a, spread_b):
        found.append(
            Agreement(spread_a, spread_b, [by_level, by_missing], priors.FULL_TRUST_SPREAD)
        )
    return found


def ccs_terms(candidates: Candidates) -> list[Term]:
    a, b = (np.log(np.where(ccs > 0, ccs, np.nan)) for ccs in candidates.column("ccs"))
    known = np.isfinite(a + b)
    log_mass = np.log(candidates.mass)
    if not (varies(a, b) and varies(log_mass, a + b)):
        return []

    def beyond_mass(log_ccs: Floats) -> Floats:
        """All candidates agree in mass, so only the rest can tell them apart."""
        slope = np.cov(log_mass[known], log_ccs[known])[0, 1] / log_mass[known].var(ddof=1)
        return log_ccs - slope * log_mass

    a, b = beyond_mass(a), beyond_mass(b)
    by_level = candidates.noise_traits[0]
    return [Agreement(a, b, [by_level], full_trust=None)] if varies(a, b) else []


class MassError(Term):
    """The m/z error follows a smooth calibration curve along the mass."""

    favours_strong = True

    def __init__(self, candidates: Candidates, resolution: float) -> None:
        """Errors and `resolution` are in half-widths of the window, so strangers span -1 to 1."""
        self._candidates, self._smallest = candidates, max(resolution / 2, SMALLEST_MZ_SCALE)
        self._trend: Trend | None = None

    def refit(self, context: Context, restart: bool) -> Likelihoods:
        candidates = self._candidates
        if self._trend is None or restart:
            self._trend = Trend(
                candidates.mass,
                candidates.mass_errors,
                candidates.noise_traits,
                context.weights,
                most_knots=MZ_KNOTS,
                smallest_scale=self._smallest,
                groups=candidates.rivalry.rows,
            )
        self._trend.refit(context.weights)
        ratios = 2 * residual_densities(self._trend.residual, self._trend.scale)
        everyone = np.ones(len(candidates), dtype=bool)
        return Likelihoods(full_ratios(ratios, everyone), priors.MZ_COUNTS, tied=N_CLASSES - 1)


class Agreement(Term):
    """High in one study goes with high in the other.

    The difference of the two standard scores follows a smooth trend along their mean.
    """

    def __init__(
        self, a: Floats, b: Floats, noise_traits: list[Floats], full_trust: float | None
    ) -> None:
        """`full_trust` is None for a trait that does not depend on what was sampled."""
        self._known, self._full_trust = np.isfinite(a + b), full_trust
        self._x, self._y = ((v - v.mean()) / v.std() for v in (a[self._known], b[self._known]))
        self._traits = np.array(noise_traits)[:, self._known]
        # Between unrelated features the difference of two standard scores has variance 2. The
        # floor keeps an outlier from being strong evidence for whatever allows it.
        by_chance = np.exp(-np.minimum((self._y - self._x) ** 2 / 4, 6)) / np.sqrt(4 * np.pi)
        self._by_chance = by_chance.astype(np.float32)
        self._trend: Trend | None = None

    def refit(self, context: Context, restart: bool) -> Likelihoods:
        x, y, weights = self._x, self._y, context.weights[self._known] + 1e-9
        if self._trend is None or restart:
            self._trend = Trend(
                (x + y) / 2,
                y - x,
                self._traits,
                weights,
                most_knots=TRAIT_KNOTS,
                smallest_scale=SMALLEST_TRAIT_SCALE,
            )
        self._trend.refit(weights)
        ratios = residual_densities(self._trend.residual, self._trend.scale) / self._by_chance
        trust = 1.0
        if self._full_trust:
            trust = trust_from(weighted_correlation(x, y, weights), self._full_trust)
        return Likelihoods(full_ratios(ratios, self._known), priors.TRAIT_COUNTS, trust=trust)
