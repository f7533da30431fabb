"""The queue of conflicts over HTTP."""

import html
import re

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline_tests.operations.test_decide_spans import GHSA, PYSEC
from concelier_pipeline_tests.queries.test_watched_conflicts import flaws, numbers
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.linksets import naming
from concelier_pipeline_tests.support.records import cve
from concelier_pipeline_tests.support.sboms import cyclonedx


def listed(response):
    return numbers(re.findall(r'<h3><a class="id"[^>]*>(CVE-[0-9-]+)</a>', response.text))


def test_only_a_token_learns_what_is_watched(tenant, client, owner):
    tenant.run_whole(*flaws())
    owner.put("/v1/watches/shop", json=cyclonedx("pkg:npm/even@1.0.0")).raise_for_status()
    tenant.run()
    front = f"/t/{tenant.tenant}/"
    for caller, order, is_told in ((owner, [2, 4, 1, 3, 5], True), (client, [1, 2, 3, 5, 4], False)):
        items = caller.get("/v1/lnm/linksets?conflict=any").json()["items"]
        assert numbers(item["advisoryId"] for item in items) == order
        assert items[0].get("watchedBy") == (["shop"] if is_told else None)
        page = caller.get(front)
        assert (listed(page), "shop" in page.text) == (order, is_told)
        following = caller.get(f"{front}next", params={"queue": "decision=open", "at": 0, "after": cve(order[0])})
        assert cve(order[1]) in following.headers["location"]


def test_a_partly_decided_conflict_shows_only_its_open_spans(tenant, client, monkeypatch):
    monkeypatch.setenv("CONCELIER_HOME", str(tenant.settings.home))
    tenant.run(GHSA, PYSEC)
    Advisories(tenant.tenant).decide(cve(1), "range-disagree", prefer="pysec", spans="1.3.0", why="We read the fix.")
    printed = concelier(
        "search", "--decision", "open", "--conflict", "range-disagree", "--tenant", tenant.tenant
    ).stdout
    for shown in (printed, html.unescape(client.get(f"/t/{tenant.tenant}/").text)):
        assert ("pkg:npm/widget >=2.0.0 <2.0.5" in shown, "widget@1.3.0" in shown) == (True, False)


@pytest.mark.parametrize(
    ("query", "heading", "count"),
    [
        ("", "Open conflicts: 11 in 5 flaws", 5),
        ("sort=severity", "Open conflicts: 11 in 5 flaws", 5),
        ("q=&decision=queue&sort=severity", "Open conflicts: 11 in 5 flaws", 5),
        ("conflict=range-disagree&decision=queue", "Found: 1", 1),
        ("q=even&decision=queue", "Found: 3", 3),
        ("decision=&sort=severity", "Found: 6", 6),
    ],
)
def test_the_queue_keeps_its_filter_and_counts_conflicts(tenant, client, query, heading, count):
    tenant.run(*flaws())
    page = client.get(f"/t/{tenant.tenant}/?{query}")
    assert (heading in " ".join(page.text.split()), len(listed(page))) == (True, count)


def test_a_hint_is_quoted_as_text_and_a_wrong_package_offers_no_source_to_follow(tenant, owner):
    sentence = "Ink before 2.0.0 runs <script>code</script>."
    records = naming("GHSA-a", "npm", "ink"), naming("GO-1", "npm", "ink", "3.0.0", details=sentence)
    tenant.run(*records, naming("PYSEC-1", "npm", "paper"))
    linkset = owner.get(f"/v1/lnm/linksets/{cve(1)}?includeObservations=true").json()
    assert [hint["sentence"] for hint in linkset["hints"]] == [sentence]
    page = owner.get(f"/t/{tenant.tenant}/flaws/{cve(1)}").text
    assert "<q>Ink before 2.0.0 runs &lt;script&gt;" in page
    card = page.partition('id="package-disagree"')[2].partition("</article>")[0]
    assert ("Acknowledge it" in card, "Follow" in card) == (True, False)
