import gzip
import json

from concelier_pipeline_tests.support.api import problem, serving
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.records import cve, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, dsse, in_toto, openvex, sigstore, statement

WIDGET, SHOP = "pkg:npm/widget@1.0.0", "/v1/watches/shop"
FLAW, VEX = osv("GHSA-a", cve(1), package="widget"), openvex(statement(cve(1), "pkg:npm/shop", WIDGET))


def test_a_match_takes_vex(tenant, client):
    tenant.run(FLAW)
    for packages in ({"purls": [WIDGET]}, {"sbom": cyclonedx(WIDGET)}):
        assert client.post("/v1/lnm/match", json=packages | {"vex": [VEX]}).json()["unusedVex"]
        assert client.post("/v1/lnm/match", json=packages | {"vex": [VEX], "product": "pkg:npm/shop"}).json()[
            "suppressed"
        ]


def test_a_body_may_be_gzipped_and_signed(tenant, owner):
    tenant.run(FLAW)
    signed = sigstore(in_toto(cyclonedx(WIDGET)))
    attestations = f"{json.dumps(sigstore(in_toto({'buildType': 'make'})))}\n{json.dumps(signed)}\n".encode()
    for body in (gzip.compress(json.dumps(signed).encode()), attestations, gzip.compress(attestations)):
        owner.put(SHOP, content=body).raise_for_status()
        for report in (owner.post("/v1/lnm/match", content=body).json(), owner.get(SHOP).json()):
            assert len(report["findings"]) == 1
            assert "The signature on the SBOM was not checked." in report["notices"]
    owner.put(SHOP, json={"vex": {"ours": dsse(in_toto(VEX))}, "product": "pkg:npm/shop"}).raise_for_status()
    report = owner.get(SHOP).json()
    assert (len(report["suppressed"]), report["notices"][-1]) == (1, "The signature on this VEX was not checked: ours.")
    too_large = owner.post("/v1/lnm/match", content=gzip.compress(b" " * (33 << 20)))
    assert (too_large.status_code, "unpacks to more than 32 MiB" in too_large.text) == (400, True)


def test_a_list_of_vex_replaces_the_last_but_not_what_was_accepted(tenant, owner):
    tenant.run(FLAW)
    other = openvex(statement(cve(2), WIDGET))

    def documents_after(**body):
        owner.put(SHOP, json=body).raise_for_status()
        return sorted(owner.get("/v1/watches").json()["items"][0]["vex"])

    assert documents_after(sbom=cyclonedx(WIDGET), vex=[other, VEX], product="pkg:npm/shop") == ["vex-1", "vex-2"]
    assert documents_after(product="pkg:npm/shop") == ["vex-1", "vex-2"]
    assert not owner.get(SHOP).json()["findings"]
    assert documents_after(vex=[other]) == ["vex-1"]
    assert owner.get(SHOP).json()["findings"]
    assert documents_after(vex={"named": other}) == ["named", "vex-1"]
    assert documents_after(vex=[]) == []


def test_adding_changing_and_removing_a_watch(tenant, owner):
    tenant.run(FLAW)
    assert problem(owner.put(SHOP, json={"vex": [VEX]})) == (404, "not_found")
    assert problem(owner.put(SHOP, json=cyclonedx(WIDGET), headers={"Origin": "null"})) == (403, "cross_site")
    owner.put(SHOP, json=cyclonedx(WIDGET)).raise_for_status()
    tenant.run()
    owner.put(SHOP, json={"vex": {"ours": VEX}, "product": "pkg:npm/shop"})
    assert owner.get(SHOP).json()["suppressed"]
    [listed] = owner.get("/v1/watches").json()["items"]
    assert (listed["open"], listed["pending"], listed["vex"]) == (0, True, ["ours"])
    owner.put(SHOP, json={"vex": {"ours": None}})
    assert owner.get(SHOP).json()["findings"]
    owner.delete(SHOP)
    tenant.run()
    events = owner.get("/v1/events", params={"type": "sbom.finding.updated"}).json()["items"]
    assert [one["event"]["why"] for one in events] == ["sbom", "unwatched"]


def test_a_token_that_only_reads_changes_no_watch(embedded):
    embedded.run(FLAW)
    token = concelier("token", "create").stdout.strip()
    with serving() as server:
        client = server.client(token=token)
        assert problem(client.put(SHOP, json=cyclonedx(WIDGET))) == problem(client.delete(SHOP)) == (403, "read_only")
