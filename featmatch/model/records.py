"""All that a run found, as the views and the writers take it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

from anndata import AnnData

from featmatch.model.consensus import Consensus, Pairs
from featmatch.model.run import RunRecord

Key = TypeVar("Key")
Value = TypeVar("Value")


class OnDemand(Mapping[Key, Value]):
    """A mapping whose values are made when they are first asked for."""

    def __init__(self, makers: Mapping[Key, Callable[[], Value]]) -> None:
        self._makers = makers
        self._made: dict[Key, Value] = {}

    def __getitem__(self, key: Key) -> Value:
        if key not in self._made:
            self._made[key] = self._makers[key]()
        return self._made[key]

    def __contains__(self, key: object) -> bool:
        return key in self._makers

    def __iter__(self) -> Iterator[Key]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __reduce__(self) -> tuple[type, tuple[list[tuple[Key, Value]]]]:
        return dict, (list(self.items()),)


def without_guides(studies: Mapping[str, AnnData], run: RunRecord) -> Mapping[str, AnnData]:
    return _only(studies, [study.name for study in run.studies if not study.is_guide])


def without_guide_pairs(pairs: Pairs, run: RunRecord) -> Pairs:
    guides = set(run.guides)
    return _only(pairs, [names for names in pairs if guides.isdisjoint(names)])


def _only(mapping: Mapping[Key, Value], keys: Collection[Key]) -> Mapping[Key, Value]:
    """Part of a mapping. Values that are read from a store on demand stay unread."""
    if len(keys) == len(mapping):
        return mapping
    return OnDemand({key: partial(mapping.__getitem__, key) for key in keys})


@dataclass(frozen=True)
class Records:
    run: RunRecord
    all_studies: Mapping[str, AnnData]
    all_pairs: Pairs
    """These two include the guides, which `studies` and `pairs` leave out."""
    consensus: Consensus

    @cached_property
    def studies(self) -> Mapping[str, AnnData]:
        return without_guides(self.all_studies, self.run)

    @cached_property
    def pairs(self) -> Pairs:
        return without_guide_pairs(self.all_pairs, self.run)

    @cached_property
    def guides(self) -> Mapping[str, AnnData]:
        return _only(self.all_studies, self.run.guides)
