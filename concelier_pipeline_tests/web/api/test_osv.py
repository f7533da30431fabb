"""OSV.dev's API, asked as its clients ask."""

import json
import subprocess
import sys

import msgspec
import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.queries.osv import protocol
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.support.api import serving
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.matching import cve_record, database, distro, entry
from concelier_pipeline_tests.support.records import cve, osv

A = cve(1)
RECORDS = osv("GHSA-a", A, package="widget"), osv("GO-1", A, package="widget", span=("0", "3.0.0"))


def named(version="", name="widget", ecosystem="npm"):
    return {"package": {"name": name, "ecosystem": ecosystem}} | ({"version": version} if version else {})


@pytest.fixture
def ask(common_server, tenant):
    client = common_server.client(None)

    def asked(call, body=None):
        path = f"/osv/{tenant.tenant}/v1/{call}"
        return (client.get(path) if body is None else client.post(path, content=json.dumps(body))).json()

    return asked


def ids(answer):
    return [one["id"] for one in answer.get("vulns", ())]


def as_published(record):
    """Takes out what the server adds to a source's record: the tenant's date, and each package's purl."""
    affected = [stated | {"package": stated["package"] | {"purl": None}} for stated in record.get("affected", ())]
    return record | {"modified": None, "affected": affected}


def test_each_source_answers_with_its_own_record(tenant, ask):
    stated = cve_record(A, {"version": "0", "lessThan": "1.5.0", "versionType": "semver", "status": "affected"})
    tenant.run_whole(*RECORDS, stated, osv(A), distro("DSA-1-1", "Debian:12", "heron", "2-1", upstream=[A]))
    [found] = ask("query", named("2.0.0"))["vulns"]
    assert as_published(found) == as_published(RECORDS[1])
    assert ids(ask("query", {"package": {"purl": "pkg:npm/widget@1.0.0"}})) == ["GHSA-a", "GO-1", f"x_cve-{A}"]
    assert len(ids(ask("query", named()))) == 3
    assert ids(ask("query", named("1-1", "heron", "Debian:12"))) == ["DSA-1-1"]
    assert ask("querybatch", {"queries": [named("2-1", "heron", "Debian:12"), named("2.0.0")]}) == {
        "results": [{}, {"vulns": [{"id": "GO-1", "modified": found["modified"]}]}]
    }
    for record in (RECORDS[0], osv(A)):
        assert as_published(ask(f"vulns/{record['id']}")) == as_published(record)
    converted = ask(f"vulns/x_cve-{A}")
    assert converted["aliases"] == [A]
    assert converted["affected"][0]["ranges"][0]["events"] == [{"introduced": "0"}, {"fixed": "1.5.0"}]
    assert ask("vulns/ghsa-a")["code"] == 5


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (named("1.0", "quill", "PyPI"), 9, "no advisory database for pypi"),
        ({"package": {"purl": "pkg:generic/quill@1.0"}}, 9, "pkg:generic"),
        ({"package": {"purl": "pkg:oci/quill"}}, 9, "pkg:oci"),
        ({"commit": "a" * 40}, 9, "commit"),
        (named("v1.0", "https://example.org/quill.git", "GIT"), 9, "tag"),
        (named("1.0", ecosystem="NPM"), 3, "ecosystems"),
        ({"package": {"purl": "pkg:npm/widget@1.0.0"}, "version": "1.0.0"}, 3, "both"),
        ({"package": {"purl": "pkg:npm/widget", "name": "widget"}}, 3, "both"),
        ({}, 3, "name"),
    ],
)
def test_what_cannot_be_answered_is_an_error(tenant, ask, body, code, words):
    tenant.run_whole(*RECORDS)
    for answer in (ask("query", body), ask("querybatch", {"queries": [named("1.0.0"), body]})):
        assert (answer["code"], words in answer["message"]) == (code, True)


