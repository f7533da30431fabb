"""The cases kept beside the checkout whose `expected.md` has a table of purls. A new one needs no code."""

import re

from concelier_pipeline_tests.support.matching import report
from concelier_pipeline_tests.support.paths import shared

ROW = re.compile(r"^\| `(pkg:[^`]+)` \| ([^|]+) \|", re.MULTILINE)


def test_every_case_that_has_a_table_of_purls(embedded):
    cases = [file.parent for file in shared("cases").glob("*/expected.md") if ROW.search(file.read_text())]
    assert len(cases) >= 16
    for case in cases:
        tenant = embedded.another()
        tenant.run_whole(case / "advisories")
        for purl, right in ROW.findall((case / "expected.md").read_text()):
            answer = report(tenant, purl)
            found = {one.verdict for one in answer.findings}
            if right.startswith("affected"):
                assert found == {"affected"}, purl
                [only] = answer.findings
                assert re.findall(r"by (\S+) only", right) in ([], [claim.advisory_id for claim in only.claims])
                assert re.findall(r"with band (\w+)", right) in ([], [only.band])
            elif right.startswith("checked"):
                # Malware notices alone are no database, so there the package is clean of them but not checked.
                assert (found, answer.checked) == (set(), case.name != "malicious-package-records"), purl
            elif right.startswith(("no finding", "not `affected`")):
                assert not found, purl
            elif right.startswith("not called affected"):
                assert found <= {"unknown"}, purl
            else:
                assert found or ("not checked" in right and answer.unchecked), purl
