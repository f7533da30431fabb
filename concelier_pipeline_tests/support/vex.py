"""One flaw in one package of one product, for the tests of VEX statements."""

from concelier_pipeline_tests.support.records import cve
from concelier_pipeline_tests.support.sboms import cyclonedx

A, WIDGET, SHOP, TOOL = cve(1), "pkg:npm/widget@1.0.0", "pkg:npm/shop@3.0.0", "pkg:npm/tool@1.0.0"
OF_SHOP = cyclonedx(WIDGET, subject={"name": "shop", "version": "3.0.0", "purl": SHOP}, serialNumber="urn:uuid:aaaa")


def is_cleared(report):
    assert len(report["findings"]) + len(report["suppressed"]) == 1
    return bool(report["suppressed"])
