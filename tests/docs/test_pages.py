"""Run the manual. Each page runs from top to bottom, in a folder that holds example_data.

`python` blocks are run, and so are the `featmatch` commands of `sh` blocks. Examples that need a
reader's own files are fenced as `text` or `py`.
"""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import nbformat
import pytest
import typer
from markdown_it import MarkdownIt
from matplotlib import pyplot
from nbclient import NotebookClient
from typer.testing import CliRunner

import featmatch
from featmatch.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "example_data", tmp_path / "example_data")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield tmp_path
    pyplot.close("all")


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("featmatch ")]


def anchors(page):
    found = tokens(page)
    titles = [found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


def examples(page):
    return [
        block
        for block in tokens(page)
        if block.info == "python" or (block.info == "sh" and commands(block.content))
    ]


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_the_examples_run(page, folder):
    namespace = {"__name__": "example"}
    for block in examples(page):
        if block.info == "python":
            # Blank lines in front make a traceback give the page's own line numbers.
            exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), namespace)
            continue
        for arguments in commands(block.content):
            outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert outcome.exit_code == 0, f"featmatch {shlex.join(arguments)}\n{outcome.output}"


@each_page
def test_links_lead_somewhere(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    links = [child.attrs.get("href") or child.attrs.get("src") for child in inline]
    for link in (link for link in links if link and ":" not in link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_command_page_has_every_command_and_option():
    text = (ROOT / "docs" / "cli.md").read_text(encoding="utf-8")
    mentioned, existing = set(re.findall(r"--[a-z][a-z-]+", text)), {"--help", "--version"}
    for name, command in typer.main.get_command(app).commands.items():
        assert f"\n## {name}\n" in text
        flags = {flag for option in command.params for flag in option.opts if "--" in flag}
        existing |= flags
        if name not in ("associate", "plan"):  # these have a page of their own
            assert flags - mentioned == set()
    assert mentioned - existing == set()


def test_the_api_page_has_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    members = [name for name in vars(featmatch.MatchResult) if not name.startswith("_")]
    names = [*featmatch.__all__, *featmatch.plots.__all__, *members]
    assert [name for name in names if not re.search(rf"`(\w+\.)?{name}\b", text)] == []


def test_the_tutorial_runs_without_a_warning(folder):
    notebook = nbformat.read(ROOT / "docs" / "tutorial.ipynb", as_version=4)
    (folder / "docs").mkdir()
    NotebookClient(notebook, resources={"metadata": {"path": folder / "docs"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert any("image/png" in output.get("data", {}) for output in outputs)
