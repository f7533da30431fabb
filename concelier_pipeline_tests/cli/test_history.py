import re

from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.paths import CHECKOUT
from concelier_pipeline_tests.support.records import cve, osv


def without_stamps(page):
    return [re.sub(r".* UTC  run .*", "", line).rstrip() for line in page.splitlines()]


def test_the_page_reads_as_the_manual_shows(embedded):
    said = {"package": "widget", "summary": "A flaw"}
    embedded.run(osv("GHSA-aaaa", cve(1), **said), osv("PYSEC-2099-1", cve(1), package="widget"))
    run = embedded.run(osv("GHSA-aaaa", cve(1), span=("0", "2.1.0"), day=2, details="More.", **said))
    (shown,) = re.findall(r"```text\n(.*?)```", (CHECKOUT / "docs/how-to/history.md").read_text(), re.DOTALL)
    assert without_stamps(concelier("history", cve(1)).stdout) == without_stamps(shown)
    found = concelier_json("history", "pysec-2099-1")
    assert (found["advisoryId"], found["removed"], found["entries"][-1]["runId"]) == (cve(1), False, run.id)
    assert "no linkset" in concelier("history", cve(2), status=1).stderr


def test_a_long_text_is_shown_where_it_differs_and_stays_text(embedded):
    for word in ("harmless", "[red]\x1b[2J{id}"):
        embedded.run(osv("GHSA-a", summary="A flaw", details=f"{'Filler. ' * 100}It is {word}. {'More. ' * 100}"))
    page = concelier("history", "GHSA-a").stdout
    assert "It is harmless." in page
    assert r"It is [red]\x1b[2J{id}." in page
    assert len(page) < 1500
