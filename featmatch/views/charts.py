"""What a chart shows, apart from how it is drawn.

scripts/charts.js draws a chart in a page, and `featmatch.plots` draws it with matplotlib.
"""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from featmatch.model.arrays import Floats

# Told apart under the common kinds of colour blindness (Okabe and Ito).
BLUE, ORANGE, SKY, GREY, INK = "#0072b2", "#d55e00", "#56b4e9", "#b9c0c7", "#1f2933"
STUDY_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e6ab02", SKY, INK, "#8c6d31")

_STEPS_PER_AXIS = 2000
"""Places that differ by less than an axis's length over this look the same."""


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    is_log: bool = False
    categories: tuple[str, ...] = ()
    """The labels of the places 0, 1, 2, ..., on an axis without numbers."""

    @classmethod
    def around(cls, label: str, *values: ArrayLike) -> "Axis":
        """An axis that holds all the finite values, with a margin."""
        pooled = np.concatenate([np.ravel(np.asarray(part, dtype=float)) for part in values])
        finite = pooled[np.isfinite(pooled)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0, 0)
        margin = 0.04 * (high - low) if high - low > 1e-6 * max(1, abs(high)) else 1
        return cls(label, low - margin, high + margin)

    def share(self, values: Floats) -> Floats:
        """Where values lie on a linear axis, from 0 to 1."""
        return (values - self.low) / (self.high - self.low)

    def value(self, shares: Floats) -> Floats:
        """The inverse of `share`."""
        return self.low + shares * (self.high - self.low)

    def rounded(self, values: Floats) -> list[float]:
        """Without the digits that a drawing cannot show."""
        step = self.low / 10 if self.is_log else abs(self.high - self.low) / _STEPS_PER_AXIS
        return np.round(values, -math.floor(math.log10(step))).tolist()


@dataclass(frozen=True)
class Points:
    x: Floats
    y: Floats
    colour: str
    label: str | None = None
    is_diamond: bool = False
    rows: NDArray[np.intp] | None = None
    """For each point, the row of the page's table that a click on it opens."""


@dataclass(frozen=True)
class Line:
    """A line through the points, with a gap at each NaN."""

    x: Floats
    y: Floats
    colour: str
    label: str | None = None
    is_dashed: bool = False


@dataclass(frozen=True)
class Band:
    x: Floats
    low: Floats
    high: Floats
    colour: str
    label: str | None = None


@dataclass(frozen=True)
class Bars:
    left: Floats
    right: Floats
    bottom: Floats
    top: Floats
    colour: str
    label: str | None = None


@dataclass(frozen=True)
class Labels:
    """Texts, each with its start or its end at its place."""

    x: Floats
    y: Floats
    texts: tuple[str, ...]
    anchor: Literal["start", "end"]
    label: None = None


Layer = Points | Line | Band | Bars | Labels


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    layers: list[Layer]

    @property
    def dot_size(self) -> float:
        """The points' diameter in pixels: smaller in a crowd."""
        count = sum(len(layer.x) for layer in self.layers if isinstance(layer, Points))
        return 6 if count <= 200 else 4 if count <= 1200 else 2.6

    def to_json(self) -> str:
        """The chart as scripts/charts.js takes it."""

        def plain(name: str, value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value
            axis = self.x if name in ("x", "left", "right") else self.y
            return value.tolist() if name == "rows" else axis.rounded(value)

        layers = [
            {"kind": type(layer).__name__.lower()}
            | {name: plain(name, value) for name, value in vars(layer).items()}
            for layer in self.layers
        ]
        axes = {"x": asdict(self.x), "y": asdict(self.y)}
        content = vars(self) | axes | {"layers": layers, "dot_size": self.dot_size}
        return msgspec.json.encode(content, enc_hook=float).decode()


@dataclass(frozen=True)
class NoChart:
    """Stands where a run has nothing to plot, and says why."""

    title: str
    reason: str


def evenly(count: int, most: int) -> NDArray[np.intp]:
    """At most `most` of the positions below `count`, evenly spread.

    >>> evenly(9, 3).tolist(), evenly(2, 5).tolist()
    ([0, 4, 8], [0, 1])
    """
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)
