from concelier_pipeline_tests.support.api import linkset, problem, serving
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv

ROUTE = "/v1/lnm/decisions"
RECORDS = osv("GHSA-a", cve(1), vector=CRITICAL), osv("GO-1", cve(1), vector=MEDIUM)
SUBJECT = {"advisoryId": "GO-1", "reason": "severity-disagree", "why": "Needs a login.", "author": "curator"}
RULING = SUBJECT | {"prefer": "go"}


def test_deciding_and_withdrawing(tenant, owner):
    tenant.run(*RECORDS)
    tag = owner.get(f"/v1/lnm/linksets/{cve(1)}?includeObservations=true").headers["etag"]
    assert owner.post(ROUTE, json=RULING).json()["decisions"][0]["advisoryId"] == cve(1)
    assert owner.get(f"/v1/lnm/linksets/{cve(1)}?includeObservations=true").headers["etag"] != tag
    assert owner.get("/v1/lnm/linksets?decision=decided").json()["total"] == 1
    owner.post(f"{ROUTE}/withdrawals", json=SUBJECT)
    assert owner.post(ROUTE, json=RULING | {"advisoryId": None, "search": {"source": "go"}}).status_code == 200
    assert [one["state"] for one in owner.get(ROUTE).json()["items"]] == ["withdrawn", "standing"]
    assert len(linkset(owner, cve(1), includeObservations=True)["decisions"]) == 2


def test_a_write_on_an_outdated_view_gets_409(tenant, owner):
    tenant.run(*RECORDS)
    seen = linkset(owner, cve(1), includeObservations=True)["seen"]["severity-disagree"]
    assert owner.post(ROUTE, json=RULING | {"dryRun": True}).json()["seen"] == seen
    search = {"advisoryId": None, "search": {"source": "go"}, "seen": seen}
    batch = owner.post(ROUTE, json=RULING | search).json()["batch"]
    assert problem(owner.post(ROUTE, json=RULING | {"prefer": "ghsa", "seen": seen})) == (409, "outdated")
    assert problem(owner.post(f"{ROUTE}/withdrawals", json=SUBJECT | {"seen": seen})) == (409, "outdated")
    owner.post(f"{ROUTE}/withdrawals", json={"batch": batch, "why": "Too hasty."})
    assert [decision["state"] for decision in owner.get(ROUTE).json()["items"]] == ["withdrawn"]


def test_another_site_cannot_decide(tenant, owner):
    tenant.run(*RECORDS)
    for headers in ({"Origin": "https://example.org"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}):
        assert problem(owner.post(ROUTE, json=RULING, headers=headers)) == (403, "cross_site")
    assert owner.get(ROUTE).json() == {"items": []}


def test_only_a_token_made_for_it_writes_and_it_is_the_author(embedded):
    embedded.run(*RECORDS)
    reads = concelier("token", "create").stdout.strip()
    writes = concelier("token", "create", "--write", "--name", "security team").stdout.strip()
    with serving() as server:
        assert problem(server.client(token=reads).post(ROUTE, json=RULING)) == (403, "read_only")
        assert problem(server.client(token=reads).post(f"{ROUTE}/withdrawals", json=SUBJECT)) == (403, "read_only")
        [made] = server.client(token=writes).post(ROUTE, json=RULING).json()["decisions"]
    assert made["author"] == "security team"
