import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(params=["pinned", "fresh"])
def result_in_format(request, tmp_path):
    """Gives the folder that pins a stored format, or the same run as this release writes it.

    The pinned ones hold synthetic studies, as write_format_N.py once stored them. Never regenerate
    them.
    """

    def folder(version):
        if request.param == "pinned":
            return HERE.parent / "merging" / f"format_{version}"
        runpy.run_path(str(HERE / f"write_format_{version}.py"))["write"](tmp_path / "fresh")
        return tmp_path / "fresh"

    return folder
