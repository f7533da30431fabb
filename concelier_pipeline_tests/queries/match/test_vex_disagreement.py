"""Which statement counts where several apply. A doubt keeps the finding."""

from functools import partial
from itertools import permutations

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.model.times import now
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.matching import distro, product_statuses
from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement
from concelier_pipeline_tests.support.vex import OF_SHOP, SHOP, TOOL, WIDGET, A, is_cleared

RHEL_9 = "cpe:/o:redhat:enterprise_linux:9"


def entry(state, ref="root", flaw=A, versions=None, **analysis):
    return {
        "id": flaw,
        "analysis": state and {"state": state, **analysis},
        "affects": [{"ref": ref, "versions": versions}],
    }


def export(*entries, **metadata):
    document = cyclonedx(subject={"name": "shop", "version": "3.0.0"}, vulnerabilities=entries)
    document["metadata"] |= {"timestamp": "2025-01-01T00:00:00Z", **metadata}
    return document


def test_a_tie_keeps_the_finding_in_any_order_and_any_file(judge):
    for status in ("affected", "under_investigation"):
        for first, second in permutations([statement(A, WIDGET), statement(A, SHOP, status=status)]):
            for report in (judge(openvex(first, second)), judge(openvex(first), openvex(second))):
                assert report["findings"][0]["vex"]["status"] == status
                assert ["same date" in unused["cause"] for unused in report["unusedVex"]] == [True]
    assert not is_cleared(judge(product_statuses({A: dict.fromkeys(("fixed", "known_affected"), (("shop", WIDGET),))})))


def test_entries_of_one_export_clear_only_if_they_agree(judge):
    clearing = entry("false_positive", lastUpdated="2025-02-01T00:00:00Z")
    assert is_cleared(judge(export(clearing, entry("resolved"))))
    for other in (entry("exploitable"), entry("in_triage"), entry(None), entry("exploitable", flaw="GHSA-a")):
        reports = [judge(export(*entries)) for entries in permutations([clearing, other])]
        assert (is_cleared(reports[0]), reports[0]) == (False, reports[1])


def test_an_entry_that_nobody_triaged_overrules_no_other_document_or_target(judge):
    scan = export(entry(None, WIDGET), entry("not_affected", TOOL))
    assert is_cleared(judge(scan, openvex(statement(A, WIDGET, timestamp="2020-01-01"))))
    assert judge(scan)["findings"][0]["vex"] is None
    sbom = cyclonedx(TOOL, WIDGET, subject={"name": "shop", "version": "3.0.0"})
    sbom["dependencies"] = [{"ref": TOOL, "dependsOn": [WIDGET]}]
    assert is_cleared(judge(export(entry(None, TOOL), entry("not_affected", WIDGET)), sbom=sbom))


def test_each_listing_of_a_package_is_judged_by_itself(judge):
    sbom = OF_SHOP | {"components": [{"bom-ref": ref, "purl": WIDGET} for ref in ("first", "second")]}
    earlier = openvex(statement(A, WIDGET, timestamp="2020-01-01"))
    assert not is_cleared(judge(earlier, export(entry("exploitable", "second")), sbom=sbom))
    assert not is_cleared(judge(export(entry("not_affected", "first")), sbom=sbom))
    assert is_cleared(judge(export(entry("not_affected", "first"), entry("not_affected", "second")), sbom=sbom))


def test_an_edit_does_not_lift_an_old_statement_over_a_newer_warning(judge):
    edited, february = {"timestamp": "2025-01-01", "last_updated": "2025-03-01"}, {"timestamp": "2025-02-01"}
    for clearing, affected in ((edited, february), (february, edited)):
        document = openvex(statement(A, WIDGET, **clearing), statement(A, WIDGET, status="affected", **affected))
        assert not is_cleared(judge(document))


def test_a_statement_dated_after_the_moment_asked_about_does_not_apply(judge):
    moment, later = now(), "2098-01-01"
    assert is_cleared(judge(openvex(statement(A, WIDGET)), as_of=moment))
    for dates in ({"timestamp": later}, {"last_updated": later}):
        report = judge(openvex(statement(A, WIDGET, **dates)), as_of=moment)
        assert (is_cleared(report), "dated after" in report["unusedVex"][0]["cause"]) == (False, True)
    reopened = openvex(statement(A, WIDGET), statement(A, WIDGET, status="affected", timestamp=later))
    assert (is_cleared(judge(reopened, as_of=moment)), is_cleared(judge(reopened))) == (True, False)


@pytest.mark.parametrize("tools", [[{"name": "trivy"}], {"components": [{"name": "trivy"}]}])
def test_a_state_added_to_trivys_report_counts(judge, tools):
    triaged = entry("not_affected", WIDGET, versions=[{"version": "1.0.0", "status": "affected"}])
    assert is_cleared(judge(export(triaged, tools=tools)))
    by_another_tool = judge(export(triaged))
    assert (is_cleared(by_another_tool), len(by_another_tool["unusedVex"])) == (False, 1)


def test_red_hats_statement_on_one_module_stream_clears_no_other(embedded, tmp_path):
    erratum = partial(distro, ecosystem="Red Hat:enterprise_linux:9::appstream", name="heron", upstream=[A])
    embedded.run(erratum("RHSA-1", fixed="0:16-2.el9"), erratum("RHSA-2", fixed="0:20-2.module+el9.4.0+2+abc"))
    plain, modular = "pkg:rpm/redhat/heron@16-1.el9", "pkg:rpm/redhat/heron@20-1.module%2Bel9.4.0%2B1%2Babc"
    labelled = f"{modular}?modularitylabel=heron:20:9040:rhel9"

    def cleared(named):
        vex = saved(tmp_path / "vex.json", product_statuses({A: {"known_not_affected": [(RHEL_9, named)]}}))
        report = Advisories().match_report([plain, modular, labelled], vex=vex)
        assert len(report["findings"]) + len(report["suppressed"]) == 3
        return [finding["purl"] for finding in report["suppressed"]]

    assert cleared("pkg:rpm/redhat/heron") == [plain]
    assert cleared("pkg:rpm/redhat/heron?rpmmod=heron:20") == [labelled]
    assert cleared("heron:20/heron") == [labelled]
    assert cleared("heron:18/heron") == cleared("pkg:rpm/redhat/heron?rpmmod=heron:18") == []
    assert cleared(f"{modular}?rpmmod=heron:20:9040:rhel9") == [modular, labelled]


def test_the_case_of_an_export_that_contradicts_itself(embedded):
    case = shared("cases/vex-contradicts-itself")
    embedded.run(case / "advisories")
    for name in ("exploitable-first", "exploitable-last"):
        concelier(
            "match", "--sbom", case / "app.cdx.json", "--vex", case / f"vex/{name}.json", "--fail-on=high", status=4
        )
    report = Advisories().match_report(sbom=case / "app.cdx.json", vex=case / "vex/by-component.json")
    assert [[finding["purl"][-5:] for finding in report[key]] for key in ("findings", "suppressed")] == [
        ["1.0.0"],
        ["0.9.0"],
    ]
