"""A study's MS/MS spectra, at most one for each feature, and how alike two of them are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from featmatch.model.arrays import Floats, Indices
from featmatch.model.errors import InputError

MZ_KEY, INTENSITY_KEY = "spectra_mz", "spectra_intensity"
"""In `varm`: two sparse matrices of features x peak number, so that they follow subsetting."""

FRAGMENT_TOLERANCE = 0.02
"""Da. Wide enough for time-of-flight instruments."""
COMPARED_FRAGMENTS = 20
"""More than the strongest few add noise, and do not separate isomers any better."""
_PRECURSOR_MARGIN = 1.5
"""Da. Every candidate pair shares its precursor, so that peak would only repeat the m/z."""

_LIGHTEST_CHAIN_FRAGMENT = 190.0
"""Da. Lighter fragments are of a lipid's head group, such as 184 of every phosphocholine."""
_SAME_SPECTRUM, _SAME_CHAINS = 0.5, 0.7
"""The least cosine of all fragments, and that of the fragments which can hold a chain."""

# A fragment's key is feature * _KEYS_PER_FEATURE + its m/z in steps of 0.1 mDa. One sorted array of
# keys then serves to look up any m/z in any spectrum.
_STEPS_PER_DA = 10_000
_KEYS_PER_FEATURE = 2**36
_PAIRS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Spectra:
    """Feature i has the peaks `starts[i]:starts[i + 1]`, by rising m/z. It may have none."""

    starts: Indices
    mz: Floats
    intensity: Floats
    precursor: Floats
    """Each feature's m/z, or NaN."""

    @classmethod
    def from_peaks(
        cls, feature: ArrayLike, mz: ArrayLike, intensity: ArrayLike, precursor: ArrayLike
    ) -> "Spectra":
        """Collect peaks, in any order, by the position of their feature. Empty peaks are dropped.

        >>> Spectra.from_peaks([1, 1, 1], [90, 60, 70], [5, 9, 0], [120, 130]).peaks(1)
        (array([60., 90.]), array([9., 5.]))
        """
        owner = np.asarray(feature, dtype=np.intp)
        masses, heights, precursors = (np.asarray(x, float) for x in (mz, intensity, precursor))
        real = np.flatnonzero((masses > 0) & (heights > 0) & np.isfinite(masses + heights))
        order = real[np.argsort(_keys(owner[real], masses[real]), kind="stable")]
        starts = np.searchsorted(owner[order], np.arange(len(precursors) + 1))
        return cls(starts, masses[order], heights[order], precursors)

    def __len__(self) -> int:
        return len(self.precursor)

    @property
    def n_peaks(self) -> Indices:
        return np.diff(self.starts)

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.n_peaks > 0

    @property
    def owners(self) -> Indices:
        """The feature of each peak."""
        return np.repeat(np.arange(len(self)), self.n_peaks)

    def peaks(self, position: int) -> tuple[Floats, Floats]:
        """The m/z and the intensities of one feature's spectrum."""
        span = slice(self.starts[position], self.starts[position + 1])
        return self.mz[span], self.intensity[span]

    def take(self, positions: ArrayLike) -> "Spectra":
        """The spectra at these positions. Position -1 gives a feature without one."""
        at = np.asarray(positions, dtype=np.intp)
        counts = np.append(self.n_peaks, 0)[at]
        peaks = _ranges(self.starts[at], counts)
        starts = np.concatenate([[0], np.cumsum(counts)])
        precursor = np.append(self.precursor, np.nan)[at]
        return Spectra(starts, self.mz[peaks], self.intensity[peaks], precursor)

    def most_intense(self, groups: Indices, n_groups: int) -> "Spectra":
        """For each group, its spectrum of the highest total intensity. Group -1 is left out."""
        totals = np.bincount(self.owners, self.intensity, len(self))
        order = np.lexsort((-totals, groups))
        found, first = np.unique(groups[order], return_index=True)
        best = np.full(n_groups, -1)
        best[found[found >= 0]] = order[first[found >= 0]]
        return self.take(best)

    @cached_property
    def fragments(self) -> "Spectra":
        """What is compared: each spectrum's strongest fragments, scaled to a length of 1.

        Peaks closer together than the tolerance count as one.
        """
        owners = self.owners
        is_fragment = ~(self.mz > self.precursor[owners] - _PRECURSOR_MARGIN)
        owners = owners[is_fragment]
        mz, intensity = self.mz[is_fragment], self.intensity[is_fragment]
        is_new = (np.diff(mz, prepend=0) > FRAGMENT_TOLERANCE) | (np.diff(owners, prepend=-1) > 0)
        merged = np.cumsum(is_new) - 1
        height = np.bincount(merged, intensity)
        owners, mz = owners[is_new], np.bincount(merged, mz * intensity) / height

        order = np.lexsort((-height, owners))
        rank = np.arange(len(order)) - np.searchsorted(owners, np.arange(len(self)))[owners]
        kept = order[rank < COMPARED_FRAGMENTS]
        length = np.sqrt(np.bincount(owners[kept], height[kept] ** 2))
        return Spectra.from_peaks(
            owners[kept], mz[kept], height[kept] / length[owners[kept]], self.precursor
        )


