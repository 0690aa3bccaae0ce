"""One study of a pair, with its features in an order that only their content decides."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.chemistry.ions import Ions, ions_of
from featmatch.chemistry.spectra import Spectra, spectra_of
from featmatch.matching.priors import FEWEST_SAMPLES, SHORT_LIST, STRENGTH_POWER
from featmatch.model.arrays import Floats, Indices
from featmatch.model.errors import InputError
from featmatch.model.study import FACTOR
from featmatch.model.threads import in_threads
from featmatch.solvers.sparse_gw import COMPONENTS, Profiles, compress

MAX_FEATURES = 200_000
INTENSITY_COLUMNS = ("level", "spread", "missing_fraction")


@dataclass(frozen=True)
class Side:
    """Sorting makes the result the same however the input was ordered. `X` is not copied."""

    name: str
    study: AnnData
    order: Indices
    """Each feature's position in `study`."""
    features: pd.DataFrame
    mass: Floats
    """Ascending, then NaN."""
    has_neutral_masses: bool
    _all_profiles: Callable[[], Profiles]

    @classmethod
    def of(cls, name: str, study: AnnData, mass_column: str | None) -> "Side":
        table = study.var
        mass = table[mass_column].to_numpy(float) if mass_column else np.full(len(table), np.nan)
        keys = [table[column].to_numpy(float).round(4) for column in ("spread", "level", "rt")]
        order = _content_order(np.array([*keys, mass]), table.index)
        profiles = cache(lambda: _profiles_of(study))
        is_neutral = mass_column == "neutral_mass"
        return cls(name, study, order, table.iloc[order], mass[order], is_neutral, profiles)

    def __len__(self) -> int:
        return len(self.order)

    def part(self, positions: Indices) -> "Side":
        """Some of the features, such as one LC method's. Their profiles stay comparable."""
        if len(positions) == len(self):
            return self
        return replace(
            self,
            order=self.order[positions],
            features=self.features.iloc[positions],
            mass=self.mass[positions],
        )

    def without_intensities(self) -> "Side":
        hidden = self.features.assign(**dict.fromkeys(INTENSITY_COLUMNS, np.nan))
        return replace(self, features=hidden)

    def column(self, name: str) -> Floats:
        """A numeric column of the features, which is all NaN if the study lacks it."""
        if name not in self.features:
            return np.full(len(self), np.nan)
        return self.features[name].to_numpy(float)

    def polarity(self) -> NDArray[np.int8]:
        """1 for positive, -1 for negative and 0 where it is not known."""
        sign = np.zeros(len(self), dtype=np.int8)
        if "polarity" in self.features:
            sign[self.features["polarity"].isin(["positive"])] = 1
            sign[self.features["polarity"].isin(["negative"])] = -1
        return sign

    def precedence(self) -> tuple[int, bytes, str]:
        """A key that puts two studies in the same order whichever was given first."""
        content = [self.mass, self.column("rt"), self.column("level").round(3)]
        return len(self), np.nan_to_num(content).tobytes(), self.name

    def ranks(self, name: str) -> Floats:
        """From 0 to 1 by a numeric column, with missing values lowest."""
        return pd.Series(self.column(name)).rank(pct=True, na_option="top").to_numpy()

    @cached_property
    def strength(self) -> Floats:
        """From 0 to 1, by the rank of the level. In a table without levels, all are middling."""
        ranks = self.ranks("level")
        return ranks**STRENGTH_POWER if np.ptp(ranks) else np.full(len(self), 0.5)

    @property
    def shortness(self) -> float:
        """Near 1 for a list of chosen compounds, and near 0 for an untargeted table."""
        return 1 / (1 + (len(self) / SHORT_LIST) ** 2)

    @cached_property
    def lots(self) -> Floats:
        """A random number from 0 to 1 for each feature, which features of other masses leave be."""
        place = np.arange(len(self)) - np.searchsorted(self.mass, self.mass)
        return pd.util.hash_array(self.mass.round(5) + 1e4 * place) / 2.0**64

    @property
    def has_correlations(self) -> bool:
        """Whether there are enough samples, or a summary brought their correlations."""
        return self.study.n_obs >= FEWEST_SAMPLES or FACTOR in self.study.varm

    @cached_property
    def profiles(self) -> Profiles:
        """Rows whose inner products are the features' correlations."""
        return self._all_profiles()[self.order]

    @cached_property
    def spectra(self) -> Spectra | None:
        """The spectra of all of `study`, in its order."""
        return spectra_of(self.study)

    @cached_property
    def ions(self) -> Ions:
        return ions_of(self.features)

    def values(self, samples: Indices, features: Indices | None = None) -> Profiles:
        """Features x the given samples, each row centred and of length 1, or 0."""
        rows = self.order if features is None else self.order[features]
        values = np.asarray(self.study.X).T[np.ix_(rows, samples)]
        values -= values.mean(axis=1, keepdims=True)
        length = np.sqrt(np.vecdot(values, values))[:, None]
        return np.divide(values, length, out=np.zeros_like(values), where=length > 1e-3)


def profiles_of_both(a: Side, b: Side) -> tuple[Profiles, Profiles]:
    """Many samples take a while to compress, so the two studies are done side by side."""
    if min(a.study.n_obs, b.study.n_obs) > COMPONENTS:
        in_threads(lambda side: side._all_profiles(), (a, b))
    return a.profiles, b.profiles


def _profiles_of(study: AnnData) -> Profiles:
    if FACTOR in study.varm:
        return np.asarray(study.varm[FACTOR], dtype=np.float32)
    return compress(np.asarray(study.X).T)


def _content_order(keys: Floats, ids: pd.Index) -> Indices:
    """By the last key first. Ids are slow to sort, and needed only where all keys tie."""
    order = np.lexsort(keys)
    differs = np.abs(np.diff(keys[:, order])) > 0
    return order if differs.any(axis=0).all() else np.lexsort([ids.to_numpy(str), *keys])


def check_size(name: str, n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise InputError(
            f"{name} has {n_features:,} features, and the limit is {MAX_FEATURES:,}. Filter out "
            f"weak or rarely detected features first."
        )
