"""Figures 1 and 2 of the covariance alignment paper.

Redraws docs/images/covariance-robinson.png and docs/images/covariance-wishart.png.
"""

import time
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from featmatch import InputError, align_covariances
from featmatch.covariance import (
    frobenius_loss,
    planted_problem,
    robinson_covariance,
    wishart_covariance,
)

IMAGES = Path(__file__).parents[2] / "docs/images"
ROBINSON_METHODS = {
    "Fiedler": {"method": "fiedler"},
    "Sinkhorn GW": {"method": "sinkhorn", "epsilon": 5e-4},
    "Annealed GW": {},
}
ROBINSON_DRAWS = 10
WISHART_METHODS = {
    "Sinkhorn GW": {"method": "sinkhorn"},
    "Local search, GW": {"method": "gw", "warm_start": False, "restarts": 5},
    "Local search, quasi-MLE": {"method": "qmle", "warm_start": False, "restarts": 5},
    "Annealed GW": {},
}
DRAWS_BY_SIZE = {10: 4, 20: 4, 40: 3, 80: 2, 160: 1, 320: 1}
SIZES = np.array(list(DRAWS_BY_SIZE))
SAMPLES = np.geomspace(10, 1e6, 11).round().astype(int)
# The squared loss whose contour gives the slope.
LEVEL = 0.1


def robinson():
    covariance = robinson_covariance(50)
    figure = Figure(figsize=(11, 4.9), layout="constrained")
    print(f"Robinson, d = 50: Frobenius loss, mean (sd) of {ROBINSON_DRAWS} draws")
    for n, row in zip((500, 1000), figure.subplots(2, 5), strict=True):
        problems = [planted_problem(covariance, n, n, seed=seed) for seed in range(ROBINSON_DRAWS)]
        panels = {"First study": problems[0].cov_x, "Second study, shuffled": problems[0].cov_y}
        for name, options in ROBINSON_METHODS.items():
            found = [align_covariances(p.cov_x, p.cov_y, **options).permutation for p in problems]
            losses = [
                frobenius_loss(covariance, estimate, problem.permutation)
                for estimate, problem in zip(found, problems, strict=True)
            ]
            print(f"  n = {n}, {name}: {np.mean(losses):.2f} ({np.std(losses, ddof=1):.2f})")
            back = np.argsort(found[0])
            panels[f"{name}, loss {losses[0]:.2f}"] = problems[0].cov_y[back][:, back]
        for axes, (title, matrix) in zip(row, panels.items(), strict=True):
            image = axes.imshow(matrix, vmin=0.6, vmax=1.05)
            axes.set(xticks=[], yticks=[])
            axes.set_title(title, fontsize=10)
        row[0].set_ylabel(f"n = {n:,}")
    figure.colorbar(image, ax=figure.axes, label="covariance", shrink=0.7)
    figure.savefig(IMAGES / "covariance-robinson.png", dpi=90)


def mean_squared_loss(d, n, options):
    losses = []
    for draw in range(DRAWS_BY_SIZE[d]):
        covariance = wishart_covariance(d, seed=draw)
        problem = planted_problem(covariance, n, n, seed=np.random.default_rng([draw, n]))
        try:
            found = align_covariances(problem.cov_x, problem.cov_y, **options)
        except InputError:  # The Sinkhorn plan underflowed; the cell stays blank.
            return np.nan
        losses.append(frobenius_loss(covariance, found.permutation, problem.permutation) ** 2)
    return np.mean(losses)


def samples_needed(losses):
    """Where the loss falls below `LEVEL` for good, or NaN if the grid does not show it."""
    above = np.flatnonzero(~(losses <= LEVEL))
    if len(above) == 0 or above[-1] == len(SAMPLES) - 1:
        return np.nan
    span = [above[-1] + 1, above[-1]]
    return np.exp(np.interp(LEVEL, losses[span], np.log(SAMPLES[span])))


def wishart():
    figure = Figure(figsize=(12, 3.7), layout="constrained")
    panels = figure.subplots(1, len(WISHART_METHODS), sharey=True)
    print(f"Wishart: samples for a mean squared loss below {LEVEL}, at d = {SIZES.tolist()}")
    for axes, (name, options) in zip(panels, WISHART_METHODS.items(), strict=True):
        start = time.process_time()
        losses = np.array([[mean_squared_loss(d, n, options) for n in SAMPLES] for d in SIZES])
        needed = np.array([samples_needed(row) for row in losses])
        reached = np.isfinite(needed)
        slope = np.nan
        if reached.sum() >= 3:
            slope = np.polyfit(np.log(SIZES[reached]), np.log(needed[reached]), 1)[0]
        seconds = time.process_time() - start
        print(
            f"  {name}: {needed.round().tolist()}, slope {slope:.2f}, {seconds:.0f} s", flush=True
        )

        edges = SIZES / 2**0.5, SAMPLES / 10**0.25
        mesh = axes.pcolormesh(
            np.append(edges[0], 2 * edges[0][-1]),
            np.append(edges[1], 10**0.5 * edges[1][-1]),
            losses.T.clip(0.01),
            norm=LogNorm(0.01, 50),
        )
        axes.plot(SIZES, 10 * SIZES**1.5, "--", color="tab:red", label="$n = 10\\,d^{1.5}$")
        axes.plot(SIZES, needed, "o", color="white", mec="black", label=f"loss² = {LEVEL}")
        title = name if np.isnan(slope) else f"{name}: slope {slope:.2f}"
        axes.set(xscale="log", yscale="log", xlabel="features d", title=title)
    panels[0].set_ylabel("samples n = m")
    panels[-1].legend(loc="upper left")
    figure.colorbar(mesh, ax=panels, label="mean squared Frobenius loss", extend="min")
    figure.savefig(IMAGES / "covariance-wishart.png", dpi=90)


if __name__ == "__main__":
    with threadpool_limits(1):
        robinson()
        wishart()
