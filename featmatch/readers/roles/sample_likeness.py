"""Tell samples from other columns of numbers by their values.

Samples share one scale, and rise and fall together from feature to feature. A real sample may be
odd in one way, as a dilute one or one of another tissue is. Ratings, ids and statistics are odd in
several. Summaries are odd in none, so they are found by computing them.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from featmatch.model.sample_types import sample_type_from_name
from featmatch.model.wording import joined
from featmatch.readers.cells.numbers import LARGEST_LOG
from featmatch.readers.cells.table import at_both_ends, header_key, spread_over
from featmatch.readers.vocabulary.coded_ids import looks_like_masses
from featmatch.readers.vocabulary.headers import (
    Suggests,
    has_raw_file_suffix,
    may_be_a_name,
    name_family,
)
from featmatch.readers.vocabulary.sample_names import is_sample_name

_FEWEST_TO_JUDGE, _FEWEST_TO_CORRELATE, _ENOUGH_TO_PROVE = 4, 8, 20
"""Numbers of features."""
_MOST_COMPARED, _MEMBERS_JUDGED, _ROWS_RECOMPUTED = 40, 3, 100
_MOST_SIDE_BY_SIDE, _MOST_IN_GROUPS = 8, 150
_WEAK_CORRELATION, _SAME_ORDER = 0.3, 0.99
_SMALLEST_ID = 1e15


@dataclass(frozen=True, eq=False)
class NumericColumns:
    """The columns that may be samples, in the order of the table."""

    headers: list[str]
    positions: np.ndarray
    """Where each stands in the table."""
    suggested: list[Suggests]
    values: np.ndarray
    """Columns x features, of some hundred features."""
    places: np.ndarray
    """The masses and the times of those features, likewise."""
    is_listing: bool
    """Whether nearly all features are named, as in a library."""

    def non_samples(self) -> dict[int, str]:
        """Give the position among these of each column that is no sample, with the reason."""
        reasons: dict[int, str] = {}
        in_series = set(chain(*self._series))
        lone = [[at] for at in range(len(self.headers)) if at not in in_series]
        # A numbered series is judged as a whole, so that a failed injection stays in it.
        for group in self._series + lone:
            judged = spread_over(group, _MEMBERS_JUDGED)
            objections = list(filter(None, (self._objection(at, len(group)) for at in judged)))
            if len(objections) > len(judged) / 2:
                reasons |= dict.fromkeys(group, objections[0])
        for affix, block in _blocks(self.headers).items():
            if sample_type_from_name(affix) != "sample":
                continue
            if sum(at in reasons for at in block) > max(2, len(block) / 2):
                reasons |= dict.fromkeys(block, "it is one of a block of other measures")
            for at, other in block.items():
                if not self._is_injection(at) and _is_multiple(self.values[at], self.values[other]):
                    reasons.setdefault(at, "it is a multiple of the sample whose name it holds")
        left = [at for at in range(len(self.headers)) if at not in reasons]
        reasons |= dict.fromkeys(self._summaries(left), "it can be computed from the samples")
        return dict(sorted(reasons.items()))

    def _is_injection(self, at: int) -> bool:
        header = self.headers[at]
        is_named = has_raw_file_suffix(header) or sample_type_from_name(header) != "sample"
        return is_named and self.suggested[at] is Suggests.NOTHING

    def _objection(self, at: int, n_in_series: int) -> str | None:
        """Say why a column is no sample, if it is none."""
        header, is_numbered = self.headers[at], bool(re.search(r"\d", self.headers[at]))
        if self._is_suspect[at] and not self._is_like_samples(at):
            return "its header names a property"
        if self._counts[at] < _FEWEST_TO_JUDGE or has_raw_file_suffix(header):
            return None
        # A blank or a failed injection can look like anything, but "QC" may also count the QCs.
        is_injection = self._is_injection(at)
        if not (is_injection and is_numbered) and self._holds_counts(at):
            return "it holds small counts"
        if is_injection:
            return None
        if not is_numbered and np.ptp(self._own(at)) == 0:
            return "it is constant"
        if n_in_series == 1 and self._counts_rows(at):
            return "it counts the rows"
        if looks_like_masses(self.values[at]):
            return "it holds masses"
        is_judged = n_in_series == 1 and self._counts[at] >= _ENOUGH_TO_PROVE
        if is_judged and self._is_in_order_of(at, self.places):
            return "it follows the m/z or the retention time"
        if not self._is_study:
            is_sample = is_sample_name(header) or self._holds_amounts(at)
            return None if is_sample else "no other column is like it"
        if len(self._core) < 2 or len(self.headers) < 3:
            return None
        if self._usual_deciles[0] > 0 and (self._own(at) < 0).mean() > 0.3 and not is_numbered:
            return "it is often negative, and the samples are not"
        differences = self._differences(at)
        neighbours = len({self.positions[at] - 1, self.positions[at] + 1} & self._core_positions)
        if self._follows(at) is False:
            differences.append("it does not rise and fall with the samples")
        if neighbours == 0 and self._core_is_a_block:
            differences.append("it stands apart from the samples")
        enough = 3 if is_numbered or neighbours == 2 else 2
        return joined(differences) if len(differences) >= enough else None

    # What each column is like on its own.

    @cached_property
    def _is_suspect(self) -> np.ndarray:
        return np.array([x in (Suggests.PROPERTY, Suggests.SUMMARY) for x in self.suggested], bool)

    @cached_property
    def _present(self) -> np.ndarray:
        """The values, with NaN for zeros, which mostly stand for nothing detected."""
        return np.where(self.values == 0, np.nan, self.values)

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.count_nonzero(~np.isnan(self._present), axis=1)

    @cached_property
    def _deciles(self) -> np.ndarray:
        """Each column's first, fifth and ninth decile."""
        ranks = np.outer(np.maximum(self._counts - 1, 0), (0.1, 0.5, 0.9)).round().astype(int)
        return np.take_along_axis(np.sort(self._present, axis=1), ranks, axis=1)

    @cached_property
    def _like_intensities(self) -> np.ndarray:
        low, middle, high = self._deciles.T
        return (high > LARGEST_LOG) & (high > 5 * low) & (middle < _SMALLEST_ID)

    def _own(self, at: int) -> np.ndarray:
        return self._present[at][~np.isnan(self._present[at])]

    def _holds_amounts(self, at: int) -> bool:
        """Registry numbers and test statistics range as widely as intensities do."""
        is_registry = self.is_listing and _decimals(self.values[at]) == 0
        return self._like_intensities[at] and not (
            is_registry or self._is_suspect[self._counts > 0].mean() > 0.3
        )

    def _counts_rows(self, at: int) -> bool:
        steps = np.diff(self.values[at])
        rises = len(steps) >= _FEWEST_TO_JUDGE and ((steps >= 1) & (steps % 1 == 0)).all()
        # A table may also be sorted by one of its samples.
        return bool(rises and ((steps == steps[0]).all() or self._follows(at) is False))

    # The core: the columns that are most surely samples, by which the others are judged.

    @cached_property
    def _core(self) -> np.ndarray:
        """Intensities that agree, under plain headers or else under any; or all plain columns."""
        # A join repeats columns, and a copy proves nothing by agreeing with its original.
        distinct = (self._counts > 0) & ~pd.Index(list(map(bytes, self.values))).duplicated()
        plain = distinct & ~self._is_suspect
        for chosen, least in ((plain, max(2, plain.sum() / 4)), (distinct, plain.sum() + 3)):
            found = np.flatnonzero(chosen & self._like_intensities)
            if len(found) >= least and self._agreement(found, found) > _WEAK_CORRELATION:
                return found
        return np.flatnonzero(plain)

    @cached_property
    def _core_positions(self) -> set[int]:
        return set(self.positions[self._core].tolist())

    @cached_property
    def _core_is_a_block(self) -> bool:
        return bool(np.mean(np.diff(self.positions[self._core]) == 1) > 0.7)

    @cached_property
    def _usual_deciles(self) -> np.ndarray:
        return np.median(self._deciles[self._core], axis=0)

    @cached_property
    def _usual_decimals(self) -> float:
        some = spread_over(self._core.tolist(), _MOST_COMPARED)
        return float(np.median([_decimals(self.values[at], 2) for at in some]))

    @cached_property
    def _coherence(self) -> float:
        return self._agreement(self._core, self._core)

    @cached_property
    def _series(self) -> list[list[int]]:
        """The numbered series, such as S1, S2, S3, the longest first."""
        members = defaultdict(list)
        for at in np.flatnonzero(~self._is_suspect & (self._counts > 0)):
            members[name_family(self.headers[at])].append(int(at))
        return sorted((x for x in members.values() if len(x) > 1), key=len, reverse=True)

    @cached_property
    def _is_study(self) -> bool:
        """Whether the core is numbered, correlated or alike in range, as no library's is."""
        if self._series or (self._counts.max() < _ENOUGH_TO_PROVE and len(self._core) > 1):
            return True
        if self._coherence > _WEAK_CORRELATION:
            return True
        alike = [not self._differences(at) for at in spread_over(list(self._core), _MOST_COMPARED)]
        return sum(alike) > max(2, len(alike) / 2)

    # How a column compares with the core.

    def _agreement(self, these: np.ndarray, those: np.ndarray) -> float:
        """Samples of one kind agree best, so take the upper quartile of the rank correlations."""
        these, those = (x[:: max(1, len(x) // _MOST_COMPARED)] for x in (these, those))
        all_pairs = _rank_correlations(self._present[these], self._present[those])
        found = all_pairs[(these[:, None] != those) & ~np.isnan(all_pairs)]
        return float(np.quantile(found, 0.75)) if len(found) else np.nan

    def _is_in_order_of(self, at: int, rows: np.ndarray, least: float = _SAME_ORDER) -> bool:
        return bool((_rank_correlations(self._present[[at]], rows) > least).any())

    def _follows(self, at: int) -> bool | None:
        """Whether a column rises and falls with the core; None if that cannot be told."""
        own = self._agreement(np.array([at]), self._core)
        if own > max(_WEAK_CORRELATION, 0.6 * self._coherence):
            return True
        return False if self._coherence > 0.5 and own < _WEAK_CORRELATION else None

    def _holds_counts(self, at: int) -> bool:
        """Whether a column repeats a few whole numbers, where the samples are finer or larger."""
        own = self._own(at)
        if len(self._core) < 2 or _decimals(own) > 0 or len(np.unique(own)) > 0.7 * len(own):
            return False
        low, middle, high = self._usual_deciles
        is_small = np.abs(own).max() < min(middle, max(low, len(self.headers)))
        return is_small or (self._usual_decimals > 0 and high <= LARGEST_LOG)

    def _differences(self, at: int) -> list[str]:
        """Give the ways in which the distribution of a column differs from the samples'."""
        own = self._own(at)
        (own_low, _, own_high), (low, middle, high) = self._deciles[at], self._usual_deciles
        spread, usual = own_high - own_low, high - low
        if high > LARGEST_LOG and min(low, own_low) > 0:
            spread, usual = np.log(own_high / own_low), np.log(high / low)
        is_far = np.abs(own).max() < min(low, middle / 100) or own.min() > 1e4 * abs(high)
        is_wide = self._like_intensities[at]
        is_centred = 0 < high < -4 * low and len(own) >= _ENOUGH_TO_PROVE
        found = {
            # Intensities may lie lower, as a solvent's do.
            "it is on another scale": own_low > high or (own_high < low and not is_wide),
            "it lies orders of magnitude away": is_far,
            "its range is unlike a sample's": not usual / 3 <= spread <= 4 * usual,
            "it lies between 0 and 1": own.min() > 0 and own.max() <= 1 < high,
            "it is never negative": is_centred and own.min() > 0,
            "the features are centred without it": is_centred and self._spoils_centring(at),
            "it is more coarsely rounded": _decimals(own) < self._usual_decimals,
        }
        return [difference for difference, holds in found.items() if holds]

    def _spoils_centring(self, at: int) -> bool:
        totals = np.nansum(self.values[self._core], axis=0)
        without = totals - np.nan_to_num(self.values[at])
        return bool(10 * np.median(np.abs(without)) < np.median(np.abs(totals)))

    def _is_like_samples(self, at: int) -> bool:
        """Whether values overrule the header of a property, as for a sample called "CV"."""
        if not (self._coherence > _WEAK_CORRELATION and self._follows(at)):
            return False
        others = self._present[[x for x in spread_over(self._core.tolist(), 40) if x != at]]
        if self._counts[at] >= _ENOUGH_TO_PROVE and self._is_in_order_of(at, others, 0.9995):
            return False
        if may_be_a_name(self.headers[at]):
            # A sample is now among the highest and now among the lowest. A summary keeps its place.
            gaps = others - self._present[at]
            above, below = (gaps > 0).sum(axis=0), (gaps < 0).sum(axis=0)
            if min((above > 3 * below).mean(), (below > 3 * above).mean()) < 0.05:
                return False
        return not self._differences(at)

    def _summaries(self, samples: list[int]) -> list[int]:
        """Give those of the `samples` that are a statistic of others, such as a group's mean."""
        left = list(samples)
        replicates = {at for series in self._series if len(series) > 3 for at in series}
        rows = self.values[:, :_ROWS_RECOMPUTED]
        least = np.fmin.reduce(np.where(rows > 0, rows, np.nan)[samples], initial=np.inf)
        # Most summaries are headed by words and stand at either end, most often the last.
        outer = at_both_ends(samples, _MOST_SIDE_BY_SIDE)
        for at in at_both_ends(samples, _MOST_COMPARED)[::-1]:
            # A numbered sample of mostly filled gaps is a multiple of the minimum, and no summary.
            may_be_one = at in outer and at not in replicates and (rows[at] > least).mean() > 0.2
            if not self._is_injection(at) and (
                may_be_one or not re.search(r"\d", self.headers[at])
            ):
                series = [[x for x in members if x in samples] for members in self._series[:4]]
                groups = [*_groups_around(at, self.headers, left), *series, list(chain(*series))]
                if any(_is_statistic(rows[at], rows[x]) for x in groups if x[1:] and at not in x):
                    left.remove(at)
        means = [
            at
            for place, at in enumerate(left if len(left) <= _MOST_IN_GROUPS else [])
            if not self._is_injection(at)
            if _is_mean_of_a_run(self.values[at], self.values[left[:place]])
        ]
        return sorted(set(samples) - set(left)) + means


def _rank_correlations(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Correlate each row of `these` with each of `those`; NaN if they share too few values."""
    a, b = (pd.DataFrame(x).rank(axis=1).to_numpy() for x in (these, those))
    in_a, in_b = (np.isfinite(x).astype(float) for x in (a, b))
    a, b = np.nan_to_num(a), np.nan_to_num(b)
    n, sum_a, sum_b = in_a @ in_b.T, a @ in_b.T, in_a @ b.T
    variances = (n * (a**2 @ in_b.T) - sum_a**2) * (n * (in_a @ b.T**2) - sum_b**2)
    variances = np.where((n >= _FEWEST_TO_CORRELATE) & (variances > 0), variances, np.nan)
    return (n * (a @ b.T) - sum_a * sum_b) / np.sqrt(variances)


def _blocks(headers: Sequence[str]) -> dict[str, dict[int, int]]:
    """Give, by prefix or suffix, each column whose header adds it to another's, and that other.

    >>> dict(_blocks(["S1", "S2", "S1.1", "PR_S2"]))
    {'1': {2: 0}, 'PR': {3: 1}}
    """
    positions = {header: at for at, header in enumerate(headers)}
    blocks: dict[str, dict[int, int]] = defaultdict(dict)
    for at, header in enumerate(headers):
        for gap in re.finditer(r"[\W_]", header):
            start, end = header[: gap.start()], header[gap.end() :]
            for name, affix in ((start, end), (end, start)):
                if name in positions:
                    blocks[affix][at] = positions[name]
    return blocks


def _groups_around(at: int, headers: Sequence[str], samples: list[int]) -> list[list[int]]:
    """Give the column's namesakes and all others, also without its neighbours at the end."""
    others = [other for other in samples if other != at]
    key, place = header_key(headers[at]), samples.index(at)
    groups = [[other for other in others if header_key(headers[other]).startswith(key)], others]
    if at in samples[-3:]:
        groups += [others[: max(0, place - cut)] for cut in range(_MOST_SIDE_BY_SIDE)]
    if at in at_both_ends(samples, 3):
        groups += [others[first : len(others) - last] for first in (1, 2) for last in range(3)]
    return groups


def _quartiles(group: np.ndarray) -> np.ndarray:
    """Give each feature's extremes and quartiles, many times faster than `np.nanquantile`."""
    places = np.outer(np.linspace(0, 1, 5), np.maximum(np.isfinite(group).sum(axis=0) - 1, 0))
    ordered = np.sort(group, axis=0)
    low, high = (np.take_along_axis(ordered, f(places).astype(int), 0) for f in (np.floor, np.ceil))
    return low + (high - low) * (places % 1)


@np.errstate(all="ignore")
def _statistics(group: np.ndarray) -> list[np.ndarray]:
    """Give the usual measures of each feature's level and spread, up to a constant factor."""
    least, q1, median, q3, most = quartiles = _quartiles(group)
    total, counts = np.nansum(group, axis=0), np.isfinite(group).sum(axis=0)
    variance = np.nansum((group - total / counts) ** 2, axis=0) / (counts - 1)
    logs = np.nansum(np.log(np.where(group > 0, group, 1)), axis=0)
    geometric = np.exp(logs / counts), np.exp(logs / (group > 0).sum(axis=0))
    spreads = variance, variance**0.5, q3 - q1, most - least, _quartiles(abs(group - median))[2]
    return [total, total / counts, *geometric, *quartiles, *spreads]


def _is_statistic(own: np.ndarray, group: np.ndarray) -> bool:
    rounding = 0.51 * 10.0 ** -_decimals(own) if len(set(own)) > _ENOUGH_TO_PROVE else 0
    return any(
        _is_multiple(own, x) or (np.abs(own - x) < rounding).mean() > 0.95
        for x in _statistics(group)
    )


def _decimals(values: np.ndarray, most: int = 6) -> int:
    """Give how many decimals the values need, up to `most`."""
    values = values[~np.isnan(values)]
    return next((digits for digits in range(most) if (values.round(digits) == values).all()), most)


def _is_mean_of_a_run(column: np.ndarray, earlier: np.ndarray) -> bool:
    """Try each run of neighbours among the earlier columns, and drop those that a row refutes."""
    first, last = np.triu_indices(len(earlier) + 1, 2)
    rows = np.flatnonzero((np.abs(column) > 0) & (earlier != column).all(axis=0))
    for row in rows[:_ENOUGH_TO_PROVE]:
        sums = np.append(0, np.nancumsum(earlier[:, row]))
        counts = np.append(0, np.cumsum(~np.isnan(earlier[:, row])))
        means = (sums[last] - sums[first]) / np.maximum(1, counts[last] - counts[first])
        fits = np.isclose(means, column[row], rtol=2e-4, atol=0)
        if not fits.any():
            return False
        first, last = first[fits], last[fits]
    return len(rows) >= _FEWEST_TO_CORRELATE


def _is_multiple(values: np.ndarray, others: np.ndarray) -> bool:
    """Only a positive factor counts: of centred values, each is minus the sum of the others."""
    both = (np.abs(values) > 0) & (np.abs(others) > 0)
    ratios = values[both] / others[both]
    if len(ratios) < 5 or (factor := np.median(ratios)) < 0:
        return False
    # A few logs agree to three digits by chance.
    tolerance = 1e-3 if len(ratios) >= _ENOUGH_TO_PROVE else 1e-4
    return bool(np.isclose(ratios, factor, rtol=tolerance, atol=0).mean() > 0.9)
