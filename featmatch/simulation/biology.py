"""How compounds vary together between people. Every study samples the same population."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.simulation.design import Design

_N_FACTORS = 60
_FAMILIES_PER_MODULE = 20
_BLOCK_VALUES = 2_000_000
_ISOMER_LIKENESS = 0.5
_MODULE_SHARE = 0.4


@dataclass(frozen=True)
class Biology:
    """A factor model with one row per compound, each of variance 1.

    Broad factors (diet, age, flora) touch every compound in its own way, which makes correlation
    profiles distinguishable. A module (a pathway, a lipid class) moves its members together.
    """

    loadings: NDArray[np.float32]
    module: NDArray[np.intp]
    module_weight: NDArray[np.float32]
    own_weight: NDArray[np.float32]
    family: NDArray[np.intp]
    spread: NDArray[np.float64]
    """The standard deviation of the compound's natural log."""
    effect: NDArray[np.float64]
    """Cases minus controls, in standard deviations."""

    def vary(
        self, compounds: NDArray[np.intp], draw: Callable[[int], NDArray[np.float32]]
    ) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Standardised values for sorted `compounds`, a block of rows at a time.

        `draw(k)` gives k independent standard normal rows, with a column for each sample.
        """
        factors = draw(_N_FACTORS)
        used_modules, module = np.unique(self.module[compounds], return_inverse=True)
        modules = draw(len(used_modules))
        families = self.family[compounds]
        step = max(1, _BLOCK_VALUES // max(1, factors.shape[1]))
        # Blocks end between families, whose members share their draws.
        starts = np.unique(np.searchsorted(families, families[::step]))
        for start, stop in zip(starts, [*starts[1:], len(compounds)], strict=True):
            rows = slice(start, stop)
            chosen = compounds[rows]
            values = _draw_for(families[rows], draw) * _ISOMER_LIKENESS**0.5
            values += _draw_for(chosen, draw) * (1 - _ISOMER_LIKENESS) ** 0.5
            values *= self.own_weight[chosen, None]
            values += self.module_weight[chosen, None] * modules[module[rows]]
            values += self.loadings[chosen] @ factors
            yield rows, values


def draw_biology(ions: pd.DataFrame, design: Design, rng: np.random.Generator) -> Biology:
    family = ions.groupby("compound")["family"].first().to_numpy()
    n, n_families = len(family), family[-1] + 1
    n_modules = max(1, n_families // _FAMILIES_PER_MODULE)
    module = rng.choice(n_modules, n_families, p=rng.dirichlet(np.full(n_modules, 1.5)))[family]

    def directions(count: int) -> NDArray[np.float32]:
        return rng.standard_normal((count, _N_FACTORS), dtype=np.float32)

    loadings = directions(n_modules)[module] + directions(n_families)[family] + 1.2 * directions(n)
    loadings /= np.arange(1, _N_FACTORS + 1) ** 0.5
    shared = design.correlation ** rng.gamma(6, 1 / 6, n)
    loadings *= (np.sqrt(shared * (1 - _MODULE_SHARE)) / np.linalg.norm(loadings, axis=1))[:, None]
    affected = rng.permutation(n) < np.ceil(design.affected * n)
    return Biology(
        loadings=loadings,
        module=module,
        module_weight=np.sqrt(shared * _MODULE_SHARE).astype(np.float32),
        own_weight=np.sqrt(1 - shared).astype(np.float32),
        family=family,
        spread=rng.lognormal(-0.5, 0.35, n),
        effect=affected * design.effect * rng.choice([-1.0, 1.0], n),
    )


def _draw_for(
    labels: NDArray[np.intp], draw: Callable[[int], NDArray[np.float32]]
) -> NDArray[np.float32]:
    """A row for each label, the same wherever the label recurs."""
    distinct, position = np.unique(labels, return_inverse=True)
    return draw(len(distinct))[position]
