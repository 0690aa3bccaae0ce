import csv
import shlex
import shutil
import subprocess
from copy import copy
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

import featmatch
from featmatch.cli.app import app
from featmatch.comparison import page as comparison_page
from featmatch.views.report import pairs as excerpt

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
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def tab():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)
        page = browser.new_page(offline=True)
        page.set_default_timeout(20_000)
        page.add_init_script("window.print = () => {}")  # page.pdf does the printing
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


def printed_text(page, path):
    page.pdf(path=path, format="A4")
    command = ["pdftotext", "-layout", path, "-"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def rerun(page):
    """Download the decisions, and run the command that the page shows."""
    rows = download(page, "decisions.csv")
    outcome = CliRunner().invoke(app, shlex.split(page.inner_text("#command"))[1:])
    assert outcome.exit_code == 0, outcome.output
    return rows


# The report.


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


def test_a_pasted_mz_opens_the_nearest_feature_of_any_list(show, cases):
    a, b = cases["a"].copy(), cases["b"].copy()
    a.loc[len(a)] = "creatine", 520.1970, 9.0, None  # 6 ppm below the ambiguous `torn`
    b.loc[len(b)] = "its partner", 520.1986, 9.9, None
    page = show(featmatch.match(a, b))
    find(page, "520.1970")
    assert open_list(page).startswith("Accepted") and column(page, "a")[0] == "creatine"
    find(page, "520.2000")
    assert page.inner_text("#panel h3").startswith("torn with")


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


def test_pins_lie_at_their_true_places_and_residuals_are_called_so(show, planted):
    page = show(planted)
    find(page, "torn", "Ambiguous")
    rings = page.locator("#panel figure").first.locator(".pin circle")
    one, other = rings.evaluate_all("rings => rings.map((ring) => ring.cy.baseVal.value)")
    # The two lie 0.02 minutes apart, on an axis of 145 pixels and about 1.5 minutes.
    assert 1 < abs(one - other) < 3
    assert page.inner_text(".rivals").count("residual") == 4
    assert "RT residual (min)" in page.locator("#panel figure").nth(1).text_content()


def test_a_settled_name_conflict_reads_as_it_will_be(show, planted):
    page = show(planted)
    for key, name in (("1", "Leucine"), ("2", "Isoleucine")):
        find(page, "leucine", "Name conflicts")
        page.keyboard.press(key)
        assert page.inner_text("#panel h3").endswith(f" {name} name to use")
        assert name not in page.inner_text("#panel dt:text('Other names') + dd")
    page.keyboard.type("2")
    assert column(page, "Status") == ["names conflict"]
    page.keyboard.type("r")
    assert column(page, "Status") == ["to split"]


def test_each_rival_has_a_mirror_plot_of_its_spectra(show, two_methods):
    page = show(two_methods)
    find(page, "torn", "Accepted")
    assert "similarity\xa01.00" in page.inner_text(".rivals")
    upper, lower = (
        page.locator(f"#panel [aria-label^=Spectra] .layers > path:nth-child({n})").evaluate_all(
            STICKS
        )
        for n in (1, 2)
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
    arguments = ["match", "Jo's a.csv", str(tmp_path / "b.csv"), "-o", "Jo's run", "--fdr", "0.04"]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    before = featmatch.load("Jo's run").matches.set_index("id_a")["consensus_id"]
    page = show(Path("Jo's run/report.html"))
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
    assert str(tmp_path) not in Path("Jo's run/report.html").read_text(encoding="utf-8")
    assert CliRunner().invoke(app, shlex.split(command)[1:]).exit_code == 0

    result = featmatch.load("Jo's run")
    decided = result.candidates.dropna(subset="decision").set_index("id_b")["decision"]
    assert decided.to_dict() == {"late": "forced", "prize": "rejected"}
    assert result.run["settings"]["fdr"] == 0.04
    after = result.matches.set_index("id_a")["consensus_id"]
    assert after[before.index.drop("winner")].equals(before.drop("winner"))
    assert result.consensus.at[after["leucine"], "name"] == "Isoleucine"
    page = show(Path("Jo's run/report.html"))
    find(page, "", "Decided")
    assert sorted(column(page, "Status")) == ["forced", "name chosen", "rejected", "to reject"]
    find(page, "torn", "Accepted")
    assert column(page, "Conf.") == ["forced"] and ">0.999" not in page.inner_text("#panel")
    assert len(download(page, "again.csv")) == 4 and page.inner_text("#command") == command
    page.get_by_role("link", name="Matches gained or lost").click()
    changes = dict(zip(column(page, "b"), column(page, "Match"), strict=True))
    assert changes == {"late": "gained", "prize": "lost"}


def test_a_rerun_leaves_nothing_to_undo_and_takes_withdrawals(show, planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted.write("out")
    page = show(Path("out/report.html"))
    find(page, "early", "Ambiguous")
    page.keyboard.type("f2")
    page.click("#message button:text('Withdraw that')")
    assert rerun(page) == [["a", "torn", "b", "late", "force"]]

    page = show(Path("out/report.html"))
    assert page.is_disabled("#undo") and page.is_enabled("#download")
    find(page, "", "Decided")
    assert column(page, "Status") == ["forced"]
    page.click("#table button:text('Withdraw')")
    assert rerun(page) == [["a", "torn", "b", "late", "withdraw"]]
    assert featmatch.load("out").run["decisions"] == []
    find(show(Path("out/report.html")), "", "Decided")
    assert open_list(page) == "Decided 0"


def test_pending_decisions_stay_with_their_folder(show, planted):
    page = show(planted)
    find(page, "winner", "Accepted")
    page.keyboard.press("r")
    assert show(copy(planted)).is_disabled("#download")
    assert show(planted).is_enabled("#download")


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
    again = featmatch.match(studies, decisions=tmp_path / "decisions.csv", **options)
    assert [row["id_a"] for row in again.run["decisions"]] == AWKWARD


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


def test_each_warning_and_flag_leads_to_its_rows(show, cases):
    a = cases["a"].assign(adduct="[M+H]+")
    b = cases["b"].assign(adduct=np.where(cases["b"]["id"] == "prize", "[M+Na]+", "[M+H]+"))
    extra = a[:30].assign(id=a["id"] + "x", mz=a["mz"] + 900.37, name=None)
    decisions = pd.DataFrame({"id_a": ["winner"], "id_b": ["prize"], "decision": ["force"]})
    studies = {"a": {"hilic": a, "c8": extra}, "b": {"hilic": b}}
    page = show(featmatch.match(studies, decisions=decisions))
    for words, title, n_rows in [("lack of an m/z", "Id", 1), ("no counterpart", "Id", 30)]:
        page.locator("#doubts li", has_text=words).get_by_role("link").click()
        assert page.inner_text("#status").endswith(f"of {n_rows}") and column(page, title)
    page.get_by_role("link", name="Matches whose ions conflict").click()
    assert [id_.endswith("winner") for id_ in column(page, "a")] == [True]
    find(page, "ion_conflict", "Accepted")
    assert len(column(page, "a")) == 1


def test_the_warning_of_known_pairs_leads_to_those_not_accepted(show, cases):
    anchors = pd.DataFrame({"id_a": ["A1", "A2", "A3", "A4"], "id_b": ["B9", "B8", "B7", "B6"]})
    page = show(featmatch.match(cases, anchors=anchors))
    page.locator("#doubts li", has_text="known pairs").get_by_role("link").click()
    assert column(page, "Id") == anchors["id_a"].tolist()
    assert column(page, "Known partner")[0] == "B9 of b"


def test_guides_have_their_own_list(show, guided):
    page = show(guided)
    page.click("#guides a")
    assert open_list(page).startswith("With guides")
    expect(page.locator("#panel")).to_contain_text("A guide gives evidence and names")
    page.locator(".rivals .link").nth(1).click()
    expect(page.locator("#panel")).to_contain_text("none, as its study is a guide")
    find(page, "", "Accepted")
    assert open_list(page) == f"Accepted {len(guided.matches)}"
    find(page, guided.matches.query("studies_for == 'atlas'")["id_a"].iloc[0], "Accepted")
    assert page.inner_text(".rivals th:text('studies for it') + td") == "atlas"


def test_one_study_with_a_guide_opens_on_their_matches(show, cases):
    page = show(featmatch.match({"a": cases["a"]}, guides={"b": cases["b"]}))
    assert open_list(page).startswith("With guides") and len(column(page, "b")) == 20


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
def test_each_part_prints_alone(show, two_methods, tmp_path):
    page, path = show(two_methods), tmp_path / "report.pdf"
    find(page, "torn", "Accepted")
    marks = {"summary": "How each study was read", "pair": "Spectra of pair 1", "list": "Accepted:"}
    for button, parts in [
        (None, {"summary", "pair"}),
        ("#print-summary", {"summary"}),
        ("#panel button:text-is('Print')", {"pair"}),
        ("#print-list", {"list"}),
    ]:
        if button:
            click(page, button)
        text = printed_text(page, path)
        assert {part for part, mark in marks.items() if mark in text} == parts
        assert text.count("\f") <= (6 if "summary" in parts else 1)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="there is no pdftotext on PATH")
def test_a_printed_list_has_every_row_up_to_its_last_column(show, planted, tmp_path):
    page = show(planted)
    find(page, "", "Accepted")
    click(page, "#print-list")
    statuses = tuple(f"  {status}" for status in ("accepted", *excerpt.DOUBTS))
    rows = printed_text(page, tmp_path / "report.pdf").splitlines()
    accepted = [row.split()[:2] for row in rows if row.rstrip().endswith(statuses)]
    assert accepted == planted.matches[["id_a", "id_b"]].to_numpy().tolist()


def test_a_run_without_matches_still_explains_its_features(show, unrelated):
    page = show(unrelated)
    assert open_list(page) == "Unmatched 200"
    expect(page.locator("#panel")).to_contain_text("no candidate within the m/z window")


# The comparison page, and the figures of both.


@pytest.fixture
def show_comparison(show, tmp_path):
    def open_page(comparison, width=1500):
        comparison.write(tmp_path / "comparison", force=True)
        return show(tmp_path / "comparison" / "compare.html", width)

    return open_page


def numbers(texts):
    return [float(text.replace("\N{MINUS SIGN}", "-")) for text in texts]


def test_a_feature_that_is_no_hit_is_found_with_its_forest_plot(show_comparison, comparison):
    page, row = show_comparison(comparison), comparison.effects.set_index("name").loc["Butyrate"]
    for query in ("butyr", row["id"], f"{row['mz']:.4f}"):
        find(page, query)
        assert open_list(page) == "All tested 1" and column(page, "Finding") == ["no hit"]
    assert column(page, "Method") == ["hilic"]
    assert page.locator("#panel svg .title").text_content() == "Butyrate"
    assert ">0.999" in page.inner_text("#panel dl")
    intervals = page.locator(".members td:has-text(' to ')").all_text_contents()
    for text, suffix in zip(intervals, ("_a", "_b", ""), strict=True):
        effect, reach = row[f"effect{suffix}"], 1.96 * row[f"se{suffix}"]
        expected = pytest.approx([effect - reach, effect + reach], abs=0.008)
        assert numbers(text.split(" to ")) == expected


def test_hits_can_be_filtered_and_sorted(show_comparison, comparison):
    page, effects = show_comparison(comparison), comparison.effects
    page.get_by_role("link", name="replicate").click()
    assert column(page, "Feature") == effects.loc[effects["replicates"], "id"].tolist()
    assert "up in a" not in column(page, "Name")
    click(page, "#filters button:has-text('lower')")
    assert column(page, "Name") == ["Taurine"]
    find(page, "", "All tested")
    click(page, "#table th button:text-is('Effect')")
    shown = column(page, "Effect")
    assert numbers(shown) == pytest.approx(sorted(effects["effect"])[:20], abs=0.006)
    for title in ("Effect", "q", "m/z"):
        assert len({len(text.partition(".")[2]) for text in column(page, title)}) == 1


def test_a_hit_whose_studies_name_different_compounds_is_flagged(show_comparison, comparison):
    page = show_comparison(comparison)
    page.get_by_role("link", name="with conflicting names").click()
    assert column(page, "Finding") == ["replicates name conflict"]
    assert all(name in page.inner_text("#panel dl") for name in ("Adipate", "Glutamine"))
    assert sum(text.endswith("?") for text in page.locator("#plots text").all_text_contents()) == 1


def test_effects_from_a_summary_and_from_a_paper_are_told_apart(show_comparison, cohorts):
    a, b = (study[:, study.var["method"] == "c18"].copy() for study in cohorts.studies.values())
    odds = np.exp(np.where(np.arange(40) < 2, 1.2, np.resize([0.1, -0.1], 40)))
    paper = b.var[["mz", "rt"]].assign(OR=odds, **{"Lower CI": odds / 2, "Upper CI": odds * 2})
    studies = {"sent": featmatch.summarise(a, outcome="y"), "paper": paper.reset_index(names="id")}
    page = show_comparison(featmatch.compare(featmatch.match(studies)))
    assert "different kinds" in page.inner_text(".caution") and column(page, "z")
    find(page, "urobilin")
    table = " ".join(page.inner_text(".members").split())
    assert "from its summary" in table and "from its table +1.20 log odds ratio" in table
    assert "Combined" not in table


def test_the_header_stays_in_view(show_comparison, comparison):
    page = show_comparison(comparison)
    page.set_viewport_size({"width": 1500, "height": 400})
    find(page, "", "All tested")
    page.locator("#table tbody tr").last.scroll_into_view_if_needed()
    expect(page.locator("#table tbody tr").first).not_to_be_in_viewport()
    expect(page.locator("#table th").first).to_be_in_viewport()


def test_a_point_of_the_volcano_opens_its_feature(show_comparison, comparison):
    page = show_comparison(comparison)
    find(page, "butyrate")
    volcano = page.locator("#plots svg").first
    volcano.scroll_into_view_if_needed()
    assert "Taurine" in volcano.locator(".layers text").all_text_contents()
    # Taurine is the only one that is lower in cases, so it is the leftmost of those that replicate.
    left, top = volcano.locator(".layers path[stroke='#d55e00']").evaluate(
        """(path) => {
            const places = [...path.getAttribute("d").matchAll(/M([\\d.]+) ([\\d.]+)/g)];
            const [, x, y] = places.sort((one, other) => one[1] - other[1])[0];
            const point = new DOMPoint(x, y).matrixTransform(path.getScreenCTM());
            return [point.x, point.y];
        }"""
    )
    page.mouse.click(left, top)
    assert "Taurine" in page.inner_text("#panel h3") and page.input_value("#search") == ""
    expect(page.locator("#table [aria-current]")).to_contain_text("Taurine")
    expect(page.locator("#panel svg")).to_be_in_viewport()


def test_a_comparison_without_hits_claims_none(show_comparison, cohorts):
    page = show_comparison(featmatch.compare(cohorts, outcome="coin", case="1"))
    assert page.locator(".banner.matched").count() == 0
    assert page.locator("#tabs button").all_inner_texts() == ["All tested 80"]
    assert page.locator("#plots .layers text").count() == 0


def test_a_comparison_too_large_for_the_page_still_lists_every_feature(
    show_comparison, comparison, monkeypatch
):
    monkeypatch.setattr(comparison_page, "_MOST_ESTIMATES", 10)
    page = show_comparison(comparison)
    assert "the first 5 features" in page.inner_text(".notice")
    find(page, "butyrate")
    expect(page.locator("#panel")).to_contain_text("effects.csv has them")


def test_names_stay_text_in_the_comparison_and_its_figures(show_comparison, cohorts):
    study = cohorts.studies["a"].copy()
    study.var["name"] = [*AWKWARD[:4], "bell\a"] + [None] * 75
    page = show_comparison(featmatch.compare(study, outcome="y"))
    assert set(AWKWARD[:4]) <= set(column(page, "Name"))
    assert page.locator("#planted, img").count() == 0 and page.title() != "ran"
    with page.expect_download() as started:
        page.locator("#plots .save").click()
    assert AWKWARD[0] in ElementTree.parse(started.value.path()).getroot().itertext()


def test_a_comparison_fits_a_narrow_window(show_comparison, comparison):
    page = show_comparison(comparison, width=380)
    assert [page.locator(part).evaluate(OVERFLOW) for part in ("html", "#list .scrolls")] == [0, 0]


def test_every_figure_is_saved_whole(show, show_comparison, two_methods, comparison):
    for open_page in (lambda: show(two_methods), lambda: show_comparison(comparison)):
        page = open_page()
        assert page.locator("figure").count() == page.locator("figure .save").count() > 2
        for figure in (page.locator(f"{part} figure").first for part in ("#plots", "#panel")):
            with page.expect_download() as started:
                figure.locator(".save").click()
            assert started.value.suggested_filename.endswith(".svg")
            drawing = ElementTree.parse(started.value.path()).getroot()
            parts = {part.get("class"): "".join(part.itertext()) for part in drawing}
            assert drawing.tag == f"{SVG}svg" and parts["title"] == drawing.get("aria-label")
            assert parts["legend"]
            # Without the page's style sheet, a path that names no fill would be filled black.
            assert all(path.get("fill") for path in drawing.iter(f"{SVG}path"))
