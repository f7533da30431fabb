"""The form that accepts a risk or rules a flaw out, and the API's route for the same."""

import json

from concelier_pipeline.operations.watch import put_watch
from concelier_pipeline_tests.support.api import problem
from concelier_pipeline_tests.support.records import MEDIUM, cve, kev, osv
from concelier_pipeline_tests.support.sboms import cyclonedx

WIDGET = "pkg:npm/widget@1.0.0"
ACCEPT = {"advisoryId": cve(1), "watches": ["shop"], "status": "affected", "why": "Seen.", "expiresAt": "2099-01-01"}


def watch_shop(tenant):
    tenant.run_whole(osv("GHSA-1", cve(1), package="widget", vector=MEDIUM))
    with tenant.store() as store:
        put_watch(store, "shop", json.dumps(cyclonedx(WIDGET)).encode(), {}, "tester")


def test_a_judgment_on_an_outdated_view_is_refused(tenant, owner):
    watch_shop(tenant)

    def view():
        [covered] = owner.post("/v1/judgments", json=ACCEPT | {"dryRun": True}).json()["covers"]
        return {"seen": {"shop": {WIDGET: covered["seen"]}}}

    before_kev = view()
    tenant.run(kev([1]))
    assert problem(owner.post("/v1/judgments", json=ACCEPT | before_kev)) == (409, "outdated")
    current = view()
    assert [owner.post("/v1/judgments", json=ACCEPT | current).json()["id"] for _ in range(2)] == [1, 1]
    assert problem(owner.post("/v1/judgments", json=ACCEPT | current | {"why": "A colleague's."})) == (409, "outdated")
    assert [judgment["state"] for judgment in owner.get("/v1/judgments").json()["items"]] == ["standing"]


def test_judgments_need_a_token_and_a_true_status(tenant, client, owner):
    watch_shop(tenant)
    pages = f"/t/{tenant.tenant}/watches/shop"
    for path in ("/v1/judgments", "/v1/watches/shop/vex", f"{pages}/judge?flaw={cve(1)}", f"{pages}/vex"):
        assert client.get(path).status_code == 401
    assert client.post("/v1/judgments", json=ACCEPT).status_code == 401
    for mixed in ({"justification": "component_not_present"}, {"status": "not_affected"}):
        assert owner.post("/v1/judgments", json=ACCEPT | mixed).status_code == 400
    assert owner.get("/v1/judgments").json()["items"] == []
