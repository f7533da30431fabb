import pytest

from concelier_pipeline.model.observation import Range
from concelier_pipeline_tests.formats.samples import CRITICAL, cause, observe, osv, osv_entry, read, without


def test_a_whole_record():
    seen = observe(osv())
    assert (seen.source, seen.advisory_id, seen.format, seen.status) == ("ghsa", "GHSA-2222-3333-4444", "osv", "active")
    assert (seen.published_at, seen.modified_at) == ("2099-02-01T10:00:00.000000Z", "2099-03-01T10:00:00.000000Z")
    assert [(s.system, s.score, s.label) for s in seen.general.severities] == [
        ("cvssv3", 9.8, None),
        ("label", None, "CRITICAL"),
    ]
    [entry] = seen.general.affected
    assert (entry.package, entry.purl, entry.versions) == ("Quill_Pad", "pkg:pypi/quill-pad", ("1.0",))
    assert entry.ranges == (Range("ECOSYSTEM", ({"introduced": "0"}, {"fixed": "1.10"})),)
    assert (entry.default_status, seen.warnings) == ("unaffected", ())


@pytest.mark.parametrize(
    ("name", "source"), [("CVE-2099-0001", "osv"), ("openSUSE-SU-2099:1", "opensuse"), ("x_own-1", "x_own")]
)
def test_the_source_is_the_ids_prefix(name, source):
    assert observe(osv(id=name)).source == source


def test_a_source_can_be_given_where_the_id_makes_none():
    assert "--source" in cause(osv(id="Ü/1"))
    assert read(osv(id="Ü/1"), source="own").records[0].observation.source == "own"


@pytest.mark.parametrize(("reviewed", "confidence"), [(True, 0.9), (False, 0.4), (None, None)])
def test_a_review_sets_the_confidence(reviewed, confidence):
    assert observe(osv(database_specific={"github_reviewed": reviewed})).confidence == confidence


@pytest.mark.parametrize(
    ("stamp", "status", "at"),
    [
        ("2099-04-01T00:00:00Z", "withdrawn", "2099-04-01T00:00:00.000000Z"),
        ("last week", "withdrawn", None),
        ("0001-01-01T00:00:00Z", "active", None),
        (None, "active", None),
    ],
)
def test_withdrawal(stamp, status, at):
    seen = observe(osv(withdrawn=stamp))
    assert (seen.status, seen.withdrawn_at) == (status, at)


def test_year_one_is_no_date_and_no_fault():
    seen = observe(osv(modified="0001-01-01T00:00:00Z"))
    assert (seen.modified_at, seen.warnings) == (None, ())


def test_aliases_are_trimmed_and_kept_once_in_order():
    seen = observe(osv(aliases=[" CVE-2099-0002 ", "GO-1,", "CVE-2099-0002", "A-1, B-1", 7, "\x1b[2J"]))
    assert seen.aliases == ("CVE-2099-0002", "GO-1", "A-1", "B-1")
    assert len(seen.warnings) == 2
    assert "\x1b" not in "".join(seen.warnings)


def test_a_lone_value_is_a_list_of_one():
    assert observe(osv(aliases="CVE-2099-0001", affected=osv()["affected"][0])) == observe(osv())


@pytest.mark.parametrize("url", ["ttps://example.org", "javascript:alert(1)", "https://", "https://a/\x1b", 5, None])
def test_a_bad_url_costs_only_itself(url):
    seen = observe(osv(references=[{"url": url}, {"url": "https://example.org/A/"}]))
    assert seen.general.references == ("https://example.org/A/",)
    assert len(seen.warnings) == 1


@pytest.mark.parametrize(
    "entry",
    [
        osv_entry({"introduced": "0"}, {"fixed": 1.1}),
        osv_entry({"introduced": "0"}, {"fixed": ""}),
        osv_entry({"introduced": "0"}, {"mended": "2"}),
        osv_entry({"fixed": "2"}),
        osv_entry(),
        osv_entry(ranges=[{"type": "OTHER", "events": [{"introduced": "0"}]}]),
        osv_entry(ranges=["<2"]),
        osv_entry({"introduced": "0"}, versions=[1.1]),
    ],
)
def test_a_lost_range_never_reads_as_not_affected(entry):
    seen = observe(osv(affected=[entry, entry, osv_entry({"introduced": "0"})]))
    assert [found.default_status for found in seen.general.affected] == ["unknown", "unknown", "unaffected"]
    assert seen.warnings


def test_a_package_with_no_versions_at_all_is_unknown():
    [entry] = observe(osv(affected=[osv_entry(ranges=[], versions=[])])).general.affected
    assert entry.default_status == "unknown"


def test_both_ends_in_one_event_are_split():
    assert observe(osv(affected=[osv_entry({"fixed": "1.10", "introduced": 0})])) == observe(osv())


def test_an_entry_without_a_package_keeps_its_ranges():
    span = {"type": "GIT", "repo": "https://example.org/r", "events": [{"introduced": "abc"}]}
    [entry] = observe(osv(affected=[{"ranges": [span], "versions": ["v1"]}])).general.affected
    assert (entry.key, entry.versions) == (None, ("v1",))
    assert entry.ranges == (Range("GIT", ({"introduced": "abc"},), "https://example.org/r"),)


def test_githubs_last_known_bound():
    entry = osv_entry({"introduced": "0"}, database_specific={"last_known_affected_version_range": "<= 2.9"})
    assert observe(osv(affected=[entry])).general.affected[0].last_known_affected == "<= 2.9"


def test_severities_of_packages_count_once():
    entry = osv_entry(severity=[{"type": "CVSS_V3", "score": CRITICAL}, {"type": "Ubuntu", "score": "negligible"}])
    seen = observe(osv(severity=None, affected=[entry, entry], database_specific={"severity": "Unknown"}))
    assert [(s.score, s.label) for s in seen.general.severities] == [(9.8, None), (None, "negligible")]


def test_the_title_is_one_short_line():
    title = observe(osv(summary="", details="First\r\n\x1bline " + "word " * 100)).title
    assert title.startswith("First line word")
    assert (len(title), title[-1]) == (200, "…")


@pytest.mark.parametrize("key", ["id", "modified"])
def test_a_required_field(key):
    assert cause(without(osv(), key)) == f"OSV record: `{key}` is missing"
