import csv
import shlex
import shutil
import subprocess
from copy import copy
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

import featmatch
from featmatch.cli.app import app
from featmatch.views.report.review import pairs as excerpt
from featmatch.views.report.review.pairs import DOUBTS

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")

AWKWARD = [
    "<b id=planted>bold</b>",
    '</script><script>document.title="ran"</script>',
    '"><img src=x onerror="document.title=\'ran\'">',
    "{{ 7 * 7 }} &amp; β-丙氨酸",
    "=SUM(1,2); 3",
    "'-007",
]
OVERFLOW = "(node) => node.scrollWidth - node.clientWidth"
STICKS = r"paths => paths.map((path) => path.getAttribute('d').match(/M[\d.]+/g))"


@pytest.fixture(scope="module")
def tab():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)
        page = browser.new_page(offline=True)
        page.set_default_timeout(20_000)
        yield page


@pytest.fixture
def show(tab, report_of):
    """Open a result's report, or a path. It may log nothing, and request nothing but itself."""
    events, opened = [], set()
    listeners = {
        "console": lambda message: events.append(message.text),
        "pageerror": lambda error: events.append(str(error)),
        "request": lambda request: events.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(result, width=1400):
        address = (result.absolute() if isinstance(result, Path) else report_of(result)).as_uri()
        opened.add(address)
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto(address)
        tab.wait_for_selector("#tabs [aria-selected=true]")
        return tab

    yield open_report
    tab.evaluate("localStorage.clear()")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert set(events) == opened


def column(page, title):
    place = page.locator("#table th").all_text_contents().index(title)
    return page.locator(f"#table td:nth-child({place + 1})").all_text_contents()


def click(page, selector):
    """Without waiting for frames, which takes most of a real click's time."""
    page.locator(selector).first.dispatch_event("click")


def find(page, query, tab=None):
    page.fill("#search", query)
    if tab:
        click(page, f"#tabs button:has-text('{tab}')")
    page.press("#search", "Enter")


def open_list(page):
    return page.inner_text("#tabs [aria-selected=true]")


def download(page, path):
    with page.expect_download() as started:
        page.click("#download")
    assert started.value.suggested_filename == "decisions.csv"
    started.value.save_as(path)
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))[1:]


def test_search_by_name_id_and_mz(show, planted):
    page = show(planted)
    row = planted.matches.set_index("id_a").at["A7", "consensus_id"]
    for query, ids in {
        "COMPOUND 140": ["A140"],
        "prize": ["winner"],
        "600.20": ["leucine"],
        "540,203": ["winner"],
        "m/z 600.2": ["leucine"],
        "mz=540": ["winner"],
        row: ["A7"],
    }.items():
        find(page, query, "Accepted")
        assert column(page, "a") == ids
    find(page, "B19")
    assert column(page, "b")[0] == "B19" and len(column(page, "b")) == 11
    find(page, "no such thing")
    expect(page.locator("#status")).to_have_text("Nothing in this list fits the search.")


def test_an_unmatched_feature_is_found_and_says_why(show, planted):
    page = show(planted)
    find(page, "m/z 560.200")
    assert open_list(page) == "Unmatched 1"
    assert planted.explain("a", "lonely").conclusions["b"] in page.inner_text("#panel")


def test_sorting_and_paging_cover_all_rows(show, planted):
    page, expected = show(planted), sorted(planted.matches["rt_a"])
    find(page, "", "Accepted")
    click(page, "#table th button:text-is('RT')")
    first = column(page, "RT")
    click(page, "#next")
    assert [*map(float, first + column(page, "RT"))] == pytest.approx(expected[:40], abs=0.011)
    click(page, "#table th button:text-is('RT')")
    assert float(column(page, "RT")[0]) == pytest.approx(expected[-1], abs=0.011)
    expect(page.locator("#status")).to_have_text(f"1 to 20 of {len(expected)}")


def test_rivals_stand_side_by_side_and_conflicts_are_listed(show, planted):
    page = show(planted)
    page.get_by_role("link", name="Ambiguous pairs").click()
    find(page, "torn")
    assert column(page, "Status") == ["not accepted"] * 2
    rivals = page.inner_text(".rivals").replace("\xa0", " ")
    assert all(text in rivals for text in ("early", "5.49 min", "late", "5.51 min", "m/z 520.2016"))
    assert page.locator("#panel figure").first.locator(".pin").count() == 2
    find(page, "", "Name conflicts")
    assert page.locator("#table td.name bdi").all_text_contents() == ["Leucine", "Isoleucine"]
    assert column(page, "m/z")[0].startswith("600.20")


