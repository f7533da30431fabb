import pytest

from concelier_pipeline.model.observation import NO_CVE, Range
from concelier_pipeline_tests.formats.samples import cause, csaf, observe


def test_the_document_says_only_what_is_about_all_of_it():
    seen = observe(csaf())
    assert (seen.source, seen.advisory_id, seen.warnings) == ("csaf-example.org", "QSA-2099:1", ())
    assert seen.aliases == ("CVE-2099-0001", "CVE-2099-0002")
    assert [severity.label for severity in seen.general.severities] == ["Critical"]
    assert (seen.general.references, seen.general.affected) == (("https://example.org/qsa",), ())


def test_each_flaw_keeps_its_own_statements():
    flaws = observe(csaf()).by_cve
    assert [(s.score, s.label) for s in flaws["CVE-2099-0001"].severities] == [(9.8, None), (None, "Important")]
    assert flaws["CVE-2099-0002"].severities == ()
    assert [entry.status for entry in flaws["CVE-2099-0002"].affected] == ["unaffected"]
    [entry] = flaws[NO_CVE].affected
    assert (entry.package, entry.ranges) == ("Panel", (Range("CSAF", ({"range": "<4.2"},)),))


def test_builds_of_a_component_on_a_platform_are_one_entry():
    [entry] = observe(csaf()).by_cve["CVE-2099-0001"].affected
    assert (entry.purl, entry.release, entry.versions) == ("pkg:rpm/quill/pad", "Quill Server 3", ("2:1.1-1",))
    assert (entry.status, entry.default_status) == ("fixed", "unknown")


def related(name, component):
    product = {"name": name, "product_id": name}
    return {"product_reference": component, "relates_to_product_reference": "server", "full_product_name": product}


def test_a_relationship_may_build_on_a_later_one_but_not_on_itself():
    record = csaf()
    record["product_tree"]["relationships"][:0] = [related("outer", "server:x86"), related("loop", "loop")]
    record["vulnerabilities"] = [{"product_status": {"known_affected": ["outer", "loop"]}}]
    seen = observe(record)
    assert [entry.purl for entry in seen.by_cve[NO_CVE].affected] == ["pkg:rpm/quill/pad"]
    assert "'loop'" in seen.warnings[-1]


@pytest.mark.parametrize(("label", "warned"), [("RED", True), ("AMBER", True), ("WHITE", False)])
def test_a_restricted_document_warns(label, warned):
    seen = observe(csaf(distribution={"tlp": {"label": label}}))
    assert any(f"TLP:{label}" in warning for warning in seen.warnings) == warned


def test_required_fields():
    assert "`document.tracking` is missing" in cause(csaf(tracking=None))
    assert "`namespace` is missing" in cause(csaf(publisher={}))
