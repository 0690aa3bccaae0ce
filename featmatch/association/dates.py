"""Read the dates of visits, as databases and spreadsheets write them."""

import pandas as pd

from featmatch.errors import InputError

_YEAR_FIRST = r"\d{4}[-/]\d\d?[-/]\d\d?|(?:19|20)\d\d[01]\d[0-3]\d$"
_YEAR_LAST = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})"


def as_dates(text: pd.Series) -> pd.Series | None:
    """The labels as dates, or None if they do not all look like dates."""
    if text.str.match(_YEAR_FIRST).all():
        spellings = [text]
    elif text.str.match(_YEAR_LAST).all():
        orders = (r"\3-\2-\1", r"\3-\1-\2")
        spellings = [text.str.replace(_YEAR_LAST, order, regex=True) for order in orders]
    else:
        return None
    readings = [pd.to_datetime(s, format="ISO8601", errors="coerce", utc=True) for s in spellings]
    best, *others = sorted(readings, key=lambda dates: -dates.count())
    if best.isna().any():
        raise InputError(f"--time: {text[best.isna()].iloc[0]!r} is not a date. Correct it.")
    for other in others:
        if other.notna().all() and (other != best).any():
            raise InputError(
                f"--time: in {text[other != best].iloc[0]!r}, the day or the month could come "
                f"first. Write the dates as YYYY-MM-DD."
            )
    return best