def test_each_rival_has_a_mirror_plot_of_its_spectra(show, two_methods):
    page = show(two_methods)
    find(page, "torn", "Accepted")
    assert "similarity\xa01.00" in page.inner_text(".rivals")
    upper, lower = (
        page.locator(f"#panel .{side}").evaluate_all(STICKS) for side in ("upper", "lower")
    )
    assert len(upper) == 2 and len(upper[0]) == 6
    assert upper[0] == lower[0] and upper[1] != lower[1]


def test_shared_names_that_disagree_can_be_opened(show, cases):
    a, b = cases["a"].copy(), cases["b"].copy()
    a.loc[a["id"] == "loser", "name"] = b.loc[b["id"] == "prize", "name"] = "Valine"
    page = show(featmatch.match(a, b))
    page.get_by_role("link", name="1 disagree").click()
    assert (column(page, "a"), column(page, "Name")) == (["loser"], ["Valine"])
    assert "winner" in page.inner_text(".rivals")


def test_decisions_survive_a_reload_and_can_be_undone(show, planted):
    page = show(planted)
    find(page, "winner", "Accepted")
    page.keyboard.press("r")
    find(page, "A5", "Accepted")
    page.keyboard.press("f")
    page = show(planted)
    find(page, "", "Decided")
    assert column(page, "Status") == ["to reject", "to force"]
    page.keyboard.press("u")
    assert column(page, "Feature") == ["winner of a"]
    page.click("#table button:text('Withdraw')")
    find(show(planted), "", "Decided")
    assert open_list(page) == "Decided 0" and page.is_disabled("#download")


def test_a_contradiction_is_refused_and_can_replace_the_earlier_decision(show, planted, tmp_path):
    page = show(planted)
    find(page, "early", "Ambiguous")
    page.keyboard.type("f2")
    expect(page.locator("#message")).to_contain_text("both of b, would be forced into one row")
    assert download(page, tmp_path / "file") == [["a", "torn", "b", "early", "force"]]
    page.click("#message button:text('Withdraw that')")
    assert column(page, "Status") == ["rival chosen"]
    assert download(page, tmp_path / "file") == [["a", "torn", "b", "late", "force"]]


def test_a_contradiction_through_a_third_study_is_refused(show, cases):
    page = show(featmatch.match(cases | {"c": cases["b"]}))
    find(page, "A33", "Consensus")
    row = column(page, "Id")[0]
    find(page, row, "Accepted")
    page.keyboard.type("fjfjr")
    expect(page.locator("#message")).to_contain_text("yet forced together through other pairs")
    assert column(page, "Status") == ["to force", "to force", "accepted"]


