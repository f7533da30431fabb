import re
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
from msgspec.structs import replace

from concelier_pipeline.bus.keys import generate_keys
from concelier_pipeline.model.event import EVENT_TYPES
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.shapes import shown_fields
from concelier_pipeline_tests.formats.samples import EVERY_FORMAT
from concelier_pipeline_tests.support.api import described_routes, linkset
from concelier_pipeline_tests.support.paths import CHECKOUT
from concelier_pipeline_tests.support.records import cve, kev, osv
from concelier_pipeline_tests.support.sboms import cyclonedx

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_real_answers_of_every_route_have_the_described_shape(tenant, owner, tmp_path):
    generate_keys(tmp_path / "key")
    tenant.settings = replace(tenant.settings, signing_key=tmp_path / "key")
    tenant.run(*(record() for record in EVERY_FORMAT), kev([1]), osv("GHSA-1", cve(1), package="widget"))
    document = owner.get("/openapi.json").json()
    checked = set()

    def answer(path, value="", body=None, method=None, **parameters):
        method = method or ("post" if body else "get")
        response = owner.request(
            method, path.partition("{")[0] + value + path.partition("}")[2], params=parameters, json=body
        )
        assert response.status_code == 200, response.text
        schema = document["paths"][path][method]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema_rs.validate(schema | {"components": document["components"]}, response.json())
        checked.add(path)
        return response.json()

    for options in ({}, {"includeObservations": True, "includeConflicts": False}):
        answer("/v1/lnm/linksets/search", body=options | {"page": 1})
        for item in answer("/v1/lnm/linksets", **options)["items"]:
            answer("/v1/lnm/linksets/{advisoryId}", item["advisoryId"], **options)
    for observation in tenant.export("observations"):
        answer("/v1/lnm/observations/{observationId}", observation["_id"])
        [signed] = answer("/v1/lnm/observations/{observationId}/dsse", observation["_id"])["items"]
        answer("/v1/lnm/dsse/{digest}", signed["digest"])
    sbom = cyclonedx("pkg:npm/widget@1.0.0")
    answer("/v1/watches/{watch}", "shop", sbom, "put")
    tenant.run()
    assert answer("/v1/watches")["items"]
    assert answer("/v1/watches/{watch}", "shop")["findings"]
    assert answer("/v1/where", q=cve(1))["items"]
    assert answer("/v1/watches/{watch}/history", "shop")["steps"][0]["findings"]
    ruling = {"advisoryId": cve(1), "status": "not_affected", "justification": "component_not_present"}
    judgment = answer("/v1/judgments", body=ruling | {"watches": ["shop"]})["id"]
    assert answer("/v1/judgments")["items"][0]["state"] == "standing"
    assert answer("/v1/watches/{watch}/vex", "shop")["statements"]
    assert answer("/v1/judgments/withdrawals", body={"id": judgment, "why": "It is present."})["watches"] == ["shop"]
    answer("/v1/watches/{watch}", "shop", method="delete")
    assert answer("/v1/watches/{watch}/undo", "shop", method="post")["change"]
    assert answer("/v1/lnm/match/sarif", body=sbom)["runs"][0]["results"]
    assert all(answer("/v1/events", type=event_type)["items"] for event_type in EVENT_TYPES)
    assert answer("/v1/lnm/history/{advisoryId}", cve(1))["entries"]
    assert answer("/v1/lnm/match", body={"purls": ["pkg:npm/widget@1.0.0", "pkg:npm/widget"]})["findings"]
    assert answer("/v1/lnm/backtest", body=sbom)["flaws"]
    tenant.run(osv("GO-1", cve(1), package="widget", span=("0", "3.0.0")))
    subject = {"advisoryId": cve(1), "reason": "range-disagree", "why": "Seen.", "author": "curator"}
    answer("/v1/lnm/decisions", body=subject | {"prefer": "ghsa"})
    assert answer("/v1/lnm/match", body={"purls": ["pkg:npm/widget@2.0.0"]})["suppressed"]
    answer("/v1/lnm/decisions/withdrawals", body=subject)
    assert answer("/v1/lnm/decisions")["items"]
    tenant.run(osv("GHSA-2", summary=f"Duplicate of {cve(1)}", package="widget"))
    assert answer("/v1/lnm/duplicates")["items"]
    assert answer("/v1/lnm/links", body={"record": "GHSA-2", "flaw": cve(1), "why": "Seen."})["linksets"]
    assert answer("/v1/lnm/links")["items"]
    answer(
        "/v1/lnm/corrections", body={"advisoryId": cve(1), "purl": "pkg:npm/widget", "range": "<1.0.0", "why": "Seen."}
    )
    assert answer("/v1/lnm/corrections")["items"]
    assert answer("/v1/lnm/corrections/upstream", advisoryId=cve(1))["changes"]
    assert answer("/v1/lnm/match", body={"purls": ["pkg:npm/widget@1.0.0"]})["suppressed"][0]["corrections"]
    answer("/health")
    answer("/ready")
    assert set(document["paths"]) - checked == {"/metrics", "/v1/watches/{watch}/sboms/{number}"}


def test_the_manual_names_every_route(client):
    manual = (CHECKOUT / "docs/reference/api.md").read_text()
    assert set(re.findall(r"^\| `([A-Z]+) (\S+)`", manual, re.MULTILINE)) == set(described_routes(client))


def test_the_document_describes_our_errors_and_has_every_schema_that_it_names(client):
    response = client.get("/openapi.json")
    document = response.json()
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', response.text)) == set(document["components"]["schemas"])
    operation = document["paths"]["/v1/lnm/match"]["post"]
    assert set(operation["responses"]) == {"200", "400", "401", "403", "404", "409", "413", "414", "503"}
    assert operation["security"] == [{"token": []}, {}]
    assert [parameter["name"] for parameter in operation["parameters"] if parameter["required"]] == ["X-Stella-Tenant"]


def test_the_models_shown_fields_are_described(client):
    described = client.get("/openapi.json").json()["components"]["schemas"]["ObservationWithRecord"]["properties"]
    for field in shown_fields(Observation):
        assert described[field.json_name]["description"] == field.description


def test_no_generated_request_gives_a_fault_or_an_undescribed_answer(tenant, client, common_server, tmp_path):
    tenant.run(osv("GHSA-1", cve(1), package="widget"))
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{common_server.url}/openapi.json"]
    command += ["--header", f"X-Stella-Tenant: {tenant.tenant}", "--checks", CHECKS, "--phases", "coverage,fuzzing"]
    command += ["--max-examples", "15", "--generation-deterministic", "--suppress-health-check", "all"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env={"no_proxy": "127.0.0.1"})
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(described_routes(client))}" in done.stdout
    assert linkset(client, cve(1))
