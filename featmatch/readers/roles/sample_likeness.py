"""Tell samples from other numeric columns by their values.

Samples share one scale, and rise and fall together from feature to feature. A real sample may be
odd in one way, as a dilute one or one of another tissue is. Ratings, counts, ids and retention
times are odd in several. Summaries are odd in none, and `summaries` finds them.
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
from featmatch.readers.cells.numbers import LARGEST_LOG
from featmatch.readers.cells.table import at_both_ends, header_key
from featmatch.readers.roles.role_values import looks_like_masses
from featmatch.readers.vocabulary.headers import may_be_a_name, name_family
from featmatch.readers.vocabulary.sample_names import is_sample_name

# Find the columns that were computed from the samples, whatever they are called.

_ROWS_RECOMPUTED, _ROWS_THAT_PROVE, _LEAST_ROWS = 100, 20, 8
_MOST_IN_GROUPS, _MOST_SIDE_BY_SIDE = 150, 8


def find_summaries(
    headers: Sequence[str],
    values: np.ndarray,
    samples: list[int],
    series: list[list[int]],
    trusted: np.ndarray,
) -> list[int]:
    """Give those of the positions in `samples` that sum up others. `values` is columns x features.

    `series` are the numbered series of samples, the longest first. A `trusted` column stays.
    """
    left = list(samples)
    replicates = {at for members in series if len(members) > 3 for at in members}
    rows = values[:, :_ROWS_RECOMPUTED]
    least = np.fmin.reduce(np.where(rows > 0, rows, np.nan)[samples], initial=np.inf)
    # Most summaries are headed by words and stand at either end, most often the last.
    outer = at_both_ends(samples, _MOST_SIDE_BY_SIDE)
    for at in at_both_ends(samples, 40)[::-1]:
        # A numbered sample of mostly filled gaps is a multiple of the minimum, and no summary.
        may_be_one = at in outer and at not in replicates and (rows[at] > least).mean() > 0.2
        if not trusted[at] and (may_be_one or not re.search(r"\d", headers[at])):
            groups = [*_groups_around(at, headers, left), *series[:4], list(chain(*series))]
            if any(_is_statistic(rows[at], rows[x]) for x in groups if len(x) > 1 and at not in x):
                left.remove(at)
    if len(left) <= _MOST_IN_GROUPS:
        left = [
            at
            for place, at in enumerate(left)
            if trusted[at] or not _is_mean_of_a_run(values[at], values[left[:place]])
        ]
    return sorted(set(samples) - set(left))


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
    rounding = 0.51 * 10.0 ** -decimals(own) if len(set(own)) > _ROWS_THAT_PROVE else 0
    return any(
        is_multiple(own, x) or (np.abs(own - x) < rounding).mean() > 0.95
        for x in _statistics(group)
    )


def decimals(values: np.ndarray, most: int = 6) -> int:
    """Give how many decimals the values need, up to `most`."""
    values = values[~np.isnan(values)]
    return next((digits for digits in range(most) if (values.round(digits) == values).all()), most)


def _is_mean_of_a_run(column: np.ndarray, earlier: np.ndarray) -> bool:
    """Try each run of neighbours among the earlier columns, and drop those that a row refutes."""
    first, last = np.triu_indices(len(earlier) + 1, 2)
    rows = np.flatnonzero((np.abs(column) > 0) & (earlier != column).all(axis=0))
    for row in rows[:_ROWS_THAT_PROVE]:
        sums = np.append(0, np.nancumsum(earlier[:, row]))
        counts = np.append(0, np.cumsum(~np.isnan(earlier[:, row])))
        means = (sums[last] - sums[first]) / np.maximum(1, counts[last] - counts[first])
        fits = np.isclose(means, column[row], rtol=2e-4, atol=0)
        if not fits.any():
            return False
        first, last = first[fits], last[fits]
    return len(rows) >= _LEAST_ROWS


def is_multiple(values: np.ndarray, others: np.ndarray) -> bool:
    """Only a positive factor counts: of centred values, each is minus the sum of the others."""
    both = (np.abs(values) > 0) & (np.abs(others) > 0)
    ratios = values[both] / others[both]
    if len(ratios) < 5 or (factor := np.median(ratios)) < 0:
        return False
    # A few logs agree to three digits by chance.
    tolerance = 1e-3 if len(ratios) >= _ROWS_THAT_PROVE else 1e-4
    return bool(np.isclose(ratios, factor, rtol=tolerance, atol=0).mean() > 0.9)


# Tell samples from other numeric columns by their values.

_LEAST_VALUES, _LEAST_TO_CORRELATE, _LEAST_TO_DISAGREE = 4, 8, 20
_MOST_COMPARED = 40
_HEAVIEST, _SMALLEST_ID = 3000, 1e15
_WEAK_CORRELATION = 0.3


def find_non_samples(
    headers: Sequence[str],
    values: np.ndarray,
    *,
    suspect: np.ndarray,
    trusted: np.ndarray,
    listing: bool,
) -> dict[int, str]:
    """Give the position of each column that is no sample, with the reason.

    `values` is columns x features. A `suspect` column has the header of a property, and is a
    sample only if its values show it. Any other is a sample unless its values rule that out.
    A blank or a failed injection can look like anything, so a `trusted` column always is one.
    """
    usable = (values == 0) | ((np.abs(values) > 1e-100) & (np.abs(values) < 1e100))  # No overflow.
    columns = _Columns(list(headers), np.where(usable, values, np.nan), suspect, listing)
    reasons = {}
    for at in map(int, np.flatnonzero(~trusted)):
        if suspect[at] and not columns.is_like_samples(at):
            reasons[at] = "its header names a property"
        elif columns.deciles[at, 2] < _HEAVIEST and looks_like_masses(columns.values[at]):
            reasons[at] = "it holds masses"
        elif reason := columns.why_unlike_samples(at):
            reasons[at] = reason
    for affix, block in _blocks(headers).items():
        odd = sum(at in reasons or bool(columns.why_unlike_samples(at)) for at in block)
        if odd > max(2, len(block) / 2) and sample_type_from_name(affix) == "sample":
            reasons |= dict.fromkeys(block, "it is one of a block of other measures of the samples")
        for at, other in block.items():
            if not trusted[at] and is_multiple(columns.values[at], columns.values[other]):
                reasons.setdefault(at, "it is a multiple of the sample whose name it holds")
    left = [at for at in range(len(headers)) if at not in reasons]
    summaries = find_summaries(headers, columns.values, left, columns.series, trusted)
    reasons |= dict.fromkeys(summaries, "it can be computed from the samples")
    return dict(sorted(reasons.items()))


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


@dataclass(frozen=True, eq=False)
class _Columns:
    headers: list[str]
    values: np.ndarray
    suspect: np.ndarray
    listing: bool

    @cached_property
    def present(self) -> np.ndarray:
        """The values, with NaN for zeros, which mostly stand for nothing detected."""
        return np.where(self.values == 0, np.nan, self.values)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.count_nonzero(~np.isnan(self.present), axis=1)

    @cached_property
    def deciles(self) -> np.ndarray:
        """Each column's first, fifth and ninth decile."""
        ranks = np.outer(np.maximum(self.counts - 1, 0), (0.1, 0.5, 0.9)).round().astype(int)
        return np.take_along_axis(np.sort(self.present, axis=1), ranks, axis=1)

    @cached_property
    def like_intensities(self) -> np.ndarray:
        low, middle, high = self.deciles.T
        return (high > LARGEST_LOG) & (high > 5 * low) & (middle < _SMALLEST_ID)

    @cached_property
    def reference(self) -> np.ndarray:
        """The positions of the columns that are most surely samples."""
        # A join repeats columns, and a copy proves nothing by agreeing with its original.
        own = (self.counts > 0) & ~pd.Index(list(map(bytes, self.values))).duplicated()
        plain = ~self.suspect & own
        for chosen, least in ((plain, max(2, plain.sum() / 4)), (own, plain.sum() + 3)):
            found = np.flatnonzero(chosen & self.like_intensities)
            if len(found) >= least and self._agreement(found, found) > _WEAK_CORRELATION:
                return found
        return np.flatnonzero(plain)

    @cached_property
    def scale(self) -> np.ndarray:
        return np.median(self.deciles[self.reference], axis=0)

    @cached_property
    def decimals(self) -> float:
        return float(np.median([decimals(self.values[at], 2) for at in _thinned(self.reference)]))

    @cached_property
    def coherence(self) -> float:
        return self._agreement(self.reference, self.reference)

    @cached_property
    def totals(self) -> np.ndarray:
        return np.nansum(self.values[self.reference], axis=0)

    @cached_property
    def words(self) -> list[int]:
        """The positions of the plain headers that hold no digit."""
        plain = map(int, np.flatnonzero(~self.suspect))
        return [at for at in plain if not re.search(r"\d", self.headers[at])]

    @cached_property
    def series(self) -> list[list[int]]:
        """The numbered series among the reference, such as S1, S2, S3, the longest first."""
        members = defaultdict(list)
        for at in self.reference:
            members[name_family(self.headers[at])].append(int(at))
        return sorted((x for x in members.values() if len(x) > 1), key=len, reverse=True)

    @cached_property
    def sure_families(self) -> set[str]:
        ranged = [found for found in self.series if self.like_intensities[found].any()]
        return {name_family(self.headers[found[0]]) for found in self.series[:1] + ranged}

    @cached_property
    def is_study(self) -> bool:
        """Samples have a name, a course or a range in common, and a library's numbers none."""
        if self.counts.max() < _LEAST_TO_DISAGREE or self.series:
            return True
        low, _, high = self.scale
        alike = np.abs(self.deciles[self.reference] - self.scale).max(axis=1) < (high - low) / 2
        return bool(self.coherence > _WEAK_CORRELATION or alike.sum() > max(2, 0.7 * len(alike)))

    def _correlations(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        """Give the rank correlations of pairs of columns that share enough features."""
        these, those = _thinned(these), _thinned(those)
        a, b = (pd.DataFrame(self.present[x]).rank(axis=1).to_numpy() for x in (these, those))
        in_a, in_b = (np.isfinite(x).astype(float) for x in (a, b))
        a, b = np.nan_to_num(a), np.nan_to_num(b)
        n, sum_a, sum_b = in_a @ in_b.T, a @ in_b.T, in_a @ b.T
        variances = (n * (a**2 @ in_b.T) - sum_a**2) * (n * (in_a @ b.T**2) - sum_b**2)
        usable = (n >= _LEAST_TO_CORRELATE) & (variances > 0) & (these[:, None] != those)
        return (n * (a @ b.T) - sum_a * sum_b)[usable] / np.sqrt(variances[usable])

    def _agreement(self, these: np.ndarray, those: np.ndarray) -> float:
        """Samples of one kind agree best, so take the upper quartile of the correlations."""
        correlations = self._correlations(these, those)
        return float(np.quantile(correlations, 0.75)) if len(correlations) else np.nan

    def _follows(self, at: int) -> float:
        return self._agreement(np.array([at]), self.reference)

    def is_like_samples(self, at: int) -> bool:
        if not self.coherence > _WEAK_CORRELATION:
            return False
        if may_be_a_name(self.headers[at]):
            # A sample is now among the highest and now among the lowest. A summary keeps its place.
            gaps = self.present[_thinned(self.reference)] - self.present[at]
            above, below = (gaps > 0).sum(axis=0), (gaps < 0).sum(axis=0)
            if min((above > 3 * below).mean(), (below > 3 * above).mean()) < 0.05:
                return False
        ratio, most = self.deciles[at, 1] / self.scale[1], 20 if self.scale[2] > LARGEST_LOG else 3
        is_copy = (self._correlations(np.array([at]), self.reference) > 0.9995).any()
        return bool(
            1 / most <= ratio <= most
            and self._follows(at) > max(_WEAK_CORRELATION, 0.6 * self.coherence)
            and not (is_copy and self.counts[at] >= _LEAST_TO_DISAGREE)
        )

    def why_unlike_samples(self, at: int) -> str | None:
        if self.counts[at] < _LEAST_VALUES or name_family(self.headers[at]) in self.sure_families:
            return None
        steps = np.diff(self.values[at])
        rises = len(steps) >= _LEAST_VALUES and ((steps >= 1) & (steps % 1 == 0)).all()
        # A table may also be sorted by one of its samples.
        if rises and ((steps == steps[0]).all() or self._follows(at) < 0.5):
            return "it counts the rows"
        # Registry numbers and test statistics range as widely as intensities do.
        is_other = self.suspect.mean() > 0.3 or (self.listing and decimals(self.values[at]) == 0)
        is_amount = self.like_intensities[at] and not is_other
        if not (self.is_study or is_amount or is_sample_name(self.headers[at])):
            return "it holds no intensities and no other column is like it"
        if len(self.reference) < 2 or len(self.headers) < 3:
            return None
        oddities = self._oddities(at)
        # Samples have numbers in their names more often than other columns do.
        enough = 3 if re.search(r"\d", self.headers[at]) else 2
        return " and ".join(oddities) if sum(oddities.values()) >= enough else None

    def _oddities(self, at: int) -> dict[str, int]:
        """Give the ways in which a column differs from the samples, each with its weight."""
        own = self.present[at][~np.isnan(self.present[at])]
        low, _, high = self.scale
        is_centred = 0 < high < -4 * low
        weights = self._odd_among_centred(at, own) if is_centred else self._odd_in_scale(at, own)
        is_rounded = decimals(own) < self.decimals
        is_few = decimals(own) == 0 and len(np.unique(own)) <= 0.7 * len(own)
        is_small = own.max() < min(self.scale[1], max(low, len(self.headers)))
        is_count = is_few and (is_small or (is_rounded and high <= LARGEST_LOG))
        weights["its values are coarse"] = 2 if is_count else is_few or is_rounded
        if self.coherence > 0.5 and self._follows(at) < _WEAK_CORRELATION:
            is_lone_word = self.coherence > 0.7 and self.words == [at]
            weights["it does not rise and fall with the samples"] = 1 + is_lone_word
        return {reason: int(weight) for reason, weight in weights.items() if weight}

    def _odd_in_scale(self, at: int, own: np.ndarray) -> dict[str, int]:
        (own_low, _, own_high), (low, middle, high) = self.deciles[at], self.scale
        is_far = np.abs(own).max() < min(low, middle / 100) or own.min() > 1e4 * abs(high)
        is_share = own.min() > 0 and own.max() <= 1 < high
        spread, usual = own_high - own_low, high - low
        if high > LARGEST_LOG and min(low, own_low) > 0:
            spread, usual = np.log(own_high / own_low), np.log(high / low)
        return {
            "it is on another scale": 3 if is_far else own_high < low or own_low > high,
            "it lies between 0 and 1": is_share * (2 if middle > 5 else 1),
            "it has negative values": 3 * (low > 2 and (own < 0).mean() > 0.2),
            "its range is unlike a sample's": not usual / 3 <= spread <= 4 * usual,
        }

    def _odd_among_centred(self, at: int, own: np.ndarray) -> dict[str, int]:
        """Centred on these very samples, each feature sums to 0, which settles the question."""
        sums = (self.totals, self.totals - np.nan_to_num(self.values[at]))
        with_it, without = (np.median(np.abs(x[~np.isnan(self.present[at])])) for x in sums)
        if 10 * with_it < without:
            return {}
        low, _, high = self.scale
        return {
            "the features are centred without it": 3 * (10 * without < with_it),
            "it is never negative": (own.min() > 0) * (3 if len(own) >= _LEAST_TO_DISAGREE else 1),
            "it is on another scale": np.median(np.abs(own)) > high - low,
        }


def _thinned(columns: np.ndarray) -> np.ndarray:
    return columns[:: max(1, len(columns) // _MOST_COMPARED)]
