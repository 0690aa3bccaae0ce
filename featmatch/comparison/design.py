"""The model of one study's samples on one LC method: which terms stand beside the outcome."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.sparse import block_diag, csr_array
from scipy.special import fdtrc, ndtri

from featmatch.comparison.statistics import (
    AbsorbingIntercepts,
    Estimates,
    LeastSquares,
    RandomIntercepts,
    averaging,
)
from featmatch.merging.harmonising.acquisition import Acquisition, further_batches
from featmatch.model.arrays import Flags, Floats, Indices
from featmatch.model.wording import joined
from featmatch.outcomes import indicators, names_groups

FEWEST_SUBJECTS = 3
"""In each group; and of those in whom a feature is detected."""
LEAST_DETECTED = 0.1
"""The share of subjects in whom a feature must be detected, or half the smaller group if less."""
BEYOND_CHANCE = 0.01
"""The p-value below which something is taken to go with the outcome."""
ORDER = "injection order"
BLOCK = "block of injections"

_MOST_DEGREE = 12
_FEWEST_BLOCKS = 6
_BLOCKS_PER_DEGREE = 4
_MOST_EXACT_TERMS = 24
"""With repeats, more terms for the batches than this are absorbed, so that time stays linear."""


class UntestableError(Exception):
    """Why a study's samples cannot answer the question."""


@dataclass(frozen=True)
class Term:
    """Something that a study's model adjusts for."""

    name: str
    n_groups: int | None = None
    """None for a number."""
    degree: int = 1
    """Of the polynomial in a number."""

    def __str__(self) -> str:
        if self.n_groups:
            return f"{self.name} ({self.n_groups:,} groups)"
        shape = "linear" if self.degree == 1 else f"a polynomial of degree {self.degree}"
        return f"{self.name} ({shape})"


