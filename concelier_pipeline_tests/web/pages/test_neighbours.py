"""What a flaw's page, `show` and the API say of other advisories and of other copies."""

import re

from concelier_pipeline.cli.render.linkset import print_flaw
from concelier_pipeline.queries.flaw import flaw_of
from concelier_pipeline.snapshot.catalog import catalog_of, look_up
from concelier_pipeline_tests.support.api import linkset
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cpe_match, cve, nvd_record, osv


def shown(tenant, advisory_id, capsys):
    with tenant.store() as store:
        print_flaw(flaw_of(catalog := catalog_of(store), look_up(catalog, advisory_id)), whole=True)
    return capsys.readouterr().out


def test_an_advisory_about_disputed_flaws_names_their_conflicts(tenant, client, capsys):
    tenant.run(
        osv("GHSA-a", cve(1), vector=CRITICAL),
        osv("GO-1", cve(1), vector=MEDIUM),
        osv("GHSA-bundle", cve(1), cve(2)),
        osv("DSA-1-1", upstream=[cve(1), cve(3)]),
        osv("GHSA-calm", cve(2), cve(4)),
    )
    for name in ("GHSA-bundle", "DSA-1-1"):
        page = client.get(f"/t/{tenant.tenant}/flaws/{name}").text
        assert "nobody disputes it" not in page
        assert "2 bands apart" in page
        assert f"{cve(1)}: severity-disagree (2 bands apart)" in shown(tenant, name, capsys)
        disputed = linkset(client, name, includeObservations=True)["disputedFlaws"]
        assert [flaw["advisoryId"] for flaw in disputed] == [cve(1)]
    assert "knows of none" in client.get(f"/t/{tenant.tenant}/flaws/GHSA-calm").text


def test_a_correction_is_no_second_record_that_confirms_a_flaw(tenant, client, owner):
    tenant.run(osv("GHSA-a", cve(1), package="widget"))
    asked = {"advisoryId": cve(1), "purl": "pkg:npm/widget", "range": "<1.0.0", "why": "Read it."}
    seen = owner.post("/v1/lnm/corrections", json=asked | {"dryRun": True}).json()["seen"]
    assert owner.post("/v1/lnm/corrections", json=asked | {"seen": seen}).json()["saved"]
    assert "Only one record speaks" in client.get(f"/t/{tenant.tenant}/flaws/{cve(1)}").text


def test_a_related_id_is_a_link_only_while_it_leads_somewhere(tenant, client, capsys):
    first = tenant.run(osv("GHSA-a", related=["go-1", "X-alias", "GO-2"]), osv("GO-1", "X-alias"))
    path = f"/t/{tenant.tenant}/flaws/"
    assert re.findall(rf'href="{path}([^"?]+)"', client.get(f"{path}GHSA-a").text) == ["X-alias", "go-1"]
    assert "Related, with no record in this tenant: GO-2" in shown(tenant, "GHSA-a", capsys)
    before = client.get("/v1/lnm/linksets/GHSA-a?includeObservations=true")
    assert before.json()["absentIds"] == ["GO-2"]

    tenant.run(osv("GO-2"))
    after = client.get("/v1/lnm/linksets/GHSA-a?includeObservations=true")
    assert after.json()["absentIds"] == []
    assert after.headers["etag"] != before.headers["etag"]
    assert tenant.show("GHSA-a", as_of=first.id)["absentIds"] == ["GO-2"]


def test_a_purl_or_a_cpe_in_the_text_of_a_search_finds_its_flaws(tenant, client):
    tenant.run(
        osv("GHSA-a", package="widget", summary="Runs code"),
        osv("GHSA-b", package="widget"),
        osv("GHSA-c", package="other", summary="Like widget, it runs code"),
        nvd_record(1, cpe_match("a:quill:pad")),
    )
    for text, expected in {
        "pkg:npm/widget": {"GHSA-a", "GHSA-b"},
        " PKG:npm/widget@9.0.0 ": {"GHSA-a", "GHSA-b"},
        "code pkg:npm/widget": {"GHSA-a"},
        "pkg:npm/unknown": set(),
        "cpe:2.3:a:quill:pad": {cve(1)},
    }.items():
        found = client.get("/v1/lnm/linksets", params={"q": text}).json()["items"]
        assert {item["advisoryId"] for item in found} == expected, text


def test_an_old_copy_says_that_it_is_superseded_or_removed(tenant, client):
    tenant.run_whole(osv("GHSA-a"))
    [old] = tenant.show("GHSA-a")["observations"]
    tenant.run_whole(osv("GHSA-a", day=2))
    [new] = tenant.show("GHSA-a")["observations"]
    path = f"/t/{tenant.tenant}/records/"
    assert f'superseded. See <a href="{path}{new}">' in client.get(path + old).text
    assert "superseded" not in client.get(path + new).text
    assert client.get(f"/v1/lnm/observations/{old}").json()["currentId"] == new

    tenant.run_whole(osv("GHSA-b"), allow_removals=True)
    page = client.get(path + new).text
    assert "has been removed" in page
    assert "Its flaw" not in page
    assert client.get(f"/v1/lnm/observations/{new}").json()["currentId"] is None
