import pytest

from concelier_pipeline_tests.formats.samples import cause, lnm, observe, without


def test_a_whole_record():
    seen = observe(lnm(modified="2099-03-01", title="A flaw", upstream=["CVE-2099-0002"], related=["GO-1"]))
    assert (seen.source, seen.format, seen.confidence, seen.title) == ("quill", "lnm", 0.8, "A flaw")
    assert (seen.fetch_time, seen.collector) == ("2099-11-20T00:00:00.000000Z", "quill-feed")
    assert (seen.modified_at, seen.upstream, seen.related) == (
        "2099-03-01T00:00:00.000000Z",
        ("CVE-2099-0002",),
        ("GO-1",),
    )
    assert [(s.score, s.label) for s in seen.general.severities] == [(9.8, None), (None, "high")]
    assert (seen.general.affected[0].purl, seen.warnings) == ("pkg:npm/quillpad", ())


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"status": "Rejected"}, "rejected"),
        ({"withdrawn": "2099-01-01"}, "withdrawn"),
        ({"withdrawn": False}, "active"),
    ],
)
def test_status(changes, status):
    assert observe(lnm(**changes)).status == status


def test_a_score_needs_no_vector():
    [severity] = observe(lnm(severities=[{"system": "CVSSv3.1", "score": 7}])).general.severities
    assert (severity.system, severity.score, severity.vector) == ("cvssv3", 7.0, None)


def test_a_purls_version_is_the_affected_one():
    [entry] = observe(lnm(affected=[{"purl": "pkg:npm/quillpad@1.2.0"}])).general.affected
    assert (entry.purl, entry.versions) == ("pkg:npm/quillpad", ("1.2.0",))


def test_numbers_may_be_text():
    seen = observe(lnm(confidence="0.8", severities=[{"system": "cvssv3", "score": "7.5"}]))
    assert (seen.confidence, seen.general.severities[0].score, seen.warnings) == (0.8, 7.5, ())


def test_a_bad_confidence_is_dropped():
    seen = observe(lnm(confidence=90))
    assert (seen.confidence, len(seen.warnings)) == (None, 1)


def test_the_source_is_required_and_checked():
    assert observe(without(lnm(), "source")).source == "quill"
    assert "`source` is missing" in cause(without(lnm(provenance={}), "source"))
    assert "no source name" in cause(lnm(source="../x"))
    assert "`advisoryId` is missing" in cause(without(lnm(), "advisoryId"))


def test_a_package_given_by_name_and_its_cpes():
    cpe = "cpe:2.3:a:example:quillpad:*:*:*:*:*:*:*:*"
    seen = observe(lnm(affected=[{"ecosystem": "npm", "package": "quillpad", "versions": ["1.0.0"], "cpes": [cpe]}]))
    [entry] = seen.general.affected
    assert (entry.purl, entry.cpes, seen.warnings) == ("pkg:npm/quillpad", (cpe,), ())
