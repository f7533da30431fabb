"""A link or an unlink never lets a decision or a VEX statement clear more than its author saw."""

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.formats.vex.writing import document_bytes
from concelier_pipeline.queries.osv.protocol import vulnerability
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline_tests.support.links import edit
from concelier_pipeline_tests.support.records import cve, denial, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement

A, WIDGET = cve(1), "pkg:npm/widget@1.0.0"
OF_A, STRAY = osv("GO-1", A, package="widget"), osv("GHSA-x", package="widget")


def open_flaws(**options):
    return [finding["advisoryId"] for finding in Advisories().match_report(WIDGET, **options)["findings"]]


def rule_out(flaw):
    Advisories().rule_out(flaw, justification="component_not_present", watch="shop")


def open_in_watch():
    found = Advisories().findings().dropna(subset="linkset")
    return sorted(found[found.suppressed_by.isna()].linkset)


@pytest.mark.parametrize("cleared", [[A], ["GHSA-x"], [A, "GHSA-x"]])
def test_earlier_statements_clear_a_joined_flaw_only_if_they_cleared_both_sides(embedded, tmp_path, cleared):
    embedded.run_whole(OF_A, STRAY)
    vex = saved(tmp_path / "vex.json", openvex(*(statement(flaw, WIDGET) for flaw in cleared)))
    edit(embedded, "link", "GHSA-x", A)
    assert open_flaws(vex=vex) == ([] if len(cleared) == 2 else [A])


def test_a_statement_on_a_flaw_does_not_clear_an_erratum_that_a_link_brings_along(embedded, tmp_path):
    embedded.run_whole(osv("GO-1", A), osv("GHSA-x"), osv("ACME-1", package="widget", upstream=["GHSA-x"]))
    vex = saved(tmp_path / "vex.json", openvex(statement(A, WIDGET)))
    edit(embedded, "link", "GHSA-x", A)
    assert open_flaws(vex=vex) == [A]


@pytest.mark.filterwarnings("ignore:The SBOM names no", "ignore:Open findings")
def test_a_watch_reopens_at_a_link_and_at_the_withdrawal_of_an_unlink(embedded, tmp_path):
    embedded.run_whole(OF_A, STRAY, osv("GHSA-y", A, package="widget"))
    Advisories().watch("shop", saved(tmp_path / "bom.json", cyclonedx(WIDGET)))
    edit(embedded, "unlink", "GHSA-y", A)
    rule_out(A)
    embedded.run()
    assert open_in_watch() == ["GHSA-x", "GHSA-y"]

    effects = edit(embedded, "link", "GHSA-x", A).effects
    assert {change.watch for change in effects.watched} == {"shop"}
    [note] = effects.notes
    assert note.startswith("In the watch shop, judgment 1 by ")
    assert f"reopens for {A} in {WIDGET}, because GHSA-x was not part of this flaw" in note
    assert open_in_watch() == [A, "GHSA-y"]
    [exported] = (document := Advisories().export_vex("shop"))["statements"]
    assert exported["status"] == "under_investigation"
    [read_back] = read_vex(document_bytes(document), "shop.json")
    assert read_back.note.why.startswith("An earlier statement no longer applies, because GHSA-x was not part")
    assert embedded.faults() == {}
    rule_out(A)
    embedded.run()
    assert open_in_watch() == ["GHSA-y"]

    edit(embedded, "unlink", "GHSA-y", A, withdraw=True)
    assert open_in_watch() == [A]
    assert embedded.faults() == {}


def test_a_watch_no_longer_applies_a_statement_on_an_ignored_alias(embedded, tmp_path):
    embedded.run_whole(osv("GO-1", A, "X-1", package="widget"))
    vex = saved(tmp_path / "vex.json", openvex(statement("X-1", WIDGET)))
    Advisories().watch("shop", saved(tmp_path / "bom.json", cyclonedx(WIDGET)), vex=vex)
    embedded.run()
    assert open_in_watch() == []
    [note] = edit(embedded, "unlink", "GO-1", "X-1").effects.notes
    assert note == f"In the watch shop, a statement in vex.json no longer suppresses {A} in {WIDGET}."
    assert open_in_watch() == [A]