def _keys(owners: Indices, mz: Floats) -> NDArray[np.int64]:
    steps = np.minimum(np.rint(mz * _STEPS_PER_DA), _KEYS_PER_FEATURE // 2).astype(np.int64)
    return owners.astype(np.int64) * _KEYS_PER_FEATURE + steps


def _ranges(starts: Indices, counts: Indices) -> Indices:
    """The positions start, start + 1, ... of every range, one range after another."""
    return np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)


def similarity(a: Spectra, b: Spectra, rows: ArrayLike, columns: ArrayLike) -> Floats:
    """The cosine of the spectra a[rows[k]] and b[columns[k]], from 0 to 1, for every k.

    s = sum of x_i y_j over all fragments i of one and j of the other that lie within
    `FRAGMENT_TOLERANCE`, where x and y are the intensities in `Spectra.fragments`.
    It is NaN where either feature has no fragments.
    """
    a, b = a.fragments, b.fragments
    in_a, in_b = np.asarray(rows, dtype=np.intp), np.asarray(columns, dtype=np.intp)
    scores = np.full(len(in_a), np.nan)
    compared = np.flatnonzero(a.present[in_a] & b.present[in_b])
    compared = compared[np.argsort(in_b[compared], kind="stable")]  # Near look-ups are quicker.
    beyond = np.iinfo(np.int64).max
    keys, heights = np.append(_keys(b.owners, b.mz), [beyond] * 2), np.append(b.intensity, [0, 0])
    reach = round(FRAGMENT_TOLERANCE * _STEPS_PER_DA)
    for start in range(0, len(compared), _PAIRS_AT_ONCE):
        pairs = compared[start : start + _PAIRS_AT_ONCE]
        asked = a.take(in_a[pairs])
        wanted = _keys(in_b[pairs][asked.owners], asked.mz)
        first = np.searchsorted(keys, wanted - reach)
        # Fragments lie more than the tolerance apart, so at most two are within reach.
        found = sum(heights[at] * (keys[at] <= wanted + reach) for at in (first, first + 1))
        scores[pairs] = np.add.reduceat(asked.intensity * found, asked.starts[:-1])
    return np.minimum(scores, 1)


def show_same_chains(a: Spectra, b: Spectra) -> NDArray[np.bool_]:
    """Whether the lipids a[k] and b[k] break into the same acyl chains, for every k.

    A head group can fill both spectra and make any two isomers alike, so the heavier fragments
    must also agree among themselves.
    """
    each = np.arange(len(a))
    heavy_a, heavy_b = (
        Spectra.from_peaks(
            x.owners, x.mz, x.intensity * (x.mz > _LIGHTEST_CHAIN_FRAGMENT), x.precursor
        )
        for x in (a, b)
    )
    is_alike = similarity(a, b, each, each) >= _SAME_SPECTRUM
    return is_alike & (similarity(heavy_a, heavy_b, each, each) >= _SAME_CHAINS)


def spectra_of(study: AnnData) -> Spectra | None:
    """The study's spectra, or None if it has none."""
    if MZ_KEY not in study.varm or INTENSITY_KEY not in study.varm:
        return None
    mz, intensity = (
        sparse.csr_matrix(study.varm[key]).sorted_indices() for key in (MZ_KEY, INTENSITY_KEY)
    )
    if not np.array_equal(mz.indptr, intensity.indptr):
        raise InputError(
            f"The study's varm[{MZ_KEY!r}] and varm[{INTENSITY_KEY!r}] list different peaks. "
            f"Remove both, and give the spectra as an MGF file."
        )
    if mz.nnz == 0:
        return None
    precursor = study.var["mz"].to_numpy(dtype=float)
    return Spectra(mz.indptr.astype(np.intp), mz.data, intensity.data, precursor)


def with_spectra(study: AnnData, spectra: Spectra | None) -> None:
    """Keep the spectra in the study's `varm`, in place of any that it had."""
    if spectra is None or not spectra.present.any():
        for key in (MZ_KEY, INTENSITY_KEY):
            study.varm.pop(key, None)
        return
    numbers = _ranges(np.zeros(len(spectra), dtype=np.intp), spectra.n_peaks)
    shape = (len(spectra), spectra.n_peaks.max())
    for key, values in ((MZ_KEY, spectra.mz), (INTENSITY_KEY, spectra.intensity)):
        study.varm[key] = sparse.csr_matrix((values, numbers, spectra.starts), shape=shape)


def stack_spectra(parts: Sequence[Spectra | None], sizes: Sequence[int]) -> Spectra | None:
    """The spectra of several tables, of `sizes` features each, as those of one table."""
    if all(part is None for part in parts):
        return None
    filled = [
        Spectra.from_peaks([], [], [], np.full(size, np.nan)) if part is None else part
        for part, size in zip(parts, sizes, strict=True)
    ]
    counts = np.concatenate([[0], *(part.n_peaks for part in filled)])
    return Spectra(
        np.cumsum(counts),
        np.concatenate([part.mz for part in filled]),
        np.concatenate([part.intensity for part in filled]),
        np.concatenate([part.precursor for part in filled]),
    )
