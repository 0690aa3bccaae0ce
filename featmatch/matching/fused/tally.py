"""A count of the features that have a look-alike in the other study, against chance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import rel_entr


@dataclass(frozen=True)
class Tally:
    found: float
    expected: float
    features: float
    needed: float
    """The significance at which the studies are taken to overlap."""
    by_decoys: float = 0.0
    """What is found at shifted masses: chance without the isomers."""

    def significance(self) -> float:
        """In standard deviations, from the likelihood ratio of two binomial rates."""
        rate, by_chance = self.found / self.features, self.expected / self.features
        if rate <= by_chance:
            return 0.0
        divergence = rel_entr(rate, by_chance) + rel_entr(max(1 - rate, 0), 1 - by_chance)
        # The expectation is itself a count, and look-alikes come in groups.
        overdispersion = 1 + 2 * self.expected / (self.expected + 3)
        return float(np.sqrt(2 * self.features * divergence / overdispersion))

    @property
    def beats_chance(self) -> bool:
        return self.significance() >= self.needed

    @property
    def beats_decoys(self) -> bool:
        return replace(self, expected=self.by_decoys + 0.3).significance() > 2

    def true_pairs(self) -> float:
        return max(self.found - self.expected, 0) / max(1 - self.expected / self.features, 1e-3)
