import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from featmatch.export.store import StoredTable, read_values, write_values
from featmatch.export.tables import csv_cells, decimal_cells

ROUNDED = st.builds(lambda whole, n: whole / 10**n, st.integers(0, 2**54), st.integers(0, 7))
NUMBERS = st.floats(allow_infinity=False) | ROUNDED | st.just(np.nan)
WHOLE = st.integers(-2, 2**65).map(float) | st.just(np.nan)
SHAPES = array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=4)
quickly = settings(derandomize=True, database=None, max_examples=100, deadline=None)


@quickly
@given(arrays(float, SHAPES, elements=NUMBERS) | arrays(float, SHAPES, elements=WHOLE))
def test_text_gives_every_number_back(values):
    lines = list(csv_cells(values))
    assert len(lines) == values.shape[1]
    for line, column in zip(lines, values.T, strict=True):
        cells = line.decode().split(",")[1:]
        np.testing.assert_array_equal([float(cell or "nan") for cell in cells], column)
        assert not any(cell.endswith(".0") for cell in cells)
        decimals = decimal_cells(column)
        np.testing.assert_array_equal([float(c.replace("null", "nan")) for c in decimals], column)
        assert "e" not in "".join(decimals)


def stored(values, measured, path):
    path.unlink(missing_ok=True)
    write_values(values, measured, path)
    return read_values(StoredTable(path))


@quickly
@given(arrays(float, SHAPES, elements=NUMBERS) | arrays(float, SHAPES, elements=ROUNDED))
def test_the_store_gives_every_number_back(tmp_path_factory, values):
    back, measured = stored(values, None, tmp_path_factory.getbasetemp() / "values.parquet")
    np.testing.assert_array_equal(back, values, strict=True)
    assert measured is None


@pytest.mark.parametrize(("dtype", "order"), [(float, "C"), (float, "F"), (np.float32, "C")])
def test_rounded_intensities_take_at_most_half_their_size(tmp_path, dtype, order):
    rng = np.random.default_rng(0)
    values = rng.lognormal(11, 1, (300, 1000)).round()
    values[rng.random(values.shape) < 0.1] = np.nan
    values[-1, -1] = 0.25  # in a later block than the first
    values, measured = values.astype(dtype, order=order), rng.random(values.shape) < 0.5
    back = stored(values, measured, tmp_path / "values.parquet")
    for found, expected in zip(back, (values, measured), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    assert (tmp_path / "values.parquet").stat().st_size < 4.2 * values.size