class Design:
    """The injections that are compared, and their terms.

    `samples` and `covariates` are as in a `Selection`, but indexed by the run's injections.
    `tested` is the outcome's header.
    """

    def __init__(
        self,
        run: Acquisition,
        samples: pd.DataFrame,
        covariates: pd.DataFrame,
        steps: Collection[str],
        has_groups: bool,
        fewest_subjects: int,
        tested: str,
    ) -> None:
        if samples.empty:
            raise UntestableError("has no sample to compare")
        self.rows: Indices = samples.index.to_numpy()
        self.samples, self.has_groups, self.fewest_subjects = samples, has_groups, fewest_subjects
        outcome = samples["outcome"].to_numpy()

        # Batches are in the model, and not removed before it, so that tests allow for their error.
        factors = {"batch": run.batch, "plate": run.plate} if "batch" in steps else {}
        batches = pd.DataFrame(factors, index=range(len(run.rows))).loc[self.rows]
        order = run.injection_order[self.rows]
        batch, covariates = _codes(batches), covariates.loc[self.rows]
        if factors:
            metadata = run.samples.iloc[self.rows].set_axis(self.rows)
            further = further_batches(metadata, batch)
            covariates = covariates.join(
                further.drop(columns=[*covariates, tested], errors="ignore")
            )
        self.terms, self.columns = _covariate_terms(covariates, outcome)
        # The summary names each term once, though a user may have asked for the batch too.
        asked = {term.name.casefold() for term in self.terms}
        self.terms += [
            Term(str(name), count)
            for name, count in batches.nunique().items()
            if count > 1 and name not in asked
        ]
        self.batch_terms = _polynomials(batch, np.full(len(batch), np.nan), 0)[0]
        self.follows_order = False
        if "drift" in steps and np.isfinite(order).any():
            self._allow_for_order(batch, order, outcome)

    def _allow_for_order(self, batch: Indices, order: Floats, outcome: Floats) -> None:
        """Drift that the QCs missed looks like an effect if the order was not randomised.

        A curve along each batch takes up slow drift. Where the classes take turns in blocks, it
        cannot follow them, so each block also gets a random intercept.
        """
        stretch = _stretches(self.samples, batch, order)
        n_batches = self.batch_terms.shape[1]
        is_independent = self.samples["cluster"].nunique() == self.samples["specimen"].nunique()
        per_batch = 0 if stretch is None else stretch.nunique() // n_batches
        has_blocks = is_independent and per_batch >= _FEWEST_BLOCKS
        curves, degree = _polynomials(
            batch,
            order,
            min(per_batch // _BLOCKS_PER_DEGREE, _MOST_DEGREE) if has_blocks else _MOST_DEGREE,
        )
        lines, left = _polynomials(batch, order, 1)[0], _without(self.batch_terms, outcome)
        if stretch is not None or any(_explains(t, n_batches, left) for t in (lines, curves)):
            self.follows_order, self.batch_terms = True, curves
            self.terms.append(Term(ORDER, degree=degree))
        if has_blocks:
            self.samples = self.samples.assign(cluster=stretch, grouped_by=BLOCK)


def _stretches(samples: pd.DataFrame, batch: Indices, order: Floats) -> pd.Series | None:
    """A number for each unbroken stretch of one class along the run; None if they are as by chance.

    The test is that of the correlation between neighbours' outcomes. Numbers are split at their
    batch's mean, and a specimen stands where it was first injected.
    """
    run = samples.assign(batch=batch, order=order).sort_values(["batch", "order"])
    run = run.drop_duplicates("specimen")
    left = run["outcome"] - run.groupby("batch")["outcome"].transform("mean")
    follows = (run["batch"].diff() == 0) & run["order"].notna()
    products = (left * left.shift())[follows]
    if products.sum() <= -ndtri(BEYOND_CHANCE) * np.sqrt((products**2).sum()):
        return None
    starts = ~(follows & ((left > 0) == (left.shift() > 0)))
    return samples["specimen"].map(starts.cumsum().set_axis(run["specimen"]))


class Model:
    """A design, fitted to the injections of some of its batches or of all."""

    def __init__(self, design: Design, kept: Flags | None = None) -> None:
        places = np.arange(len(design.rows)) if kept is None else np.flatnonzero(kept)
        samples = design.samples.iloc[places]
        outcome = samples["outcome"].to_numpy()
        specimen, subject, cluster = (
            pd.factorize(samples[name])[0] for name in ("specimen", "subject", "cluster")
        )
        self.n_subjects = len(np.unique(subject))
        self.n_case_subjects = len(np.unique(subject[outcome == 1]))
        self.fewest_detected = _fewest_detected(design, outcome, subject, cluster)
        self.subjects = averaging(subject)
        self._specimens = averaging(specimen) if specimen.max() + 1 < len(specimen) else None

        columns, batch_terms = design.columns[places], design.batch_terms[places]
        self._absorbed = batch_terms[:, np.unique(batch_terms.indices)]
        if cluster.max() + 1 < len(cluster) and self._absorbed.shape[1] <= _MOST_EXACT_TERMS:
            columns = np.hstack([self._absorbed.toarray(), columns])
            self._absorbed = self._absorbed[:, :0]
        nuisance = _basis(self._reduced(columns))
        tested = self._reduced(outcome[:, None] - outcome.mean())
        if np.sum(_without(nuisance, tested) ** 2) <= 1e-9 * len(tested) * outcome.var():
            names = joined(repr(term.name) for term in design.terms)
            raise UntestableError(
                f"has an outcome that is confounded with {names}, so that their effects cannot be "
                "told apart"
            )

        matrix, absorbed = np.hstack([nuisance, tested]), self._absorbed
        if self._specimens is not None:
            # Scaled so that a batch which holds all injections of its specimens keeps length 1.
            absorbed = csr_array(self._specimens.sqrt() @ absorbed)
            cluster = cluster[np.unique(specimen, return_index=True)[1]]
        self.solver: LeastSquares | RandomIntercepts | AbsorbingIntercepts
        if cluster.max() + 1 == len(cluster):
            self.solver = LeastSquares(matrix, absorbed)
        elif absorbed.shape[1]:
            self.solver = AbsorbingIntercepts(matrix, cluster, absorbed)
        else:
            self.solver = RandomIntercepts(matrix, cluster)
        if self.solver.freedom < 2:
            raise UntestableError(
                f"has too few subjects ({cluster.max() + 1}) for "
                f"{matrix.shape[1] + absorbed.shape[1]} model terms"
            )

    def fit(self, values: Floats) -> Estimates:
        """From injections x features, without gaps."""
        return self.solver.fit(self._reduced(values - values.mean(axis=0)))

    def _reduced(self, values: Floats) -> Floats:
        """Without the absorbed terms, and with the injections of one specimen averaged."""
        values = _without(self._absorbed, values) if self._absorbed.shape[1] else values
        return values if self._specimens is None else self._specimens @ values


def _fewest_detected(design: Design, outcome: Floats, subject: Indices, cluster: Indices) -> float:
    """In how many subjects a feature must be detected. Refuses too few subjects."""
    n_subjects, fewest = len(np.unique(subject)), design.fewest_subjects
    if not design.has_groups:
        if n_subjects < fewest:
            raise UntestableError(f"has {n_subjects} subjects, and needs {fewest}")
        if np.ptp(outcome) == 0:
            raise UntestableError(f"has the outcome {outcome[0]:g} in every sample")
        return max(fewest, LEAST_DETECTED * n_subjects)

    def by_group(ids: Indices) -> list[int]:
        return [len(np.unique(ids[outcome == group])) for group in (1, 0)]

    cases, controls = by_group(subject)
    if min(cases, controls) < fewest:
        raise UntestableError(
            f"has {cases} cases and {controls} controls, and needs {fewest} of each"
        )
    if min(sets := by_group(cluster)) < FEWEST_SUBJECTS:
        raise UntestableError(
            f"has its cases in {sets[0]} sets and its controls in {sets[1]} (such as cages or "
            f"families), and needs {FEWEST_SUBJECTS} of each, or --subject none"
        )
    return max(fewest, min(LEAST_DETECTED * n_subjects, cases / 2, controls / 2))


def _covariate_terms(covariates: pd.DataFrame, outcome: Floats) -> tuple[list[Term], Floats]:
    """The covariates that vary, and their centred columns."""
    terms, columns = [], [np.empty((len(outcome), 0))]
    for name, column in covariates.loc[:, covariates.nunique() > 1].items():
        if names_groups(column) or _confounds_as_groups(column, outcome):
            terms.append(Term(str(name), column.nunique()))
            columns.append(indicators(column))
        else:
            terms.append(Term(str(name)))
            columns.append((column / column.std()).to_numpy()[:, None])
    matrix = np.hstack(columns)
    return terms, matrix - matrix.mean(axis=0)


def _confounds_as_groups(numbers: pd.Series, outcome: Floats) -> bool:
    """Whether whole numbers go with the outcome in a way that a straight line would miss."""
    if (numbers % 1 != 0).any() or 2 * numbers.nunique() > len(numbers):
        return False
    line = _basis(np.column_stack([np.ones(len(numbers)), numbers - numbers.mean()]))
    groups = averaging(pd.factorize(numbers)[0]).sqrt().T
    return _explains(csr_array(groups), line.shape[1], _without(line, outcome))


def _explains(terms: csr_array, n_removed: int, left: Floats) -> bool:
    """The F-test of orthonormal `terms`, on what the `n_removed` simplest have `left` over."""
    added, freedom = terms.shape[1] - n_removed, len(left) - terms.shape[1]
    explained = np.sum((terms.T @ left) ** 2)
    if min(added, freedom) < 1 or explained < 1e-18 * len(left):
        return False
    unexplained = max(np.sum(left**2) - explained, 1e-12 * explained)
    return bool(fdtrc(added, freedom, explained / added / (unexplained / freedom)) < BEYOND_CHANCE)


def _polynomials(batch: Indices, order: Floats, most_degree: int) -> tuple[csr_array, int]:
    """Injections x orthonormal terms: each batch's level and its curve along the order.

    A longer batch gets a higher degree; the highest is returned too. Injections of unknown order
    get only a level, of their own.
    """
    group = pd.factorize(2 * batch + np.isnan(order))[0]
    by_group = np.argsort(group, kind="stable")
    blocks: list[Floats] = []
    for own in np.split(order[by_group], np.cumsum(np.bincount(group))[:-1]):
        distinct, rank = np.unique(own, return_inverse=True)
        degree = min(most_degree, round(np.sqrt(len(own)) / 2), len(distinct) - 1)
        place = 2 * rank / max(rank.max(), 1) - 1
        blocks.append(np.linalg.qr(legvander(place, degree))[0])
    terms = csr_array(block_diag(blocks, format="csr"))[np.argsort(by_group)]
    return terms, max(block.shape[1] for block in blocks) - 1


def _codes(table: pd.DataFrame) -> Indices:
    """A number for each combination of the columns' values."""
    columns: Sequence[str] = list(table)
    return table.groupby(columns).ngroup().to_numpy() if columns else np.zeros(len(table), np.intp)


def _basis(columns: Floats) -> Floats:
    """Orthonormal columns with the same span. Each given column is of about length 1 or more."""
    axes, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, lengths > 1e-8]


def _without(orthonormal: csr_array | Floats, values: Floats) -> Floats:
    return values - orthonormal @ (orthonormal.T @ values)
