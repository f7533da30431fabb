import pytest

from concelier_pipeline import Advisories
from concelier_pipeline_tests.support.records import CRITICAL, osv
from concelier_pipeline_tests.support.sboms import saved
from concelier_pipeline_tests.support.vex import OF_SHOP, A


@pytest.fixture
def judge(embedded, tmp_path):
    """Gives a function that matches an SBOM with VEX documents, in a tenant where `widget` has one flaw."""
    embedded.run_whole(osv("GHSA-a", A, package="widget", vector=CRITICAL), osv("GO-1", A))

    def judged(*documents, sbom=OF_SHOP, as_of=None, **options):
        files = [saved(tmp_path / f"vex{number}.json", document) for number, document in enumerate(documents)]
        return Advisories(as_of=as_of).match_report(sbom=saved(tmp_path / "bom.json", sbom), vex=files, **options)

    return judged
