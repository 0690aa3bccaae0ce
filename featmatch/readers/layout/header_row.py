"""Find the header among the first rows of a table, below any titles and sample information."""

import re
from collections.abc import Sequence
from statistics import median_low

from featmatch.readers.cells.table import Row, at_both_ends, header_key, looks_numeric, share
from featmatch.readers.vocabulary.headers import (
    PLACE_ROLES,
    SAMPLE_NAME_HEADER,
    feature_role,
    names_samples,
)

_CELLS_JUDGED = 400


def telling_roles(row: Row) -> set[str]:
    """Give the roles among id, masses, RT and name that the cells of a row are headers of."""
    cells = at_both_ends(row, _CELLS_JUDGED)
    return {"id", "name", *PLACE_ROLES}.intersection(map(feature_role, cells))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _wide_rows(rows: Sequence[Row]) -> list[int]:
    """Give the rows that are too well filled to be a title or a remark."""
    widest = max(map(_filled, rows))
    least = 1 if widest == 1 else max(2, min(widest - 1, 0.6 * widest))
    return [position for position, row in enumerate(rows) if _filled(row) >= least]


def _is_wordy(row: Row) -> bool:
    return share(looks_numeric, [cell for cell in row[:_CELLS_JUDGED] if cell]) < 0.5


def feature_header(rows: Sequence[Row]) -> int:
    """Give the position of the header of a feature table."""
    wide = _wide_rows(rows)
    top = rows[wide[0]]
    lists_masses = not top[0] and telling_roles(top) and not _is_wordy(top)
    indented = wide[0] if lists_masses or not any(top[:2]) else len(rows)
    # A header may leave the samples to other rows, and be empty above them.
    half_filled = [
        at
        for at, row in enumerate(rows[:-1])
        if at not in wide and at + 1 in wide and _filled(row) > 1
        if telling_roles(row) and not any(map(looks_numeric, row))
    ]

    def score(position: int) -> float:
        row = rows[position]
        count = len(telling_roles(row))
        if feature_role(row[0]) == "id" or names_samples(row[0]):
            count = max(1, count)
        elif wide[0] < position < indented and not telling_roles(row[1:]):
            return 0  # Where features are columns, "m/z" and "name" start rows below the header.
        is_distinct = count > 1 and len(set(row)) == len(row)  # Samples may be numbers.
        return count + 0.5 * (count > 0 and (is_distinct or _is_wordy(row)))

    # A title can hold one such word by chance, but it does not stand below rows on the samples.
    sure = [at for at in half_filled if at > indented or len(telling_roles(rows[at])) > 1]
    return max(wide + sure, key=score)


def side_table_header(rows: Sequence[Row]) -> int:
    """Give the position of the header of any small table."""
    wide = _wide_rows(rows)
    # Remarks beside a few rows, under no header, make these wider than the header.
    usual = median_low(map(_filled, rows[len(rows) // 2 :]))
    narrow = [at for at in range(wide[0]) if _filled(rows[at]) >= max(2, usual)]
    return next((at for at in wide[:3] + narrow if _names_a_key(rows[at])), wide[0])


def _names_a_key(row: Row) -> bool:
    pattern = f"id[ab]?|featureid|study[ab]?|{SAMPLE_NAME_HEADER}"
    return any(re.fullmatch(pattern, header_key(cell)) for cell in row)
