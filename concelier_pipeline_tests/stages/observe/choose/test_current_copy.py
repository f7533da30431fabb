"""Copies whose date alone would win, but must not."""

import pytest

from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.support.records import cve, kev, osv

LATER = "2025-06-01T00:00:00Z"
FULL = osv("GO-1", summary="full")
TYPO = osv("GO-1", summary="typo") | {"modified": "2205-01-02T00:00:00Z"}
CORRECTED = osv("GO-1", summary="corrected", day=2)


def title(pipeline):
    [only] = pipeline.export("observations")
    return only["title"]


@pytest.mark.parametrize(
    ("full", "stub"),
    [
        (FULL, {"id": "GO-1", "modified": LATER}),
        (FULL, {"id": "GO-1", "modified": FULL["modified"], "aliases": [cve(1)], "summary": None}),
        (samples.lnm(title="full"), {"advisoryId": "QUILL-2099-1", "source": "quill", "modified": LATER}),
        (
            {"id": cve(1), "lastModified": "2025-01-01", "descriptions": [{"lang": "en", "value": "full"}]},
            {"id": cve(1), "lastModified": LATER},
        ),
    ],
)
def test_a_stub_never_replaces_the_full_record_in_any_order(embedded, full, stub):
    for runs in ([[full], [stub]], [[stub], [full]], [[stub, full]]):
        tenant = embedded.another()
        warnings = [line for records in runs for line in tenant.run(*records).observed.warnings]
        assert title(tenant) == "full"
        assert any("a stub" in line for line in warnings) == (runs[-1] != [full])


def test_a_bare_withdrawal_is_no_stub(embedded):
    embedded.run(FULL)
    embedded.run({"id": "GO-1", "modified": LATER, "withdrawn": LATER})
    assert embedded.export("observations")[0]["status"] == "withdrawn"


def test_a_copy_dated_in_the_future_yields_to_its_correction_for_good(pipeline):
    pipeline.run(FULL)
    assert "2205-01-02, is in the future" in pipeline.run(TYPO).observed.warnings[0]
    assert title(pipeline) == "typo"
    assert pipeline.run(CORRECTED, feed="other").observed.revised == 1
    for again in ([TYPO], [TYPO, CORRECTED], []):
        assert pipeline.run(*again, replay=not again).observed.revised == 0
    assert title(pipeline) == "corrected"


def test_in_one_run_the_sane_date_wins_so_that_a_repeat_changes_nothing(embedded):
    assert [embedded.run(TYPO, CORRECTED).emitted.emitted for _ in range(2)] == [1, 0]
    assert title(embedded) == "corrected"


def test_a_catalogue_dated_in_the_future_does_not_outdate_later_ones(pipeline):
    assert (
        "in the future" in pipeline.run(kev(range(12)) | {"dateReleased": "2205-01-01T00:00:00Z"}).observed.warnings[0]
    )
    observed = pipeline.run(kev(range(1, 14), day=2)).observed
    assert (observed.added, observed.removed) == (2, 1)