@pytest.mark.parametrize(
    ("followed", "reason"),
    [
        (osv("PYSEC-1", A, package="widget", span=("0", "0.5.0")), "range-disagree"),
        (denial("PYSEC-1", A), "status-disagree"),
    ],
)
def test_a_decision_does_not_clear_a_record_that_is_linked_later(embedded, followed, reason):
    embedded.run_whole(OF_A, STRAY, followed)
    Advisories().decide(A, reason, prefer="pysec", why="Checked.")
    assert open_flaws() == ["GHSA-x"]
    assert edit(embedded, "link", "GHSA-x", A).notices[-1].endswith("reopens.")
    assert open_flaws() == [A]
    edit(embedded, "link", "GHSA-x", A, withdraw=True)
    assert open_flaws() == ["GHSA-x"]


def test_a_correction_does_not_clear_a_record_that_is_linked_later(embedded):
    embedded.run_whole(OF_A, STRAY)
    Advisories().correct(A, "pkg:npm/widget", not_affected=True, why="Checked.")
    assert open_flaws() == ["GHSA-x"]
    [note] = edit(embedded, "link", "GHSA-x", A).effects.notes
    assert note.endswith("(pkg:npm/widget is not affected) reopens, since ghsa GHSA-x made a new claim.")
    assert open_flaws() == [A]
    assert edit(embedded, "link", "GHSA-x", A, withdraw=True).effects.notes[0].endswith("stands again.")


def test_a_correction_says_that_its_fix_reopens_an_accepted_risk(embedded, tmp_path):
    embedded.run_whole(osv("GO-1", A, package="widget", span=("0",)))
    Advisories().watch("shop", saved(tmp_path / "bom.json", cyclonedx(WIDGET)))
    Advisories().accept(A, watch="shop", why="There is no fix.", expires_at="2099-01-01")
    [note] = Advisories().correct(A, "pkg:npm/widget", range="<2.0.0", why="It is fixed.")["effects"]["notes"]
    assert f"reopens for {A} in {WIDGET}" in note
    assert open_in_watch() == [A]


def test_osv_records_have_the_edited_aliases_and_a_later_date(embedded, tmp_path):
    def served(name):
        with embedded.store() as store:
            record = vulnerability(catalog_of(store), name)
        return record.get("aliases", []), record["modified"]

    embedded.run_whole(OF_A, osv("GHSA-x", cve(2), package="widget"))
    steps = [served("GHSA-x")]
    for request in (("unlink", "GHSA-x", cve(2)), ("link", "GHSA-x", A), ("link", "GHSA-x", A, True)):
        edit(embedded, *request)
        steps.append(served("GHSA-x"))
    aliases, dates = zip(*steps, strict=True)
    assert aliases == ([cve(2)], [], [A], [])
    assert list(dates) == sorted(set(dates))
    Advisories().export_osv(tmp_path / "mirror")
    assert {file.stem for file in (tmp_path / "mirror").rglob("[A-Z]*.json")} == {"GHSA-x", "GO-1"}


@pytest.mark.filterwarnings("ignore:For npm", "ignore:Records that are not known")
def test_a_back_test_follows_a_link_and_a_public_data_set_ignores_it(embedded, tmp_path):
    embedded.run_whole(osv("GO-1", A), STRAY)
    before = Advisories().export_dataset(tmp_path / "before")
    edit(embedded, "link", "GHSA-x", A)
    assert set(Advisories().backtest(WIDGET).linkset.dropna()) == {A}
    assert Advisories().export_dataset(tmp_path / "after")["digest"] == before["digest"]
