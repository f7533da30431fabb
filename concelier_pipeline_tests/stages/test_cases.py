"""The linking, conflict and revision statements of the cases kept beside the checkout."""

import json

from concelier_pipeline.linking.references import comparable
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline_tests.support.paths import shared


def case(name):
    return shared(f"cases/{name}")


def by_id(pipeline):
    return {observation["advisoryId"]: observation for observation in pipeline.export("observations")}


def test_a_retracted_alias_splits_the_linkset(pipeline):
    cve, pysec = "CVE-2099-14001", "PYSEC-2099-401"
    first = pipeline.run(case("alias-retracted-splits-linkset/step1"))
    assert pipeline.members() == {cve: {cve, pysec}}
    pipeline.run(case("alias-retracted-splits-linkset/step2"))
    assert pipeline.members() == {cve: {cve}, pysec: {pysec}}
    assert pipeline.show(cve)["relationships"] == [{"type": "upstream", "source": pysec, "target": cve}]
    assert [(e["advisoryId"], len(e["observations"])) for e in pipeline.export("cache")] == [(cve, 1), (pysec, 1)]
    split = {e["advisory_id"]: (e["came_from"], e["went_to"]) for e in pipeline.export("events", LINKSET_UPDATED)[1:]}
    assert split == {cve: ([], [pysec]), pysec: ([cve], [])}
    assert len(pipeline.show(pysec, as_of=first.id)["members"]) == 2


def test_bad_vectors_cost_only_their_scores(pipeline):
    assert pipeline.run(case("bad-and-unusual-cvss-vectors")).observed.added == 4
    repaired, hopeless, unusual = (by_id(pipeline)[f"GHSA-xxxx-xx2r-xx{n}"] for n in (23, 24, 25))
    assert [repaired["severities"][0]["score"], unusual["severities"][0]["score"]] == [6.9, 6.9]
    assert "repaired" in repaired["warnings"][0]
    assert hopeless["warnings"]
    assert not any("score" in severity for severity in hopeless["severities"])
    assert "cvss-disagree" not in pipeline.conflicts("CVE-2099-26001")


def test_a_csaf_document_keeps_each_cves_score_to_that_cve(pipeline):
    pipeline.run(case("csaf-relationships-two-cves"))
    one, two, document = "CVE-2099-25001", "CVE-2099-25002", "EXSA-2099-1501"
    assert pipeline.members() == {one: {one, document}, two: {two, document}, document: {document}}
    assert {score["score"] for score in pipeline.show(two)["normalized"]["severities"]} == {5.3}
    assert pipeline.conflicts(one) == pipeline.conflicts(two) == {}


def test_aliases_upstream_and_related_of_distributions(pipeline):
    pipeline.run(case("distro-alias-upstream-related"))
    for cve in ("CVE-2099-12001", "CVE-2099-12002"):
        linkset = pipeline.show(cve)
        assert {m["advisoryId"]: m["bundle"] for m in linkset["members"]} == {cve: False, "DSA-9902-1": True}
        assert {"type": "upstream", "source": "USN-9902-1", "target": cve} in linkset["relationships"]
        assert linkset["conflicts"] == []
    related = {"type": "related", "source": "GHSA-xxxx-xx24-xx23", "target": "CVE-2099-12001"}
    assert related in pipeline.show("CVE-2099-12001")["relationships"]
    assert pipeline.members()["GHSA-xxxx-xx24-xx23"] == {"GHSA-xxxx-xx24-xx23"}


def test_a_kev_entry_that_is_removed(pipeline):
    pipeline.run(case("kev-entry-removed/step1"))
    listed = pipeline.show("GHSA-xxxx-xx35-xx23")
    assert (listed["knownExploited"], listed["conflicts"]) == (True, [])
    assert pipeline.run(case("kev-entry-removed/step2")).emitted.emitted == 2
    changes = {event["advisory_ids"][0]: event["trace"]["change"] for event in pipeline.export("events")[-2:]}
    assert changes == {"CVE-2099-33012": "removed", "CVE-2099-33013": "created"}
    unlisted = pipeline.show("GHSA-xxxx-xx35-xx23")
    assert (unlisted["knownExploited"], [member["status"] for member in unlisted["members"]]) == (False, ["active"])


def test_three_scorers_in_one_nvd_record(pipeline):
    folder, cve = case("nvd-record-with-three-scorers"), "CVE-2099-27001"
    page = json.loads((folder / "nvd/page-0000.json").read_text())
    page["vulnerabilities"][0]["cve"]["metrics"]["cvssMetricV31"].reverse()
    alone, reordered = pipeline.another(), pipeline.another()
    pipeline.run(folder)
    alone.run(folder / "nvd")
    reordered.run(folder / "cve", page)
    conflicts = pipeline.conflicts(cve)
    assert [value.split()[0] for value in conflicts["cvss-disagree"]] == ["5.3", "7.5", "9.8"]
    assert conflicts["severity-disagree"] == ["critical", "high", "medium"]
    assert alone.conflicts(cve) == reordered.conflicts(cve) == conflicts
    assert reordered.show(cve)["precedence"] == pipeline.show(cve)["precedence"]
    assert len({claim["scorer"] for claim in alone.show(cve)["claims"]}) == 3


def test_one_advisory_bridges_two_cves(pipeline):
    for file in sorted(case("one-advisory-bridges-two-cves").rglob("*.json"), reverse=True):
        pipeline.run(file)
    one, two, bundle = "CVE-2099-11001", "CVE-2099-11002", "GO-2099-0101"
    assert pipeline.members() == {
        one: {"GHSA-xxxx-xx23-xx23", bundle},
        two: {"GHSA-xxxx-xx23-xx24", bundle},
        bundle: {bundle},
    }
    assert pipeline.show(bundle)["covers"] == [one, two]
    assert pipeline.conflicts(one) == pipeline.conflicts(two) == {}


def test_the_narrower_range_comes_first_and_the_open_one_stays(pipeline):
    pipeline.run(case("open-range-versus-fixed"))
    linkset = pipeline.show("PYSEC-2099-1001")
    assert [(place["source"], place["decidedBy"]) for place in linkset["precedence"]] == [
        ("ghsa", "range"),
        ("pysec", None),
    ]
    assert [conflict["reason"] for conflict in linkset["conflicts"]] == ["range-disagree"]


def test_spellings_of_one_url(pipeline):
    pipeline.run(case("reference-url-spellings"))
    [linkset] = pipeline.export("linksets")
    assert linkset["conflicts"] == []
    urls = [url for observation in pipeline.export("observations") for url in observation["references"]]
    assert len(set(map(comparable, urls))) == 3
    published = "".join(file.read_text() for file in case("reference-url-spellings").rglob("*.json"))
    assert all(f'"{url}"' in published for url in urls)


def test_a_withdrawn_duplicate_takes_its_conflicts_with_it(pipeline):
    kept, duplicate = "GHSA-xxxx-xx27-xx23", "GHSA-xxxx-xx27-xx24"
    pipeline.run(case("withdrawn-duplicate/step1"))
    assert set(pipeline.conflicts(kept)) == {"severity-disagree", "cvss-disagree"}
    assert pipeline.run(case("withdrawn-duplicate/step2")).emitted.emitted == 1
    assert pipeline.conflicts(kept) == {}
    assert by_id(pipeline)[duplicate]["withdrawnAt"] == "2025-04-01T10:00:00.000000Z"
