import numpy as np
import pyarrow as pa
import pytest

import featmatch
from featmatch.merging.harmonising import acquisition
from featmatch.model.threads import Background, in_threads
from featmatch.preprocessing import profiles
from featmatch.readers.cells import numbers


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda x: 1 / x, [1, 0, 2])
    with pytest.raises(ZeroDivisionError), Background() as background:
        background.submit(lambda: 1 / 0)


def test_threads_change_no_result(monkeypatch):
    monkeypatch.setattr(numbers, "_CELLS_PER_THREAD", 5000)
    monkeypatch.setattr(profiles, "CELLS_PER_SLICE", 5000)
    monkeypatch.setattr(acquisition, "_CELLS_PER_BLOCK", 5000)
    studies = featmatch.simulate(n_features=300, n_samples=150).studies.values()
    tables = [study.var[["mz", "rt"]].join(study.to_df().T) for study in studies]

    def run(cores):
        monkeypatch.setattr(pa, "cpu_count", lambda: cores)
        result = featmatch.match(*tables)
        return result.candidates, result.merge().layers["harmonised"]

    (pairs, values), (pairs_in_threads, values_in_threads) = run(1), run(4)
    assert len(pairs) > 100
    assert pairs.equals(pairs_in_threads)
    np.testing.assert_array_equal(values, values_in_threads)