def test_decisions_go_round_through_the_command_that_the_page_shows(
    show, cases, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    cases["a"].to_csv("Jo's a.csv", index=False)
    cases["b"].to_csv("b.csv", index=False)
    arguments = ["match", "Jo's a.csv", str(tmp_path / "b.csv"), "-o", "out", "--fdr", "0.04"]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    before = featmatch.load("out").matches.set_index("id_a")["consensus_id"]
    page = show(Path("out/report.html"))
    for query, tab, key in [
        ("winner", "Accepted", "r"),
        ("early", "Ambiguous", "2"),
        ("leucine", "Name conflicts", "2"),
    ]:
        find(page, query, tab)
        page.keyboard.press(key)
    assert len(download(page, "decisions.csv")) == 3
    find(page, "A5", "Accepted")
    page.keyboard.press("r")  # after the download, so the rerun does not apply it
    command = page.inner_text("#command")
    assert str(tmp_path) not in Path("out/report.html").read_text(encoding="utf-8")
    assert CliRunner().invoke(app, shlex.split(command)[1:]).exit_code == 0

    result = featmatch.load("out")
    decided = result.candidates.dropna(subset="decision").set_index("id_b")["decision"]
    assert decided.to_dict() == {"late": "forced", "prize": "rejected"}
    assert result.run["settings"]["fdr"] == 0.04
    after = result.matches.set_index("id_a")["consensus_id"]
    assert after[before.index.drop("winner")].equals(before.drop("winner"))
    assert result.consensus.at[after["leucine"], "name"] == "Isoleucine"
    page = show(Path("out/report.html"))
    find(page, "", "Decided")
    assert sorted(column(page, "Status")) == ["forced", "name chosen", "rejected", "to reject"]
    find(page, "torn", "Accepted")
    assert column(page, "Conf.") == ["forced"] and ">0.999" not in page.inner_text("#panel")
    assert len(download(page, "again.csv")) == 4 and page.inner_text("#command") == command


def test_text_from_files_stays_text_in_the_page_and_the_download(show, cases, tmp_path):
    a, name = cases["a"].copy(), "a&amp;' onload='x"
    a.loc[1:6, "name"], a.loc[7:12, "id"] = AWKWARD, AWKWARD
    studies = {name: a.rename(columns={"name": AWKWARD[0]}), "b": cases["b"]}
    options = {"read_options": {name: {"name_column": AWKWARD[0]}}}
    page = show(featmatch.match(studies, **options))
    find(page, "", "Accepted")
    click(page, "#table th button:text-is('m/z')")
    assert column(page, "Name")[1:7] == column(page, name)[7:13] == AWKWARD
    page.keyboard.type("j" * 6 + "jr" * 6)
    expect(page.locator("#inputs")).to_contain_text(AWKWARD[0])
    assert page.title() == f"featmatch: {name} and b"
    assert page.locator("#planted, img, [onload]").count() == 0

    assert download(page, tmp_path / "decisions.csv")[4][1] == "'=SUM(1,2); 3"
    rerun = featmatch.match(studies, decisions=tmp_path / "decisions.csv", **options)
    assert [row["id_a"] for row in rerun.run["decisions"]] == AWKWARD


def test_a_consensus_feature_shows_its_members_in_five_studies(show, five, tmp_path):
    page = show(five)
    page.locator("#plots > details > summary").last.click()
    expect(page.locator("#plots > details").last.locator("figure").first).to_be_visible()
    last = five.matches.iloc[-1]
    find(page, f"{last['id_a']} {last['id_b']}", "Accepted")
    assert column(page, "Feature") == [f"{last['id_a']}…site_{last['study_a'][24]}…"]

    row = five.consensus.query("n_studies > 2").dropna(subset="name").iloc[0]
    members = five.members[five.members["consensus_id"] == row.name]
    weakest = five.candidates[five.candidates["consensus_id"] == row.name].nsmallest(
        1, "confidence"
    )
    find(page, row.name, "Consensus")
    assert page.locator(".members .link").all_inner_texts() == members["id"].tolist()
    assert f"{row['name_source_id']} of {row['name_source']}" in page.inner_text("#panel dl")
    link = page.inner_text("dt:text('Weakest link') + dd")
    assert weakest["id_a"].item() in link and weakest["id_b"].item() in link
    click(page, ".members button:text('Take out')")
    rejected = download(page, tmp_path / "file")
    assert len(rejected) == len(members) - 1 and {row[1] for row in rejected} == {
        members["id"].iloc[0]
    }


def test_a_page_that_holds_part_of_a_run_says_what_it_lacks(show, planted, monkeypatch):
    monkeypatch.setattr(excerpt, "_MOST_DETAILS", 60)
    page = show(copy(planted))
    find(page, "compound 140", "Accepted")
    assert column(page, "a") == ["A140"]
    find(page, "lonely")
    assert open_list(page) == "Unmatched 1" and "too large" in page.inner_text("#panel")


def test_a_flag_in_the_verdict_opens_its_rows(show, planted):
    page = show(planted)
    page.get_by_role("link", name="a peak that one study splits").click()
    assert column(page, "Id") == planted.consensus.query("split_peak").index.tolist()


def test_long_ids_of_several_studies_leave_room_for_the_status(show, cases):
    tables = [cases[name][180:] for name in "aba"]
    studies = {
        f"adrenal_gland_{number}": table.assign(id="10.78_895.72_10.78_879.74_" + table["id"])
        for number, table in enumerate(tables)
    }
    result = featmatch.match(studies)
    for width in (380, 1100, 1400):
        assert show(result, width).locator("#list .scrolls").evaluate(OVERFLOW) == 0


def test_a_narrow_window_hides_nothing_at_its_side(show, planted):
    page = show(planted, width=380)
    assert [page.locator(part).evaluate(OVERFLOW) for part in ("html", ".evidence")] == [0, 0]
    assert page.locator(".evidence td:last-child").first.bounding_box()["width"] > 300
    page.click("#table tbody tr")
    expect(page.locator(".rivals")).to_be_in_viewport()


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="there is no pdftotext on PATH")
def test_the_printed_page_has_every_match_up_to_its_last_column(show, planted, tmp_path):
    show(planted).pdf(path=tmp_path / "report.pdf", format="A4")
    command = ["pdftotext", "-layout", tmp_path / "report.pdf", "-"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = text.partition("Accepted:")[2].partition("Name conflicts:")[0].splitlines()
    statuses = tuple(f"  {status}" for status in ("accepted", *DOUBTS))
    accepted = [row.split()[:2] for row in rows if row.rstrip().endswith(statuses)]
    assert accepted == planted.matches[["id_a", "id_b"]].to_numpy().tolist()


def test_a_run_without_matches_still_explains_its_features(show, unrelated):
    page = show(unrelated)
    assert open_list(page) == "Unmatched 200"
    expect(page.locator("#panel")).to_contain_text("no candidate within the m/z window")
