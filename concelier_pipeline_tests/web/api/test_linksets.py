import time
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from concelier_pipeline.store.packing import compress
from concelier_pipeline.store.protocol import get_one
from concelier_pipeline.store.tables import CACHE, LINKSETS
from concelier_pipeline_tests.support.api import linkset, problem, scrape, serving
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv
from concelier_pipeline_tests.support.servers import wait_until

FLAW = [osv("GHSA-aaaa-bbbb-cccc", cve(1), vector=CRITICAL), osv("RHSA-2099:0001", cve(1), vector=MEDIUM)]


def entries(pipeline):
    return {(one["advisoryId"], one["source"]): one for one in pipeline.export("cache")}


def test_a_hit_is_the_warmed_entry_through_any_alias(tenant, client):
    tenant.run(*FLAW)
    warmed = entries(tenant)[cve(1), "ghsa"]
    for asked in (cve(1), cve(1).lower(), "ghsa-AAAA-bbbb-cccc", "RHSA-2099:0001", "RHSA-2099%3A0001"):
        assert linkset(client, asked) == warmed | {"cached": True}
    assert len(entries(tenant)) == 1


def test_a_miss_is_rebuilt_and_stored_under_the_stored_spelling(pipeline):
    pipeline.run(*FLAW)
    with serving() as server:
        client = server.client()
        missed = linkset(client, "ghsa-AAAA-bbbb-cccc", source="rhsa")
        assert linkset(client, "GHSA-aaaa-bbbb-cccc", source="rhsa") == missed | {"cached": True}
        stored = wait_until(lambda: entries(pipeline).get(("GHSA-aaaa-bbbb-cccc", "rhsa")), "the fill")
    assert missed == stored | {"cached": False}
    assert missed["observations"] == pipeline.show(cve(1))["observations"]
    assert pipeline.faults() == {}


def test_a_lost_warm_entry_is_filled_again_through_an_alias(tenant, client):
    tenant.run(*FLAW)
    with tenant.store() as store:
        store.delete(CACHE)
    assert [linkset(client, asked)["cached"] for asked in ("RHSA-2099:0001", cve(1))] == [False, True]
    assert list(wait_until(lambda: entries(tenant), "the fill")) == [(cve(1), "ghsa")]


def test_entries_expire_where_a_ttl_is_set(pipeline):
    pipeline.run(*FLAW)
    with pipeline.store() as store:
        store.put(CACHE, [replace(row, created_at="2020-01-01T00:00:00.000000Z") for row in store.find(CACHE)])
    with serving() as server:
        assert linkset(server.client(), cve(1))["cached"]
    with serving(CONCELIER_CACHE_TTL_SECONDS="2") as server:
        client = server.client()
        first = linkset(client, cve(1))
        assert not first["cached"]
        wait_until(lambda: entries(pipeline)[cve(1), "ghsa"]["createdAt"] == first["createdAt"], "the fill")
        assert scrape(client)["lnm_cache_rebuild_ms_count",] == 1
        time.sleep(2)
        second = linkset(client, cve(1))
    assert not second["cached"]
    assert second["createdAt"] > first["createdAt"]


def test_the_source_must_be_a_members(tenant, client):
    tenant.run(*FLAW)
    response = client.get(f"/v1/lnm/linksets/{cve(1)}?source=nvd")
    assert problem(response) == (404, "not_found")
    assert "ghsa, rhsa" in response.text
    assert problem(client.get(f"/v1/lnm/linksets/{cve(1)}?source=a:b")) == (400, "invalid_request")


@pytest.mark.parametrize("advisory_id", ["RHSA-2099:0001", "ACME-2099/7", "ACME-2099 7?#é"])
def test_unusual_ids(tenant, client, advisory_id):
    tenant.run({"advisoryId": advisory_id, "source": "acme", "aliases": [cve(1)], "affected": []})
    assert linkset(client, quote(advisory_id, safe=""), source="acme")["advisoryId"] == advisory_id


def test_an_id_that_only_a_member_lists_keeps_its_spelling(tenant, client):
    tenant.run(osv(cve(1), cve(2)))
    assert tenant.show(cve(2))["aliases"] == []
    assert linkset(client, cve(2).lower(), source="osv")["advisoryId"] == cve(2)


def test_an_ambiguous_id_gets_the_list(tenant, client):
    tenant.run(osv("GHSA-1", cve(1), "SHARED-1"), osv("GHSA-2", cve(2), "SHARED-1"))
    for route in ("linksets", "history"):
        response = client.get(f"/v1/lnm/{route}/SHARED-1")
        assert problem(response) == (300, "ambiguous")
        assert response.json()["choices"] == [cve(1), cve(2)]


def test_what_to_include(tenant, client):
    tenant.run(*FLAW)
    shown, plain = tenant.show(cve(1)), linkset(client, cve(1))
    assert plain["conflicts"] == shown["conflicts"] != []
    assert "members" not in plain
    assert linkset(client, cve(1), includeObservations=True) == shown | plain
    assert set(plain) - set(linkset(client, cve(1), includeConflicts=False)) == {"conflicts"}


def test_an_etag_holds_until_the_linkset_changes(tenant, client):
    tenant.run(*FLAW)
    url = f"/v1/lnm/linksets/{cve(1)}?source=rhsa"
    held = {"If-None-Match": f'"other", {client.get(url).headers["ETag"]}'}
    unchanged = client.get(url, headers=held)
    assert (unchanged.status_code, unchanged.content) == (304, b"")
    assert client.get(url + "&includeObservations=true", headers=held).status_code == 200
    tenant.run(osv("PYSEC-1", cve(1)))
    assert len(client.get(url, headers=held).json()["observations"]) == 3


def test_as_of_answers_from_the_past_and_leaves_the_cache_alone(tenant, client):
    first = tenant.run(*FLAW)
    then = linkset(client, cve(1))
    tenant.run(osv("PYSEC-1", cve(1)))
    before = entries(tenant)
    assert linkset(client, cve(1), asOf=first.id) == then | {"cached": False}
    assert linkset(client, cve(1), asOf=first.id, source="rhsa")["observations"] == then["observations"]
    assert not linkset(client, cve(1), source="rhsa")["cached"]
    assert len(wait_until(lambda: entries(tenant).get((cve(1), "rhsa")), "the fill")["observations"]) == 3
    assert entries(tenant)[cve(1), "ghsa"] == before[cve(1), "ghsa"]
    assert problem(client.get(f"/v1/lnm/linksets/PYSEC-1?asOf={first.id}")) == (404, "not_found")
    assert problem(client.get(f"/v1/lnm/linksets/{cve(1)}?asOf=soon")) == (400, "invalid_request")


def test_a_damaged_linkset_is_not_rebuilt_into_an_entry(tenant, client):
    tenant.run(*FLAW)
    with tenant.store() as store:
        store.put(LINKSETS, [replace(get_one(store, LINKSETS, cve(1)), body=compress(b"{}"))])
    assert problem(client.get(f"/v1/lnm/linksets/{cve(1)}?source=rhsa")) == (503, "unavailable")


def test_a_tenant_that_is_deleted_and_made_again_is_read_afresh(tenant, client, common_home):
    tenant.run(*FLAW)
    assert linkset(client, cve(1)) == linkset(client, cve(1))
    for file in (common_home / "tenants").glob(f"{tenant.tenant}.*"):
        file.unlink()
    assert problem(client.get(f"/v1/lnm/linksets/{cve(1)}")) == (404, "tenant_not_found")
    tenant.run(osv("PYSEC-1", cve(1)))
    assert linkset(client, cve(1))["source"] == "pysec"
