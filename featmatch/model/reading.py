"""What the user says about how to read a file, and what the reader found."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from featmatch.model.settings import require_choice

RtUnit = Literal["auto", "minutes", "seconds"]
Orientation = Literal["auto", "features-in-rows", "features-in-columns"]
NO_COLUMN = "none"
"""As `mz_column` or `sample_columns`, this says that the table has no such column."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `featmatch.read`, which describes them."""

    id_column: str | None = None
    mz_column: str | None = None
    neutral_mass_column: str | None = None
    rt_column: str | None = None
    name_column: str | None = None
    sample_columns: tuple[str, ...] | None = None
    rt_unit: RtUnit = "auto"
    orientation: Orientation = "auto"
    sheet: str | None = None
    layer: str | None = None

    def __post_init__(self) -> None:
        require_choice("--rt-unit", self.rt_unit, get_args(RtUnit))
        require_choice("--orientation", self.orientation, get_args(Orientation))


@dataclass(frozen=True, kw_only=True)
class ReadingFacts:
    """How a study was read. The study keeps it, as plain values, in `uns["featmatch"]`."""

    format: str = "AnnData"
    path: str = ""
    orientation: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    """The file's header for each standard column."""
    rt_unit: str = "none"
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    """The other files that were read with it."""
    layer: str | None = None
    tables: dict[str, str] = field(default_factory=dict)
    """The file of each method, in a study of several."""
    spectra_files: tuple[str, ...] = ()
    level_column: str | None = None
    """The column of `var` that sums up each feature's intensity, in a table without samples."""
    sample_types_lost: bool = False
    """Whether this is an export of featmatch that came without its table of samples."""

    def for_uns(self) -> dict[str, Any]:
        """Give the facts as values that AnnData can write: no tuples, and no None."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
            if value is not None
        }
