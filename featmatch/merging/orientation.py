"""Turn pairs of studies into the order of their names.

A curve fitted from a to b is not quite the inverse of one from b to a, and the order of the files
must not show in the merged table.
"""

from collections.abc import Iterator

from featmatch.matching.curves import LIKELY, curves_through
from featmatch.matching.outcome import PairMatch
from featmatch.merging.coordinates import Pairs


def in_name_order(pairs: Pairs) -> Iterator[tuple[tuple[str, str], PairMatch]]:
    """Each pair with its features, positions, residuals and curves; nothing else is turned."""
    for (a, b), pair in pairs.items():
        yield ((a, b), pair) if a < b else ((b, a), _turned(pair))


def _turned(pair: PairMatch) -> PairMatch:
    own = [f"{kind}_{side}" for kind in ("id", "mz", "rt") for side in "ab"]
    swapped = [f"{kind}_{side}" for kind in ("id", "mz", "rt") for side in "ba"]
    kept = ["confidence", "accepted"]
    table = pair.candidates[own + kept].set_axis(swapped + kept, axis=1)
    mz_a, mz_b, rt_a, rt_b, confidence = table[[*own[2:], "confidence"]].to_numpy(float).T
    likely = confidence > LIKELY
    curves = curves_through(
        (mz_a[likely], mz_b[likely]),
        (rt_a[likely], rt_b[likely]) if pair.summary["rt_drift"] else None,
        confidence[likely],
        -pair.summary["mz_shift"],
    )
    table = table.assign(
        mz_residual_ppm=curves.mz_residual_ppm(mz_a, mz_b).round(3),
        rt_residual=curves.rt_residual(rt_a, rt_b).round(5),
    )
    return PairMatch(table, curves.as_lists() | {"n_matches": pair.summary["n_matches"]})
