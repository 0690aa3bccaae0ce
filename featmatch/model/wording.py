"""Words and numbers as the report, the plots and the explanations all write them."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

VERDICT_LABELS = {
    "matched": "Matched",
    "partly_matched": "Partly matched",
    "unrelated": "Unrelated",
    "cannot_tell": "Cannot tell",
}
_LARGEST_ODDS = 1_000_000


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun.

    >>> counted(1, "match", "matches"), counted(1200, "feature")
    ('1 match', '1,200 features')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def joined(words: Iterable[str]) -> str:
    """A list in prose.

    >>> joined(["a", "b", "c"]), joined(["a"])
    ('a, b and c', 'a')
    """
    *others, last = [*words] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def quoted(labels: Iterable[object], most: int = 12) -> str:
    """Labels for a message, cut short if there are many.

    >>> quoted(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    texts = [repr(str(label)[:60]) for label in labels]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if texts[most:] else "")


def shortened(text: object, width: int) -> str:
    """One line of at most `width` characters. It keeps both ends, where names tend to differ.

    >>> shortened("cohort_2024_batch_7", 11)
    'cohor…tch_7'
    """
    line = " ".join(str(text).split())
    return line if len(line) <= width else f"{line[: width // 2]}…{line[-((width - 1) // 2) :]}"


def short_labels(names: Iterable[str], width: int = 26) -> dict[str, str]:
    """A label for each name, of about `width` characters at most, and no two alike.

    Long names lose the words that they all start and end with.

    >>> names = [f"plasma_cohort_site_{site}_positive_mode" for site in ("north", "south")]
    >>> list(short_labels([*names, "library"]).values())
    ['…site_north…', '…site_south…', 'library']
    """
    labels = {name: name for name in names}
    long = [name for name in labels if len(name) > width]
    labels |= zip(long, _telling_parts(long, width), strict=True)
    for label, count in Counter(labels.values()).items():
        if count > 1:
            alike = [name for name in labels if labels[name] == label]
            labels |= zip(alike, _telling_parts(alike, width), strict=True)
    if len(set(labels.values())) < len(labels):
        labels = {name: f"{label} ({n})" for n, (name, label) in enumerate(labels.items(), 1)}
    return labels


def _telling_parts(names: list[str], width: int) -> list[str]:
    """Each name from one word before the names start to differ, up to where they agree again."""
    words = [re.split(r"(?<=[\W_])", name) for name in names]

    def n_shared(lists: list[list[str]]) -> int:
        return next((n for n, found in enumerate(zip_longest(*lists)) if len(set(found)) > 1), 0)

    start = max(n_shared(words) - 1, 0)
    n_last = n_shared([each[:start:-1] for each in words])
    parts = ("".join(each[start : len(each) - n_last]).rstrip("_-. ") for each in words)
    return [shortened(f"{'…' * bool(start)}{part}{'…' * bool(n_last)}", width) for part in parts]


def threshold_text(threshold: float) -> str:
    """A limit on the confidence, without the digits that say nothing.

    >>> [threshold_text(value) for value in (0.8, 0.873412, 0.99995)]
    ['0.8', '0.873', '0.99995']
    """
    return f"{threshold:.6g}" if threshold > 0.999 else f"{threshold:.3g}"


def confidence_text(confidence: float) -> str:
    """Rounded down, so that a pair never seems certain, or seems to pass a threshold it missed.

    >>> [confidence_text(value) for value in (1, 0.7999, 0.0004)]
    ['>0.999', '0.799', '<0.001']
    """
    if confidence > 0.999:
        return ">0.999"
    return "<0.001" if confidence < 0.001 else f"{math.floor(confidence * 1000 + 1e-6) / 1000:.3f}"


def odds_text(log_ratio: float) -> str:
    """The strength of a log likelihood ratio, and its direction.

    >>> [odds_text(value) for value in (3.2, -1, 0.1, -900)]
    ['25:1 for', '2.7:1 against', 'neutral', 'over 1,000,000:1 against']
    """
    side = "for" if log_ratio > 0 else "against"
    if abs(log_ratio) > math.log(_LARGEST_ODDS):
        return f"over {_LARGEST_ODDS:,}:1 {side}"
    odds = float(f"{math.exp(abs(log_ratio)):.2g}")
    return "neutral" if odds < 1.2 else f"{odds:,.7g}:1 {side}"
