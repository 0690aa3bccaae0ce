"""Low-rank logistic regression: error against ridge, time against scikit-learn, and the bound.

Redraws docs/images/matrix-logistic-risk.png.
"""

import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from featmatch import fit_matrix_logistic
from featmatch.association import lower_bound

NORM = 3.0
SEEDS = range(5)
IMAGE = Path(__file__).parents[2] / "docs/images/matrix-logistic-risk.png"


def planted(n, m1, m2, rank, seed, correlated=False):
    rng = np.random.default_rng(seed)
    coef = rng.normal(size=(m1, rank)) @ rng.normal(size=(rank, m2))
    coef *= NORM / np.linalg.norm(coef)
    X = rng.normal(size=(n, m1, m2))
    if correlated:
        loadings = rng.normal(size=(m1, 30)) / np.sqrt(4 * np.arange(1, 31))
        factors = (rng.normal(size=(n, 30, m2)) + rng.normal(size=(n, 30, 1))) / np.sqrt(2)
        X = (X + loadings @ factors) / np.sqrt(2)
    return X, rng.random(n) < expit(np.tensordot(X, coef)), coef


def error_against_ridge():
    print("Squared error at 40 x 20, rank 2, norm 3, n = 2,000")
    for seed in SEEDS:
        X, y, coef = planted(2000, 40, 20, 2, seed)
        grid = {"C": np.logspace(-3.5, 0, 15)}
        search = GridSearchCV(LogisticRegression(), grid, scoring="neg_log_loss")
        ridge = search.fit(X.reshape(2000, -1), y).best_estimator_.coef_.reshape(40, 20)
        fit = fit_matrix_logistic(X, y)
        ours, theirs = np.sum((fit.coef - coef) ** 2), np.sum((ridge - coef) ** 2)
        print(
            f"  rank {fit.rank} chosen: {ours:.2f}, ridge {theirs:.2f}, ratio {ours / theirs:.2f}"
        )


def milliseconds(work):
    return 1000 * min(timeit.repeat(work, timer=time.process_time, number=1, repeat=7))


def time_against_flattened():
    print("CPU time at 2,000 x 5, n = 500, one penalty (rank 2; scikit-learn flattened)")
    for correlated in (False, True):
        X, y, _ = planted(500, 2000, 5, 2, 0, correlated)
        for penalty in (2, 0.2, 0.02, 0.002):
            flattened = LogisticRegression(C=1 / (500 * penalty), max_iter=1000)
            ours = milliseconds(partial(fit_matrix_logistic, X, y, rank=2, penalty=penalty))
            theirs = milliseconds(partial(flattened.fit, X.reshape(500, -1), y))
            print(f"  correlated {correlated}, penalty {penalty}: {ours:.0f} ms, {theirs:.0f} ms")


def risk_and_bound(n, m1, m2, rank):
    errors = []
    for seed in SEEDS:
        X, y, coef = planted(n, m1, m2, rank, seed)
        errors.append(np.sum((fit_matrix_logistic(X, y, rank=rank).coef - coef) ** 2))
    risk, bound = np.mean(errors), lower_bound(n, m1, m2, rank=rank, radius=NORM).value
    print(f"  n {n}, {m1} x {m2}, rank {rank}: {risk:.3f}, {bound:.2g}, ratio {risk / bound:.0f}")
    return risk, bound


def risk_against_bound():
    print("Mean squared error, and the lower bound")
    sizes = [500, 1000, 2000, 4000, 8000, 16000]
    shapes = [(10, 10, 2), (20, 10, 2), (40, 20, 2), (40, 20, 3), (60, 20, 4), (60, 40, 5)]
    freedom = [rank * (m1 + m2) for m1, m2, rank in shapes]
    panels = {
        ("40 x 20, rank 2", "Subjects, n"): (sizes, [(n, 40, 20, 2) for n in sizes]),
        ("n = 8,000", "r (m1 + m2)"): (freedom, [(8000, *shape) for shape in shapes]),
    }
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for panel, (title, label) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        x, cases = panels[title, label]
        risk, bound = np.transpose([risk_and_bound(*case) for case in cases])
        panel.loglog(x, risk, "o-", color="#0072b2", label="Measured")
        panel.loglog(x, bound, "--", color="black", label="Lower bound")
        panel.set(title=title, xlabel=label)
        panel.set_xticks(x, map(str, x))
        panel.minorticks_off()
    figure.axes[0].set_ylabel("Squared error")
    figure.axes[0].legend(frameon=False)
    figure.savefig(IMAGE, dpi=90)


if __name__ == "__main__":
    with threadpool_limits(1):
        error_against_ridge()
        time_against_flattened()
        risk_against_bound()