@pytest.mark.parametrize(
    ("ecosystem", "build"),
    [("Red Hat:openshift:4.14::el8", "rhaos4.14.el8"), ("Red Hat:rhel_aus:8.2::appstream", "el8_2")],
)
def test_red_hats_products_are_asked_for_as_its_records_name_them(tenant, ask, ecosystem, build):
    tenant.run_whole(
        *database("RHSA", "Red Hat:enterprise_linux:8::baseos"), distro("RHSA-x", ecosystem, "heron", f"0:2-2.{build}")
    )
    assert ids(ask("query", named(f"0:2-1.{build}", "heron", ecosystem))) == ["RHSA-x"]


def test_a_followed_record_that_osv_can_express_only_in_part_clears_only_the_disputed_span(tenant, ask, common_home):
    spans = [
        {"version": start, "lessThan": end} for start, end in (("0", "1.0.0"), ("4.0.0", "4.*"), ("6.0.0", "soon"))
    ]
    stated = cve_record(A, *(span | {"versionType": "semver", "status": "affected"} for span in spans))
    stated["containers"]["cna"]["affected"][0]["defaultStatus"] = "unaffected"
    tenant.run_whole(RECORDS[0], stated)
    Advisories(tenant.tenant, common_home).decide(A, "range-disagree", prefer="cve", why="Backported.")
    assert ask("vulns/GHSA-a")["affected"][0]["ranges"][0]["events"] == [{"introduced": "0"}, {"fixed": "1.0.0"}]
    assert ids(ask("query", named("4.1.0"))) == [A]


def test_a_distribution_with_no_release_is_answered_from_all_its_releases(tenant, ask):
    records = distro("DSA-1", "Debian:11", "heron", "1-2"), distro("DSA-2", "Debian:12", "heron", "2-2")
    tenant.run(*records)
    assert "as in Debian:12" in ask("query", named("1-1", "heron", "Debian"))["message"]
    tenant.run_whole(*records)
    by_purl = {"package": {"purl": "pkg:deb/debian/heron@1-1?arch=source"}}
    queries = [by_purl, *(named(version, "heron", "Debian") for version in ("1-1", "2-1", "2-2", ""))]
    both = ["DSA-1", "DSA-2"]
    assert list(map(ids, ask("querybatch", {"queries": queries})["results"])) == [both, both, ["DSA-2"], [], both]


def test_a_rebuild_is_asked_for_under_its_vendors_ecosystem(tenant, ask):
    tenant.run_whole(*RECORDS, distro("ECHO-1", "Echo:npm", "widget", "9.0.0+echo.2"))
    [found] = ask("query", named("9.0.0+echo.1", ecosystem="Echo:npm"))["vulns"]
    assert found["affected"][0]["package"] == {"ecosystem": "Echo:npm", "name": "widget"}


def test_a_null_field_is_one_that_is_left_out(tenant, ask):
    tenant.run_whole(*RECORDS)
    package = {"name": None, "ecosystem": None, "purl": "pkg:npm/widget@2.0.0"}
    assert ids(ask("query", {"package": package, "version": None, "commit": None, "page_token": None})) == ["GO-1"]
    assert ask("querybatch", {"queries": None}) == {}


def test_a_removed_record_is_withdrawn(tenant, ask):
    tenant.run_whole(*RECORDS)
    tenant.run_whole(RECORDS[0], allow_removals=True)
    assert "withdrawn" not in ask("vulns/GHSA-a")
    removed = ask("vulns/GO-1")
    assert (removed["affected"], removed["withdrawn"]) == ([], removed["modified"])


def test_plain_files_answer_no_query_and_the_error_names_the_command(tenant, ask):
    tenant.run(*RECORDS)
    answer = ask("query", named("9.0.0"))
    assert (answer["code"], "--snapshot NAME" in answer["message"]) == (9, True)


