import json

import pytest
from msgspec.structs import replace

from concelier_pipeline.bus.keys import generate_keys, load_public_key, public_path
from concelier_pipeline.bus.signing import verify_event
from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.event import LINKSET_UPDATED, OBSERVATION_UPDATED
from concelier_pipeline_tests.support.api import linkset, problem
from concelier_pipeline_tests.support.records import cve, osv

WIDGET = osv("GHSA-1", cve(1), package="widget", details="<b>As the source wrote it</b>")
WIDENED = osv("GHSA-1", cve(1), day=2, package="widget", span=("0", "3.0.0"))


def test_an_observation_comes_with_its_upstream_record_even_once_superseded(tenant, client):
    tenant.run(WIDGET)
    [exported] = tenant.export("observations")
    tenant.run(WIDENED)
    assert client.get(f"/v1/lnm/observations/{exported['_id']}").json() == exported | {
        "upstream": WIDGET,
        "currentId": tenant.export("observations")[0]["_id"],
    }
    assert problem(client.get(f"/v1/lnm/observations/{'0' * 24}")) == (404, "not_found")


@pytest.mark.parametrize("event_type", [OBSERVATION_UPDATED, LINKSET_UPDATED])
def test_released_events_are_read_by_cursor(tenant, client, event_type):
    tenant.run(*(osv(f"GHSA-{n}", cve(n)) for n in range(5)))
    tenant.ingest(osv("GHSA-9", cve(9)))
    pages = [
        client.get("/v1/events", params={"after": after, "limit": 3, "type": event_type}).json() for after in (0, 3, 5)
    ]
    assert [(len(page["items"]), page["next"]) for page in pages] == [(3, 3), (2, 5), (0, 5)]
    assert [item["event"] for page in pages for item in page["items"]] == tenant.export("events", event_type)


def test_an_events_envelope_is_served_as_it_was_signed(tenant, client, tmp_path):
    tenant.run(WIDGET)
    generate_keys(tmp_path / "key")
    tenant.settings = replace(tenant.settings, signing_key=tmp_path / "key")
    tenant.run(WIDENED)
    unsigned, event = (item["event"] for item in client.get("/v1/events").json()["items"])
    digest = event["trace"]["dsse"]["id"]
    envelope = client.get(f"/v1/lnm/dsse/{digest}")
    assert sha256_hex(envelope.content) == digest
    verify_event(event, envelope.json(), load_public_key(public_path(tmp_path / "key")))

    def of_observation(one):
        return client.get(f"/v1/lnm/observations/{one['observation_ids'][0]}/dsse").json()["items"]

    assert of_observation(event) == [{"digest": digest, "cursor": 2, "envelope": envelope.json()}]
    assert of_observation(unsigned) == []
    assert problem(client.get(f"/v1/lnm/dsse/{'0' * 64}")) == (404, "not_found")


def test_match_now_and_in_the_past(tenant, client):
    first = tenant.run(WIDGET)
    tenant.run(WIDENED)
    body = {"purls": ["pkg:npm/widget@2.5.0"]}
    [finding] = client.post("/v1/lnm/match", json=body).json()["findings"]
    assert (finding["advisoryId"], finding["verdict"]) == (cve(1), "affected")
    assert client.post("/v1/lnm/match", json=body, params={"asOf": first.id}).json()["findings"] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_match_takes_an_sbom(tenant, client, encoding):
    tenant.run_whole(WIDGET)
    components = [{"name": "widget", "purl": "pkg:npm/widget@1.0.0"}, {"name": "nameless", "version": "1"}]
    body = json.dumps({"bomFormat": "CycloneDX", "components": components}).encode(encoding)
    report = client.post("/v1/lnm/match", content=body).json()
    assert [finding["advisoryId"] for finding in report["findings"]] == [cve(1)]
    assert [one["component"] for one in report["unchecked"]] == ["nameless 1"]


def test_match_takes_an_xml_sbom(tenant, client):
    tenant.run(WIDGET)
    body = """<bom xmlns="http://cyclonedx.org/schema/bom/1.5"><components><component type="library">
        <name>widget</name><purl>pkg:npm/widget@1.0.0</purl></component></components></bom>"""
    report = client.post("/v1/lnm/match", content=body, headers={"Content-Type": "application/xml"}).json()
    assert [finding["advisoryId"] for finding in report["findings"]] == [cve(1)]


def test_history(tenant, client):
    first = tenant.run(WIDGET)
    tenant.run(WIDENED)

    def changes(**parameters):
        return {entry["change"] for entry in client.get("/v1/lnm/history/ghsa-1", params=parameters).json()["entries"]}

    assert changes() - changes(asOf=first.id) == {"revised"}


@pytest.mark.parametrize("route", ["linksets/search", "match"])
@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"\xff\xfe{", b'{"purl":["\\ud800"]}', b'{"purls":["\\ud800"]}', b'{"purls":[]}', b'{"purls":["x"]}',
     b'{"a":' * 100_000, b'{"purls":[' + b'"pkg:npm/a",' * 20_000 + b'"pkg:npm/a"]}'],
    ids=lambda body: repr(body[:20]),
)  # fmt: skip
def test_a_bad_body_is_refused(tenant, client, route, body):
    tenant.run(WIDGET)
    assert problem(client.post(f"/v1/lnm/{route}", content=body)) == (400, "invalid_request")


def test_limits_and_wrong_routes_have_the_one_error_shape(tenant, client):
    tenant.run(WIDGET)
    too_much = b" " * (1 << 20) + b"{}"
    for body in (too_much, iter([too_much])):
        assert problem(client.post("/v1/lnm/linksets/search", content=body)) == (413, "too_large")
    assert problem(client.get("/v1/lnm/linksets", params={"cve": "x" * 20_000})) == (414, "too_large")
    assert problem(client.get("/v1/lnm/linksets/" + "x" * 20_000)) == (404, "not_found")
    assert problem(client.get("/v1/lnm/linksets/%00%FF")) == (404, "not_found")
    assert problem(client.get("/docs")) == (404, "no_route")
    assert problem(client.delete("/v1/events")) == (405, "method_not_allowed")
    assert linkset(client, cve(1))


def test_a_store_that_cannot_be_read_is_not_described_to_the_caller(client, tenant, common_home):
    file = common_home / "tenants" / f"{tenant.tenant}.sqlite"
    file.parent.mkdir(exist_ok=True)
    file.write_text("This is no database. " * 100)
    response = client.get("/v1/events")
    file.unlink()
    assert problem(response) == (503, "unavailable")
    assert "sqlite" not in response.text


def test_a_small_match_request_cannot_draw_a_huge_answer(tenant, client):
    tenant.run([osv(f"GHSA-{n}", package="widget") for n in range(200)])
    purls = [f"pkg:npm/widget@1.0.{n}" for n in range(2000)]
    assert problem(client.post("/v1/lnm/match", json={"purls": purls})) == (413, "too_large")
    assert len(client.post("/v1/lnm/match", json={"purls": purls[:10]}).json()["findings"]) == 2000
