"""No door passes off a tenant that a killed run left half published as a whole one."""

import pytest

from concelier_pipeline import Advisories, ConcelierError
from concelier_pipeline_tests.support.api import problem
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.kills import killed_while_publishing
from concelier_pipeline_tests.support.matching import report
from concelier_pipeline_tests.support.records import cve, osv

TEN = [osv(f"GHSA-{n}", cve(n), package=f"p{n}") for n in range(10)]
LAST = "pkg:npm/p9@1.0.0"


@pytest.mark.parametrize("empty_run_first", [False, True])
def test_a_first_run_killed_while_publishing_is_refused_at_every_door(tenant, client, monkeypatch, empty_run_first):
    if empty_run_first:
        tenant.run()
    killed_while_publishing(tenant, *TEN)
    assert tenant.state().tally["linksets"] == 2

    monkeypatch.setenv("CONCELIER_HOME", str(tenant.settings.home))
    for command in (
        ["match", LAST],
        ["show", cve(9)],
        ["history", cve(9)],
        ["export", "linksets"],
        ["export", "cache"],
    ):
        done = concelier(*command, "--tenant", tenant.tenant, status=1)
        assert f"`concelier run --tenant {tenant.tenant}` finishes it" in done.stderr
    with pytest.raises(ConcelierError, match="has not finished"):
        Advisories(tenant.tenant).conflicts()
    answers = [client.get(f"/v1/lnm/{path}") for path in ("linksets", f"linksets/{cve(9)}", f"history/{cve(9)}")]
    answers.append(client.post("/v1/lnm/match", json={"purls": [LAST]}))
    assert set(map(problem, answers)) == {(503, "not_ready")}

    tenant.run()
    assert len(client.post("/v1/lnm/match", json={"purls": [LAST]}).json()["findings"]) == 1


def test_a_later_run_killed_while_publishing_leaves_the_last_whole_answer(pipeline):
    pipeline.run(osv("GO-1", package="p9"))
    before = pipeline.export("linksets")
    killed_while_publishing(pipeline, *TEN)
    assert pipeline.export("linksets") == before
    found = report(pipeline, "pkg:npm/p0@1.0.0", LAST)
    assert [one.advisory_id for one in found.findings] == ["GO-1"]
    assert "Changed records that this answer lacks: 10" in found.notices[0]


def test_a_search_says_when_a_publication_is_half_done(tenant, client):
    tenant.run(osv("GO-1"))
    killed_while_publishing(tenant, *TEN)
    assert client.get("/v1/lnm/linksets").json()["publishing"]
    tenant.run()
    assert "publishing" not in client.get("/v1/lnm/linksets").json()
