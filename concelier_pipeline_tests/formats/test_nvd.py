import json

from concelier_pipeline.formats.files.lookalikes import EMPTY_LIST
from concelier_pipeline.model.observation import Range
from concelier_pipeline.model.reading import Reading
from concelier_pipeline_tests.formats.samples import cause, nvd, nvd_page, observe, read, without


def test_each_metric_has_its_voice():
    assert [(s.scorer, s.role, s.score, s.label) for s in observe(nvd()).general.severities] == [
        ("nvd@nist.gov", "Primary", 9.8, None),
        ("nvd@nist.gov", "Primary", 7.5, "HIGH"),
        ("cna@example.org", "Secondary", 5.3, None),
    ]


def test_the_order_of_metrics_means_nothing():
    record = nvd()
    record["metrics"]["cvssMetricV31"].reverse()
    assert observe(record) == observe(nvd())


def test_vulnerable_cpes_and_relayed_products():
    product, package = observe(nvd()).general.affected
    assert (product.package, product.versions, len(product.cpes)) == ("quill pad:x", ("2.1",), 2)
    assert product.ranges == (Range("CPE", ({"versionEndExcluding": "2.0"},)),)
    assert package.purl == "pkg:pypi/quill-pad"


def test_rejection():
    assert observe(nvd(vulnStatus="Rejected")).status == "rejected"


def test_the_record_is_the_cve_object_however_it_comes():
    [record] = read(nvd_page(nvd())).records
    assert json.loads(record.upstream) == nvd()
    for form in (nvd(), {"cve": nvd()}, {"vulnerabilities": [{"cve": nvd()}]}, [nvd_page(nvd())]):
        assert read(form) == Reading([record])


def test_an_empty_page_is_fine_but_one_without_its_list_is_not():
    assert read(nvd_page()) == Reading(skip=EMPTY_LIST)
    assert "`vulnerabilities` is missing" in cause(without(nvd_page(), "vulnerabilities"))
    assert "must be a list" in cause(nvd_page() | {"vulnerabilities": None})


def test_pages_do_not_nest():
    assert cause(nvd_page() | {"vulnerabilities": [nvd_page(nvd())]}) == "a page inside a page"


def test_retired_formats_are_named():
    assert "retired" in cause({"CVE_data_type": "CVE", "CVE_Items": []})