def test_pages_give_each_record_once(pipeline, monkeypatch):
    monkeypatch.setattr(protocol, "PAGE_RECORDS", 2)
    pipeline.run_whole(*(osv(f"GHSA-{number}", package="widget") for number in range(5)))
    pages, package = [{}], {"purl": "pkg:npm/widget@1.0.0"}
    with pipeline.store() as store:
        while len(pages) == 1 or "next_page_token" in pages[-1]:
            asked = msgspec.convert(
                {"package": package, "page_token": pages[-1].get("next_page_token", "")}, protocol.Query
            )
            pages.append(protocol.query(catalog_of(store), pipeline.settings, asked))
    assert list(map(ids, pages[1:])) == [["GHSA-0", "GHSA-1"], ["GHSA-2", "GHSA-3"], ["GHSA-4"]]


def test_decisions_apply(tenant, ask, common_home):
    tenant.run_whole(*RECORDS)
    advisories = Advisories(tenant.tenant, common_home)
    advisories.decide(A, "range-disagree", prefer="ghsa", why="Backported.")
    overruled = ask("vulns/GO-1")
    assert (ask("query", named("2.0.0")), overruled["affected"][0]["ranges"][0]["events"][-1]) == (
        {},
        {"fixed": "2.0.0"},
    )
    assert ids(ask("query", named("1.0.0"))) == ["GHSA-a", "GO-1"]
    advisories.withdraw(A, "range-disagree", why="It was not.")
    [restored] = ask("query", named("2.0.0"))["vulns"]
    assert as_published(restored) == as_published(RECORDS[1])
    assert restored["modified"] > overruled["modified"] > RECORDS[1]["modified"]


def test_pip_audit_reports_what_match_does(pipeline, tmp_path):
    odd = osv("PYSEC-1", cve(2), published="2025-01-01T00:00:00.123456789Z")
    odd["affected"] = [entry("PyPI", "Quill.Pad", "not a version"), {"versions": ["1"]}]
    native = samples.lnm(
        advisoryId="ACME-1", aliases=[cve(3)], affected=[{"purl": "pkg:pypi/ink", "versions": ["1.0"]}]
    )
    pipeline.run_whole(*database("GHSA", "PyPI"), distro("GHSA-q", "PyPI", "Quill_Pad", "2.0", A), odd, native)
    pins = {"quill-pad": "1.0", "ink": "1.0", "p1": "1.9", "p2": "2.0", "clean": "1.0"}
    (requirements := tmp_path / "requirements.txt").write_text("".join(f"{name}=={pins[name]}\n" for name in pins))
    token = concelier("token", "create").stdout.strip()
    with serving() as server:
        assert server.client(None).post("/osv/default/v1/query", json={}).json()["code"] == 16
        assert server.client(None).post("/osv/other/v1/query", json={}, auth=(token, "")).json()["code"] == 7
        url = f"http://any:{token}@127.0.0.1:{server.port}/osv/default/v1/query"
        command = [sys.executable, "-m", "pip_audit", "-s", "osv", "--osv-url", url, "-r", requirements, "--no-deps"]
        command += ["--disable-pip", "--format", "json", "--cache-dir", tmp_path / "cache"]
        done = subprocess.run(command, capture_output=True, text=True, env={"no_proxy": "127.0.0.1"})
    assert done.returncode == 1, done.stderr
    audited = [(one["name"], flaw) for one in json.loads(done.stdout)["dependencies"] for flaw in one["vulns"]]
    matched = Advisories().match(f"pkg:pypi/{name}@{pins[name]}" for name in pins)
    expected = {(row.purl.removeprefix("pkg:pypi/").partition("@")[0], row.linkset) for row in matched.itertuples()}
    assert {
        (name, Advisories().show(flaw["id"].removeprefix("x_"))["advisoryId"]) for name, flaw in audited
    } == expected
    assert len(expected) == 4
    assert sorted(flaw["fix_versions"] for name, flaw in audited if name == "quill-pad") == [[], ["2.0"]]
